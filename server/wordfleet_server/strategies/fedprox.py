"""FedProx (Li et al. 2020). The server step is that of FedAvg.

Devices add a proximal term to each local step, and stragglers send partial updates.
"""

from wordfleet.protocol.client_config import StrategyRequirements
from wordfleet.recipe import Recipe
from wordfleet_server.strategies import fedavg
from wordfleet_server.strategies.fedavg import compute_step

__all__ = ["compute_step", "get_requirements"]
SETTINGS = (*fedavg.SETTINGS, "proximal")


def get_requirements(recipe: Recipe) -> StrategyRequirements:
    return StrategyRequirements(proximal_coefficient=recipe.proximal, accepts_partial_work=True)
