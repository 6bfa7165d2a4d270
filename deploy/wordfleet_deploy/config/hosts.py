"""Parsing host specifications: `pi@kitchen.local`, `shed:2222`, `pi[01-50].local`."""

import re
from dataclasses import dataclass
from typing import Self

from wordfleet.errors import WordfleetError

MAX_HOSTS = 500
_RANGE_PATTERN = re.compile(r"\[(\d{1,9}) *(?:-|–|\.\.|:) *(\d{1,9})\]")
# `ssh -G` puts a jump host's address in brackets, even an IPv4 one.
_DESTINATION_PATTERN = re.compile(
    r"(?:ssh://|ssh +)?(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<address>[0-9a-fA-F]*[:.][0-9a-fA-F:.]+(?:%\w+)?)\])"
    r"(?:(?::| +-p *)(?P<port>\d{1,5}))?"
)


@dataclass(frozen=True)
class Destination:
    """An SSH destination. A `user` or `port` of None is taken from the SSH configuration."""

    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def from_string(cls, text: str, user: str | None = None) -> Self:
        match = _DESTINATION_PATTERN.fullmatch(text.strip())
        port = int(match["port"]) if match and match["port"] else None
        if not match or not (port is None or 0 < port < 65_536):
            raise WordfleetError(
                f"{text!r} is not a host. Quote each host separately, "
                'like "pi@kitchen.local", "shed:2222" or "pi[01-50].local".'
            )
        return cls(match["host"] or match["address"], match["user"] or user, port)

    @property
    def name(self) -> str:
        return self.host.removesuffix(".local") + (f":{self.port}" if self.port else "")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (
            (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")
        )


def expand_host_range(pattern: str) -> list[str]:
    """Expand ranges, zero-padded to the width of the lower bound: `[08-10]` is 08, 09 and 10."""
    if not (match := _RANGE_PATTERN.search(pattern)):
        return [pattern]
    numbers = range(int(match[1]), int(match[2]) + 1)
    suffixes = expand_host_range(pattern[match.end() :])
    if not 0 < len(numbers) * len(suffixes) <= MAX_HOSTS:
        raise WordfleetError(
            f"The range in {pattern!r} must be ascending and contain at most {MAX_HOSTS} hosts."
        )
    prefix = pattern[: match.start()]
    return [
        f"{prefix}{number:0{len(match[1])}}{suffix}" for number in numbers for suffix in suffixes
    ]
