"""Each peer's settings: the best that `python -m benchmarks.search` found on validation text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PeerSettings:
    device_rate: float
    steps: int
    server_rate: float = 0
    beta1: float = 0.5
    tau: float = 1e-4
    batch_size: int = 16
    window: int = 20
    device_adam: bool = False
    # wordfleet's packing, initial bias and sampled softmax.
    use_wordfleet_recipe: bool = False


PEERS = {
    "stock": PeerSettings(device_rate=0.005, steps=400, device_adam=True),
    "tuned": PeerSettings(device_rate=3.5, steps=20, server_rate=0.03),
    "tuned+recipe": PeerSettings(4, 20, 0.025, batch_size=32, window=10, use_wordfleet_recipe=True),
}
