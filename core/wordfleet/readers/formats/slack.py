"""A Slack export: a JSON file for each channel and day, and the accounts in users.json."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from wordfleet.readers import accounts, archives
from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format, json_array
from wordfleet.readers.message import Message

_TIMESTAMP = re.compile(r'"ts"\s*:\s*"\d+\.\d+"')
_USERS_FILE = "users.json"
_NAME_KEYS = ("real_name", "display_name", "name")


def read_messages(document: Document) -> Iterator[Message]:
    """The author is the account's id, and its names are aliases."""
    from wordfleet.readers.tabular import records

    names_by_id = dict(_find_users(Path(document.name)))
    # A day's file may have no other trace of an account with the owner's name.
    users = (Message(id_, "", aliases=names) for id_, names in names_by_id.items())
    matches = accounts.match_aliases(users, document.selection)
    same_name_ids = accounts.find_same_name_accounts(matches, document)

    def convert_records() -> Iterator[dict[str, Any]]:
        for record in json_array.read_objects(document):
            user_id = str(record.get("user") or "")
            if user_id not in names_by_id and (names := _get_names(record.get("user_profile"))):
                names_by_id[user_id] = names
            yield {key: record.get(key) for key in ("user", "text", "ts", "subtype", "bot_id")}

    messages: Iterable[Message] = records.parse_records(convert_records(), document)
    if document.selection.owner and not names_by_id:
        messages = list(messages)  # An account's only `user_profile` may be in the day's last one.
    for message in messages:
        is_same_name_account = message.author in same_name_ids
        yield message._replace(
            aliases=() if is_same_name_account else names_by_id.get(message.author, ())
        )


def _get_names(profile: object) -> tuple[str, ...]:
    fields = profile if isinstance(profile, dict) else {}
    return tuple(str(fields[key]) for key in _NAME_KEYS if fields.get(key))


def _find_users(day_path: Path) -> dict[str, tuple[str, ...]]:
    """Return the names of each account in the users.json beside the channel's directory."""
    users_path = day_path.absolute().parent.parent / _USERS_FILE
    for path in (users_path, *users_path.parents):  # Itself, or the zip file that holds it.
        if path.is_file():
            stat = path.stat()
            return _load_users(users_path, path, (stat.st_size, stat.st_mtime_ns))
    return {}


@lru_cache(maxsize=1)
def _load_users(
    users_path: Path, file_path: Path, _version: tuple[int, int]
) -> dict[str, tuple[str, ...]]:
    if users_path == file_path:
        return _parse_users(Document(str(users_path), archives.read_blocks(users_path)))
    with archives.ZipArchive(file_path) as archive:
        member = archive.members.get(users_path.relative_to(file_path).as_posix())
        return (
            _parse_users(Document(str(users_path), archive.read_blocks(member))) if member else {}
        )


def _parse_users(document: Document) -> dict[str, tuple[str, ...]]:
    return {
        str(user.get("id")): _get_names(user) + _get_names(user.get("profile"))
        for user in json_array.read_objects(document)
    }


def is_recognized(document: Document) -> bool:
    return json_array.has_keys(document, "type", "text") and bool(_TIMESTAMP.search(document.head))


def find_attachments(_directory_name: str, names: Collection[str]) -> Collection[str]:
    """The top-level JSON files of an export describe its accounts and channels."""
    if _USERS_FILE not in names or "channels.json" not in names:
        return ()
    return [name for name in names if name.endswith(".json") or name == "__uploads"]


FORMAT = Format(
    "slack", read_messages, is_recognized, private=True, find_attachments=find_attachments
)
