"""`fleet status`: each host's image and health, the connected Pis, and the training progress."""

import shlex
from collections.abc import Sequence
from typing import Any

from wordfleet.errors import WordfleetError, escape_control_characters
from wordfleet.tls.certificate_authority import RENEWAL_WINDOW, get_remaining_validity
from wordfleet.tls.identity import Identity
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.commands import CommandReport, format_table
from wordfleet_deploy.releases.host_state import HostState
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.session import Session


def get_fleet_status(session: Session, names: Sequence[str]) -> CommandReport:
    session.connect_hosts(hosts := [session.aggregator, *session.get_pi_hosts(names)])
    status_by_host = {
        host.name: host_status
        for host, host_status in zip(hosts, map_in_parallel(hosts, _read_host_status), strict=True)
    }
    is_aggregator_healthy = (
        status_by_host[session.aggregator.name].get("services", {}).get("aggregator") == "healthy"
    )
    fleet_status = control.read_fleet_status(session.aggregator) if is_aggregator_healthy else None
    if fleet_status:
        privacy_ledger.back_up_ledger(session.aggregator, session.state)
    for host in hosts[1:]:
        host_status = status_by_host[host.name]
        host_status["connected"] = bool(fleet_status and host.name in fleet_status.connected)
        host_status["model"] = fleet_status and fleet_status.models.get(host.name)
        if not host_status["connected"]:
            host_status["problem"] = (
                host_status["problem"] or "It is not connected to the aggregator."
            )

    rows = (
        (
            name,
            host_status.get("image", "").partition(":")[2],
            _describe_model(host_status.get("model")),
            host_status["problem"] or "healthy",
        )
        for name, host_status in status_by_host.items()
    )
    address, dashboard_line = describe_dashboard(session)
    lines = [
        format_table(("Host", "Image", "Model", "State"), rows),
        *describe_unlisted_devices(session),
    ]
    if fleet_status:
        stage = (
            f"Run {fleet_status.run}: {fleet_status.stage}"
            if fleet_status.run
            else fleet_status.stage
        )
        lines.append(escape_control_characters(stage))
        lines += [*describe_kept_runs(fleet_status.runs_with_deleted_text), dashboard_line]
    json_fields = {
        "hosts": status_by_host,
        "training": fleet_status and fleet_status.to_dict(),
        "dashboard": address,
    }
    return CommandReport(
        not any(host_status["problem"] for host_status in status_by_host.values()),
        json_fields,
        "\n".join(lines),
    )


def describe_dashboard(session: Session) -> tuple[str, str]:
    """Return the dashboard's URL, and a line that says how to open it."""
    port, machine = session.settings.aggregator.dashboard_port, session.aggregator.machine
    address = f"http://localhost:{port}"
    if not machine.destination:
        return address, f"Dashboard: {address}"
    tunnel_command = ["ssh", "-N", "-L", f"{port}:localhost:{port}"]
    if config := session.settings.ssh_config:
        tunnel_command += ["-F", str(session.fleet_file.resolve_path(config))]
    if machine.jump:
        tunnel_command += ["-J", machine.jump]
    tunnel_command.append(f"ssh://{machine.destination}")
    return address, f"Dashboard: {address}, while you run: {shlex.join(tunnel_command)}"


def describe_unlisted_devices(session: Session) -> list[str]:
    identity = Identity(session.state.keys_directory / "aggregator")
    allowlist = identity.read_allowlist() if identity.allowlist_file.exists() else {}
    return [
        f"{name} is not in fleet.toml but may still connect. "
        f"To revoke it: wordfleet fleet remove {shlex.quote(name)}"
        for name in sorted(allowlist.keys() - {pi.name for pi in session.fleet_file.pis})
    ]


def describe_kept_runs(run_names: Sequence[str]) -> list[str]:
    return [
        f"Run {escape_control_characters(name)} may have learned text that was later deleted. No "
        "Pi uses it, and it is kept because it was not an automatic run. To delete it, remove "
        f"runs/{escape_control_characters(name)}/*.safetensors on the aggregator."
        for name in run_names
    ]


def _describe_model(model_name: str | None) -> str:
    if model_name and model_name.isdecimal():
        return f"run {model_name}"
    return escape_control_characters(model_name or "")


def _read_host_status(host: Host) -> dict[str, Any]:
    if not host.is_deployable:
        return {"problem": host.describe_blocking_problems()}
    try:
        host_state = HostState.from_host(host)
        (certificate,) = file_transfer.read_remote_files(host, "keys/certificate.pem")
    except WordfleetError as error:
        return {"problem": str(error)}
    if not (host_state.containers and certificate):
        return {"problem": "It is not deployed."}
    remaining_validity = get_remaining_validity(certificate.encode())
    problems = [
        f"Its {name} is {condition}."
        for name, condition in host_state.get_unhealthy_services(host.services).items()
    ]
    if remaining_validity < RENEWAL_WINDOW / 4:
        problems.append(
            f"Its certificate has {max(remaining_validity.days, 0)} days left: deploy to renew it."
        )
    return {
        "problem": " ".join(problems),
        "image": host_state.verified_release.image,
        "services": {name: container.status for name, container in host_state.containers.items()},
        "certificate_days": remaining_validity.days,
    }
