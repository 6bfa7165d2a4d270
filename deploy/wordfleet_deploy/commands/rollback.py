"""`fleet rollback`: deploy each host's previous image. Keys, text and addresses are unchanged."""

from collections.abc import Sequence

from wordfleet.errors import WordfleetError
from wordfleet_deploy.commands import CommandReport
from wordfleet_deploy.commands.deploy import Deployment
from wordfleet_deploy.outcome import Outcome, OutcomeStatus
from wordfleet_deploy.releases.host_state import HostState
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.session import Session


def roll_back_fleet(session: Session, names: Sequence[str]) -> CommandReport:
    deployment = Deployment(session, names, is_rollback=True)
    deployment.run_checks()
    deployment.text_distributor.partition_corpus()
    selected_hosts = [session.aggregator] * session.is_aggregator_selected(names) + deployment.pis
    removed_names = session.state.read_removed_names()
    deployable_hosts = [
        host for host in selected_hosts if host.is_deployable and host.name not in removed_names
    ]
    previous_images = map_in_parallel(
        deployable_hosts, lambda host: HostState.from_host(host).verified_release.earlier_image
    )
    images = {
        host: image for host, image in zip(deployable_hosts, previous_images, strict=True) if image
    }
    if not images:
        raise WordfleetError(
            "There is no earlier image to roll back to. Deploy the version you want."
        )
    with deployment.progress:
        outcomes = deployment.roll_out_images(images)
    unchanged_outcome = Outcome(OutcomeStatus.UNCHANGED, "It has no earlier image.")
    outcomes |= {host.name: unchanged_outcome for host in deployable_hosts if host not in images}
    return deployment.build_report({host.name: outcomes[host.name] for host in selected_hosts})
