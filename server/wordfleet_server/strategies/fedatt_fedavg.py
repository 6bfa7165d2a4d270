"""FedAtt up to `switch_round` and FedAvg after it, as Sakhnovych et al. 2023 propose."""

from collections.abc import Sequence

from wordfleet.array_types import FloatArray
from wordfleet_server import aggregation
from wordfleet_server.strategies import StepContext, fedatt, fedavg
from wordfleet_server.strategies.fedavg import compute_step

__all__ = ["aggregate_updates", "compute_step"]
SETTINGS = (*fedavg.SETTINGS, "switch_round")


def aggregate_updates(
    updates: Sequence[aggregation.WeightedUpdate], context: StepContext
) -> FloatArray:
    if context.round_number <= context.recipe.switch_round:
        return fedatt.aggregate_updates(updates, context)
    return aggregation.aggregate_updates(updates, context.layout, context.recipe)
