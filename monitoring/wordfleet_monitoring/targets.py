"""The files that map each Pi's name to its exporter's `host:port`."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from wordfleet.storage.files import (
    create_corrupt_file_error,
    read_json,
    write_atomically,
    write_json,
)

_FORMAT_VERSION = 1


def compute_pi_id(name: str) -> str:
    """Hash `name` for use in queries and links, where the raw name could be parsed as code."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def build_device_labels(name: str) -> dict[str, str]:
    return {"device": name, "pi": compute_pi_id(name)}


def write_targets(path: Path, addresses: Mapping[str, str]) -> None:
    """Write `addresses` in the format of Prometheus's file-based service discovery."""
    groups = [
        {"targets": [address], "labels": build_device_labels(name)}
        for name, address in addresses.items()
    ]
    write_atomically(path, json.dumps(groups, indent=1, ensure_ascii=False).encode() + b"\n")


def read_targets(path: Path) -> dict[str, str]:
    try:
        groups = json.loads(path.read_bytes())
        return {group["labels"]["device"]: group["targets"][0] for group in groups}
    except (LookupError, TypeError, ValueError) as error:
        raise create_corrupt_file_error(path) from error


def write_exporters(path: Path, addresses: Mapping[str, str]) -> None:
    """Write the addresses known at deploy time. The aggregator then tracks address changes."""
    write_json(path, _FORMAT_VERSION, {"devices": dict(addresses)})


def read_exporters(path: Path) -> dict[str, str]:
    addresses = read_json(path, _FORMAT_VERSION).get("devices")
    if not isinstance(addresses, dict) or not all(
        isinstance(address, str) and address.rpartition(":")[2].isdecimal()
        for address in addresses.values()
    ):
        raise create_corrupt_file_error(path)
    return addresses
