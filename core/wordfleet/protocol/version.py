"""The version of the protocol between the aggregator and its devices.

Every HTTP request and every rejection carries the sender's version in `VERSION_HEADER`, and the
aggregator accepts only its own. Increment `PROTOCOL_VERSION` when a `Packet` or `ClientConfig`
changes. A recipe setting that only the aggregator reads needs no new version.
"""

import shlex
from collections.abc import Mapping

PROTOCOL_VERSION = 2
VERSION_HEADER = "wordfleet-protocol"
# The version of wordfleet 0.1, which sends no header.
_UNVERSIONED = 1


def parse_protocol_version(headers: Mapping[str, str]) -> int:
    """Return the sender's version. Raise ValueError if the header is not an integer."""
    return int(headers.get(VERSION_HEADER, _UNVERSIONED))


def describe_version_mismatch(
    device_name: str, device_version: int, aggregator_version: int
) -> str:
    """Deploying a device also deploys the aggregator, which fixes either direction."""
    return (
        f"{device_name} uses protocol version {device_version} and the aggregator uses "
        f"version {aggregator_version}, so it cannot join. "
        f"Run `wordfleet fleet deploy {shlex.quote(device_name)}`"
    )
