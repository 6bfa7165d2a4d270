"""Distinguishes the owner's account from other accounts with the same name."""

from collections import defaultdict
from collections.abc import Iterable

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.message import Message
from wordfleet.readers.selection import Selection

_MAX_LISTED_ACCOUNTS = 20
# One of the owner's aliases, normalised, and the id of an account that has it as a name.
AliasMatch = tuple[str, str]


def match_aliases(messages: Iterable[Message], selection: Selection) -> frozenset[AliasMatch]:
    return frozenset(
        (alias, message.account_id or message.author)
        for message in messages
        for alias in selection.find_aliases(message.author, *message.aliases)
    )


def find_same_name_accounts(matches: Iterable[AliasMatch], document: Document) -> frozenset[str]:
    """Return the ids of other people's accounts that have one of the owner's names.

    Raise an error if accounts share such a name and the owner's aliases include none of their ids.
    """
    ids_by_alias: dict[str, dict[str, str]] = defaultdict(dict)
    for alias, account_id in sorted(matches):
        ids_by_alias[alias][account_id] = account_id.casefold()
    other_account_ids: set[str] = set()
    for alias, account_ids in ids_by_alias.items():
        if len(set(account_ids.values())) < 2:
            continue
        # An id that is the shared name itself does not select one account.
        own_ids = {id_ for id_ in account_ids if document.selection.find_aliases(id_) - {alias}}
        if not own_ids:
            cause = f"{document.name} has {len(account_ids):,} accounts with the owner's name"
            fix = "Add your account's id with --owner (owner in fleet.toml)."
            listed_ids = ", ".join(list(account_ids)[:_MAX_LISTED_ACCOUNTS])
            raise WordfleetError(f"{cause}. {fix}", local_message=f"{cause}: {listed_ids}. {fix}")
        other_account_ids |= account_ids.keys() - own_ids
    return frozenset(other_account_ids)
