"""`fleet deploy`: check, build, update the aggregator and the Pis, then submit the training job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.commands import CommandReport, build_outcome_report, check, status
from wordfleet_deploy.data.distribution import TextDistributor
from wordfleet_deploy.images.builder import ImageBuilder, compute_image_name
from wordfleet_deploy.images.layer_cache import LayerCache
from wordfleet_deploy.outcome import Outcome, OutcomeStatus
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.releases import Release, aggregator, pi
from wordfleet_deploy.releases.host_state import HostState
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.scripts import docker
from wordfleet_deploy.remote.shell import LocalShell
from wordfleet_deploy.rollout import Rollout
from wordfleet_deploy.session import Session


def deploy_fleet(session: Session, names: Sequence[str]) -> CommandReport:
    recipe = session.fleet_file.load_recipe()
    control.validate_recipe(recipe, session.get_active_pis(names))
    deployment = Deployment(session, names)
    deployment.run_checks()
    deployment.text_distributor.partition_corpus()
    with deployment.progress:
        images = deployment.build_images()
        outcomes = deployment.roll_out_images(images)
        deployed_names = [host.name for host in deployment.pis if outcomes[host.name].is_success]
        partition_digest, stale_names = deployment.text_distributor.record_deployed_partitions(
            deployed_names
        )
        if stale_names:
            deployment.progress.print_text(
                f"No run is started while these Pis have a stale corpus partition: "
                f"{', '.join(stale_names)}. Deploy to them, or remove them."
            )
        elif deployed_names:
            # Sent last, so that every Pi contributes to the first run's vocabulary.
            explicit_settings = session.fleet_file.list_explicit_settings()
            control.send_job_if_changed(
                session.aggregator, session.state, recipe, partition_digest, explicit_settings
            )
        if any(outcome.status != OutcomeStatus.UNCHANGED for outcome in outcomes.values()):
            _prune_local_images(images)
    hosts = [
        host
        for host in deployment.pis
        if outcomes[host.name].is_success or host in deployment.empty_uploads
    ]
    unchanged_hosts = [
        host for host in hosts if outcomes[host.name].status == OutcomeStatus.UNCHANGED
    ]
    return check.add_text_summaries(
        deployment.build_report(outcomes), session.fleet_file, hosts, unchanged_hosts
    )


class Deployment:
    """The steps of a deploy or a rollback. Call `run_checks` first."""

    def __init__(self, session: Session, names: Sequence[str], is_rollback: bool = False) -> None:
        self._session, self._state = session, session.state
        self._aggregator, self.pis = session.aggregator, session.get_pi_hosts(names)
        self.text_distributor = TextDistributor(session.fleet_file, session.state)
        self.progress = ProgressDisplay()
        self.empty_uploads: list[Host] = []
        self._builder = ImageBuilder()
        layer_cache = LayerCache(session.state.directory / "layers", self._builder)
        self._rollout = Rollout(
            layer_cache, self.progress, session.settings.start_timeout, is_rollback
        )

    def run_checks(self) -> None:
        """Print each host's problems. Raise unless the aggregator and some Pi are deployable."""
        print_status(f"Checking the aggregator and {len(self.pis)} Pi{'s' * (len(self.pis) != 1)}")
        self._session.check_hosts(self.pis)
        print_status(check.format_problems([self._aggregator, *self.pis]))
        self._session.require_aggregator()
        if self.pis and not any(host.is_deployable for host in self.pis):
            raise WordfleetError(
                f"No Pi is ready. {self.pis[0].name}: {self.pis[0].describe_blocking_problems()}"
            )

    def build_images(self) -> dict[Host, str]:
        """Return each deployable host's image, built once per role and platform."""
        hosts = [host for host in (self._aggregator, *self.pis) if host.is_deployable]
        images_by_target = {}
        for role, platform in dict.fromkeys((host.role, host.platform) for host in hosts):
            if custom_image := getattr(self._session.settings.images, role):
                images_by_target[role, platform] = self._builder.tag_custom_image(
                    role, platform, custom_image
                )
            else:
                images_by_target[role, platform] = self._builder.build_image(
                    role, platform, self.progress
                )
        return {host: images_by_target[host.role, host.platform] for host in hosts}

    def roll_out_images(self, images: Mapping[Host, str]) -> dict[str, Outcome]:
        """Update the hosts in `images`, and return the outcome of every host by name."""
        try:
            outcomes = self._update_hosts(images)
        finally:
            self.text_distributor.delete_uploads()
        # An empty upload is deployed too, since that deletes the previous one from the Pi.
        for host in self.empty_uploads:
            if outcomes[host.name].is_success:
                detail = "Its text can't be used. Its upload has no message that it may learn."
                outcomes[host.name] = Outcome(OutcomeStatus.SKIPPED, detail)
        return outcomes

    def _update_hosts(self, images: Mapping[Host, str]) -> dict[str, Outcome]:
        outcomes = {
            host.name: Outcome(OutcomeStatus.HELD_BACK, "The rollout stopped before it.")
            if host.is_deployable
            else Outcome(OutcomeStatus.SKIPPED, host.describe_blocking_problems())
            for host in (self._aggregator, *self.pis)
        }
        pis = [host for host in self.pis if host in images]
        releases = self._register_pis(pis, images)
        previous_image = HostState.from_host(self._aggregator).verified_release.image
        if self._aggregator in images:
            outcome = self._update_aggregator(self._rollout, images[self._aggregator])
            outcomes[self._aggregator.name] = outcome
            if not outcome.is_success:
                return outcomes

        batch_size = self._session.settings.batch
        for batch in (pis[start : start + batch_size] for start in range(0, len(pis), batch_size)):
            batch_outcomes = map_in_parallel(
                batch, lambda host: self._rollout.update_host(host, releases[host])
            )
            outcomes |= {
                host.name: outcome for host, outcome in zip(batch, batch_outcomes, strict=True)
            }
            if any(outcome.status == OutcomeStatus.FAILED for outcome in batch_outcomes):
                has_no_updated_pi = not any(outcomes[host.name].is_success for host in pis)
                is_aggregator_upgraded = previous_image not in (
                    "",
                    images.get(self._aggregator, previous_image),
                )
                if has_no_updated_pi and is_aggregator_upgraded and not self._rollout.is_rollback:
                    outcomes[self._aggregator.name] = self._roll_back_aggregator(previous_image)
                break
        return outcomes

    def build_report(self, outcomes: Mapping[str, Outcome]) -> CommandReport:
        notes = status.describe_unlisted_devices(self._session)
        if not HostState.from_host(self._aggregator).verified_release.release:
            return build_outcome_report(outcomes, *notes)
        address, dashboard_line = status.describe_dashboard(self._session)
        return build_outcome_report(outcomes, *notes, dashboard_line, dashboard=address)

    def _register_pis(self, pis: Sequence[Host], images: Mapping[Host, str]) -> dict[Host, Release]:
        """Issue the Pis' keys, send the aggregator their identities, and return their releases."""
        releases = {}
        for host in pis:
            identity = self._state.authority.issue_device_identity(host.name)
            text_files = self.text_distributor.list_upload_files(host.machine)
            releases[host] = pi.build_pi_release(host, images[host], identity, text_files)
            if host.machine.upload and not text_files:
                self.empty_uploads.append(host)
        self._state.write_removed_names(
            self._state.read_removed_names() - {host.name for host in pis}
        )
        self._state.record_exporters({host.name: pi.format_exporter_address(host) for host in pis})
        control.send_allowlist(self._aggregator, self._state)
        privacy_ledger.restore_ledger(self._aggregator, self._state)
        return releases

    def _update_aggregator(self, rollout: Rollout, image: str) -> Outcome:
        ports = self._session.settings.aggregator
        release = aggregator.build_aggregator_release(self._aggregator, image, self._state, ports)
        return rollout.update_host(self._aggregator, release)

    def _roll_back_aggregator(self, image: str) -> Outcome:
        """Redeploy `image` on the aggregator, so that it runs the same version as the Pis."""
        outcome = self._update_aggregator(replace(self._rollout, is_rollback=True), image)
        rollback_outcome = Outcome(
            OutcomeStatus.HELD_BACK, "It was rolled back to its previous image, as were the Pis."
        )
        return rollback_outcome if outcome.is_success else outcome


def _prune_local_images(images: Mapping[Host, str]) -> None:
    """Prune old local images built for remote hosts. A local aggregator prunes its own."""
    targets = {(host.role, host.platform) for host in images if host.machine.destination}
    retained_images = {*images.values(), *(compute_image_name(*target) for target in targets)}
    for role in {role for role, _ in targets}:
        LocalShell().run_script(docker.prune_images(role, retained_images))
