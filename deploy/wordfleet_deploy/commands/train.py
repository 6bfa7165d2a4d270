"""`fleet train`: start a new run without redeploying."""

from datetime import UTC, datetime

from wordfleet.errors import WordfleetError
from wordfleet.recipe import Recipe
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.commands import CommandReport, status
from wordfleet_deploy.releases.host_state import HostState
from wordfleet_deploy.session import Session


def start_training(session: Session, recipe: Recipe) -> CommandReport:
    control.validate_recipe(recipe, session.get_active_pis())
    aggregator = session.connect_aggregator()
    if "aggregator" not in HostState.from_host(aggregator).containers:
        raise WordfleetError("The fleet is not deployed. Run `wordfleet fleet deploy` first.")
    privacy_ledger.back_up_ledger(aggregator, session.state)
    label = datetime.now(UTC).isoformat()
    control.send_experiment(aggregator, session.state, label, recipe)
    address, dashboard_line = status.describe_dashboard(session)
    text = (
        "A new run starts after the current round. Each Pi uses its model only if that is no "
        f"worse on its own text.\n{dashboard_line}"
    )
    return CommandReport(
        True, {"order": label, "recipe": recipe.model_dump(), "dashboard": address}, text
    )
