"""Columns and keys whose value marks a record as one that its author did not type."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

_UNSET_VALUES = frozenset({"", "0", "0.0", "false", "no", "none", "null", "na", "nan", "[]", "{}"})
_REASON_BY_FLAG = {
    name: reason
    for reason, names in {
        "retweets": "retweetedstatus retweetedstatusid retweetedtweet isretweet",
        "forwarded messages": "forwarded isforwarded forwardedfrom forwardfrom fwdfrom",
        "reactions": "associatedmessagetype isreaction istapback",
        "system lines": "issystem issystemmessage isservicemessage groupactiontype",
        "deleted messages": "isunsent isdeleted deletedforeveryone",
        "messages by bots": "isbot botid viabot",
    }.items()
    for name in names.split()
}
_TYPE_COLUMNS = frozenset({"type", "kind", "messagetype", "msgtype"})
_SYSTEM_MESSAGE_TYPES = frozenset(
    {"service", "system", "notice", "notification", "call", "join", "leave", "subscribe"}
    | {"unsubscribe", "reaction", "tapback", "retweet", "repost", "forward", "forwarded"}
    | {"placeholder", "sticker", "m.notice", "m.reaction"}
)
_SLACK_USER_SUBTYPES = frozenset(
    {"", "none", "file_share", "me_message", "reply_broadcast", "thread_broadcast"}
)
_DISCORD_USER_TYPES = frozenset({"default", "reply", "0", "19"})


class Flag(NamedTuple):
    """A row is skipped for `reason` if its value at `column_index` satisfies `matches`."""

    column_index: int
    matches: Callable[[object], bool]
    reason: str


def find_flags(names: Sequence[str], is_chat: bool) -> tuple[Flag, ...]:
    """`names` are normalized. Outside a chat, a type such as "call" is a note's category."""
    rules: dict[str, tuple[Callable[[object], bool], str]]
    rules = {name: (_is_set, reason) for name, reason in _REASON_BY_FLAG.items()}
    if is_chat:
        rules |= dict.fromkeys(_TYPE_COLUMNS, (_is_system_message_type, "system lines"))
    if "isfromme" in names:
        rules["itemtype"] = _is_set, "system lines"
    if "ts" in names:
        rules["subtype"] = _build_not_in_predicate(_SLACK_USER_SUBTYPES), "system lines"
    if "author" in names and not {"timestampedited", "editedtimestamp"}.isdisjoint(names):
        rules["type"] = _build_not_in_predicate(_DISCORD_USER_TYPES), "system lines"
    return tuple(Flag(index, *rules[name]) for index, name in enumerate(names) if name in rules)


def _is_set(value: object) -> bool:
    return bool(value) and str(value).strip().lower() not in _UNSET_VALUES


def _is_system_message_type(value: object) -> bool:
    return str(value).strip().lower() in _SYSTEM_MESSAGE_TYPES


def _build_not_in_predicate(allowed: frozenset[str]) -> Callable[[object], bool]:
    return lambda value: str(value).strip().lower() not in allowed
