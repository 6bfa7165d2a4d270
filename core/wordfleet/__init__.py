"""Federated next-word prediction for Raspberry Pi fleets."""

import os
from typing import TYPE_CHECKING, Any

from wordfleet.errors import WordfleetError

if TYPE_CHECKING:
    from wordfleet.inference.predictor import Predictor

__all__ = ["Predictor", "WordfleetError"]

# Flower reads these on import. Without them it sends telemetry and checks for updates.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"


def __getattr__(name: str) -> Any:
    # Imported lazily, so that the exporter and `--help` load neither NumPy nor LiteRT.
    if name == "Predictor":
        from wordfleet.inference.predictor import Predictor

        return Predictor
    raise AttributeError(f"module 'wordfleet' has no attribute {name!r}")
