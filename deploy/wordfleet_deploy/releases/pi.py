"""A Pi's release: the trainer and the exporter."""

from dataclasses import replace
from typing import Any

import yaml

from wordfleet.tls.identity import Identity
from wordfleet_deploy.containers.services import load_compose_file, load_service_definition
from wordfleet_deploy.releases import (
    Release,
    build_certificate_labels,
    create_bind_mount,
    create_data_mount,
    list_key_files,
)
from wordfleet_deploy.releases.host_state import VerifiedRelease
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.file_transfer import FileContents, hash_files
from wordfleet_deploy.remote.host import Host
from wordfleet_monitoring import EXPORTER_PORT

_MEMORY_FRACTION, _MEMORY_STEP_BYTES = 0.75, 32 << 20
_SELECTION_OPTIONS = ("--owner=", "--everyone", "--author-column=", "--text-column=")


def build_pi_release(
    host: Host, image: str, identity: Identity, text_files: FileContents
) -> Release:
    """Build a release with host networking, so the exporter sees the WiFi and there is no NAT."""
    common_settings = {"image": image, "user": host.container_user, "network_mode": "host"}
    mounts = [create_data_mount(host, "keys", "/keys"), "status:/run/wordfleet"]
    trainer, exporter = (
        load_service_definition(
            name, **common_settings, labels=build_certificate_labels(identity), volumes=[*mounts]
        )
        for name in ("trainer", "exporter")
    )

    directories = {} if host.machine.text else {f"text/{hash_files(text_files)}": text_files}
    text_source = (
        f"{host.data_directory}/{next(iter(directories))}" if directories else host.text_path
    )
    state_mount = create_data_mount(host, "state", "/state", writable=True)
    trainer["volumes"] += [create_bind_mount(text_source, host.container_text_path), state_mount]
    command, pi = trainer["command"], host.machine
    option_values = {
        "--text": host.container_text_path,
        "--aggregator": host.aggregator_address,
        "--suggest-port": pi.suggest_port,
    }
    for option, value in option_values.items():
        if value is not None:
            command[command.index(option) + 1] = str(value)
    command += [*pi.selection_arguments, *["--secure-only"] * pi.secure_only]
    if host.has_memory_cgroup:
        trainer["mem_limit"] = (
            int(host.memory_bytes * _MEMORY_FRACTION / _MEMORY_STEP_BYTES) * _MEMORY_STEP_BYTES
        )

    if host.vcgencmd:
        program, device, group = host.vcgencmd
        exporter["volumes"].append(create_bind_mount(program, "/usr/bin/vcgencmd"))
        exporter |= {"devices": [f"{device}:{device}"], "group_add": [group]}
    services = {"trainer": trainer, "exporter": exporter}
    compose_config = {"services": services, "volumes": {"status": load_compose_file()["x-status"]}}
    return Release(
        image,
        compose_config,
        list_key_files(identity),
        directories,
        writable_directories=("state",),
    )


def rebuild_with_current_text(
    host: Host, verified_release: VerifiedRelease, current_release: Release
) -> Release | None:
    """Return `verified_release` with the text of `current_release`, so its own can be deleted.

    Return None if it mounts the Pi's own text, or the same upload as `current_release`.
    """
    (compose_file,) = file_transfer.read_remote_files(
        host, f"releases/{verified_release.release}/compose.yml"
    )
    if not (compose_config := yaml.safe_load(compose_file.replace("$$", "$"))):
        return None
    trainer = compose_config["services"]["trainer"]
    old_mount, new_mount = map(_find_text_mount, (trainer, current_release.services["trainer"]))
    if old_mount == new_mount or not old_mount["source"].startswith(f"{host.data_directory}/text/"):
        return None
    old_mount.update(new_mount)
    command = [part for part in trainer["command"] if not part.startswith(_SELECTION_OPTIONS)]
    command[command.index("--text") + 1] = host.container_text_path
    trainer["command"] = command + host.machine.selection_arguments
    for definition in compose_config["services"].values():
        definition["user"] = host.container_user
    return replace(current_release, image=verified_release.image, compose_config=compose_config)


def _find_text_mount(trainer: dict[str, Any]) -> dict[str, Any]:
    mounts = (mount for mount in trainer["volumes"] if isinstance(mount, dict))
    return next(mount for mount in mounts if mount["target"].startswith("/text"))


def format_exporter_address(host: Host) -> str:
    return (
        f"[{host.address}]:{EXPORTER_PORT}"
        if ":" in host.address
        else f"{host.address}:{EXPORTER_PORT}"
    )
