"""Updating one host to a release: send, start, verify, and roll back on failure."""

import json
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from wordfleet.errors import WordfleetError
from wordfleet_deploy.images import transfer
from wordfleet_deploy.images.layer_cache import LayerCache
from wordfleet_deploy.outcome import Outcome, OutcomeStatus
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.releases import Release, pi
from wordfleet_deploy.releases.host_state import HostState, VerifiedRelease
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import docker, files, suggest, system
from wordfleet_deploy.remote.shell import ScriptError

_LOG_LINE_COUNT = 20


@dataclass(frozen=True)
class Rollout:
    layer_cache: LayerCache
    progress: ProgressDisplay
    start_timeout_seconds: float
    is_rollback: bool = False

    def update_host(self, host: Host, release: Release) -> Outcome:
        try:
            outcome = self._apply_release(host, release)
        except WordfleetError as error:
            outcome = Outcome(OutcomeStatus.SKIPPED, str(error))
        self.progress.finish_task(host.name, str(outcome))
        return outcome

    def _apply_release(self, host: Host, release: Release) -> Outcome:
        if host.needs_docker:
            self.progress.update_task(host.name, "installing Docker")
            host.shell.run_script(system.install_docker(host))
        host_state, services = HostState.from_host(host), host.services
        is_verified = (
            host_state.verified_release.release == release.name and not host.is_in_another_fleet
        )
        if (
            is_verified
            and host_state.started_release == release.name
            and not host_state.get_unhealthy_services(services)
        ):
            _delete_stale_text(host, release)
            return Outcome(OutcomeStatus.UNCHANGED)
        self._send_release(host, release)
        outcome = None
        try:
            outcome = self._activate_release(host, release, host_state, is_verified)
        finally:
            # After a failure the host may be unreachable, which must not mask that failure.
            with nullcontext() if outcome and outcome.is_success else suppress(WordfleetError):
                _delete_stale_text(host, release)
        return outcome

    def _activate_release(
        self, host: Host, release: Release, host_state: HostState, is_verified: bool
    ) -> Outcome:
        """Start `release`, and roll back if it does not become healthy."""
        services = host.services
        try:
            self._start_release(host, release.name)
        except WordfleetError as error:  # Even a lost connection: a release can hang a Pi.
            with suppress(WordfleetError):
                self._print_logs(host)
            if is_verified:
                raise
            if not host_state.verified_release.release and (text_error := _read_text_error(host)):
                return Outcome(OutcomeStatus.SKIPPED, f"Its text can't be used. {text_error}")
            return Outcome(
                OutcomeStatus.FAILED,
                f"{error} {self._roll_back(host, host_state.verified_release, release)}",
            )
        self._commit_release(host, release, host_state.verified_release)
        is_unchanged = (
            is_verified
            and host_state.started_release == release.name
            and not _has_stopped_service(host_state, services)
        )
        return Outcome(OutcomeStatus.UNCHANGED if is_unchanged else OutcomeStatus.UPDATED)

    def _send_release(self, host: Host, release: Release) -> None:
        if host.machine.destination:
            for image in dict.fromkeys(service["image"] for service in release.services.values()):
                transfer.send_image(image, host, self.layer_cache, self.progress)
        self.progress.update_task(host.name, "sending files")
        for name, contents in release.directories.items():
            file_transfer.upload_directory(host, name, contents)
        compose_files = {f"releases/{release.name}/compose.yml": release.compose_file}
        file_transfer.upload_files(host, {**release.keys, **compose_files})
        directories = ["keys", *release.writable_directories, *release.directories]
        directories += ["text"] * any(name.startswith("text/") for name in release.directories)
        host.shell.run_script(
            files.create_owned_directories(host, host.container_user, *directories)
        )

    def _start_release(self, host: Host, release_name: str) -> None:
        self.progress.update_task(host.name, "starting")
        try:
            host.shell.run_script(docker.start_services(host, release_name))
        except ScriptError as error:
            raise WordfleetError(f"It didn't start: {error}") from error
        self.progress.update_task(host.name, "verifying")
        self._wait_until_healthy(host)

    def _wait_until_healthy(self, host: Host) -> None:
        """Poll until every service is healthy. A trainer is healthy only once it is connected."""
        deadline, initial_state = (
            time.monotonic() + self.start_timeout_seconds,
            HostState.from_host(host),
        )
        host_state = initial_state
        while unhealthy_services := host_state.get_unhealthy_services(host.services):
            for name, container in host_state.containers.items():
                if (
                    container.restart_count
                    > initial_state.containers.get(name, container).restart_count
                ):
                    raise WordfleetError(f"Its {name} keeps restarting.")
            if time.monotonic() > deadline:
                names = " and ".join(unhealthy_services)
                raise WordfleetError(
                    f"Its {names} didn't become healthy in {self.start_timeout_seconds:g} s."
                )
            time.sleep(1)
            host_state = HostState.from_host(host)

    def _print_logs(self, host: Host) -> None:
        # The trainer's "Skipped: " warnings may quote authors and cells, so they stay on the Pi.
        logs_script = (
            f"({docker.read_logs(host, _LOG_LINE_COUNT)}) 2>&1 | grep -av 'Skipped: ' || true"
        )
        script = f"{logs_script}\n{docker.read_health_logs(host)}"
        self.progress.print_text(
            f"The logs of {host.name}:\n{host.shell.run_script(script).rstrip()}"
        )

    def _roll_back(self, host: Host, verified: VerifiedRelease, failed_release: Release) -> str:
        self.progress.update_task(host.name, "rolling back")
        try:
            if not verified.release:
                host.shell.run_script(docker.stop_services(host))
                return "It has no earlier release, and is stopped."
            if host.machine.is_pi and (
                rebuilt_release := pi.rebuild_with_current_text(host, verified, failed_release)
            ):
                file_transfer.upload_files(
                    host,
                    {f"releases/{rebuilt_release.name}/compose.yml": rebuilt_release.compose_file},
                )
                verified = replace(verified, release=rebuilt_release.name, user=host.container_user)
                verified.save(host)
                host.shell.run_script(suggest.install_suggest_command(host))
            if verified.user != host.container_user:  # Its text has another owner now.
                host.shell.run_script(
                    files.create_owned_directories(host, verified.user, "state", "keys", "text")
                )
            self._start_release(host, verified.release)
            host.shell.run_script(
                docker.prune_images(host.role, (verified.image, verified.earlier_image))
            )
        except WordfleetError as error:
            return f"Its last verified release also failed. {error}"
        return "It was rolled back to its last verified release."

    def _commit_release(self, host: Host, release: Release, previous: VerifiedRelease) -> None:
        """Record `release` as verified, and prune older ones.

        A rollback clears `earlier_image`, so that a second rollback cannot return to the newer
        image.
        """
        earlier_image = (
            previous.earlier_image if release.image == previous.image else previous.image
        )
        if self.is_rollback and release.image != previous.image:
            earlier_image = ""
        if host.machine.is_pi:
            host.shell.run_script(suggest.install_suggest_command(host))
        VerifiedRelease(release.name, release.image, earlier_image, host.container_user).save(host)
        script = [
            docker.prune_images(host.role, (release.image, earlier_image)),
            files.prune_directory(host, "releases", f"releases/{release.name}"),
        ]
        host.shell.run_script("\n".join(script))


def _delete_stale_text(host: Host, release: Release) -> None:
    """Delete every upload and partition on a Pi except that of `release`."""
    if host.machine.is_pi:
        current_directory = next(iter(release.directories), None)
        host.shell.run_script(
            files.prune_directory(host, "text", current_directory)
            if current_directory
            else files.delete_paths(host, "text")
        )


def _read_text_error(host: Host) -> str:
    """Return the trainer's error about its text, if any. It is not a failure of the release."""
    with suppress(WordfleetError, ValueError, KeyError):
        health = json.loads(host.shell.run_short_script(docker.check_trainer_health(host)))
        return str(health["reason"]) if health["text_fault"] else ""
    return ""


def _has_stopped_service(host_state: HostState, services: tuple[str, ...]) -> bool:
    return any(
        status not in ("starting", "unhealthy")
        for status in host_state.get_unhealthy_services(services).values()
    )
