"""Selects the authors and table columns to read."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache

from wordfleet.errors import WordfleetError

_INVISIBLE_CHARACTERS = re.compile(r"[\s\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufe0f\ufeff]")
_PHONE_NUMBER = re.compile(r"\+?[\d().‐‑-]{7,}")


@dataclass(frozen=True)
class Selection:
    """The authors and columns to read. The default excludes chats, mail and multi-author files.

    If `owner` is set, only messages under those names are read from a file that names authors.
    """

    owner: tuple[str, ...] = ()
    everyone: bool = False
    author_column: str | None = None
    text_column: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "owner", tuple(self.owner))  # It is a list when loaded from JSON.

    def is_owner(self, *names: str) -> bool:
        return not self._aliases.isdisjoint(map(_normalize_name, names))

    def find_aliases(self, *names: str) -> set[str]:
        """Return those of `names` that are the owner's, normalized."""
        return self._aliases.intersection(map(_normalize_name, names))

    @cached_property
    def _aliases(self) -> set[str]:
        return set(map(_normalize_name, self.owner)) - {""}


class AuthorColumnError(WordfleetError):
    """A table may hold several people's messages, and no column is known to tell them apart."""


EVERYONE = Selection(everyone=True)


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    """Normalize case and spacing. Emoji are kept, because two names may differ only by one."""
    name = _INVISIBLE_CHARACTERS.sub("", unicodedata.normalize("NFKC", name).casefold()).lstrip("~")
    return re.sub(r"\D", "", name) if _PHONE_NUMBER.fullmatch(name) else name
