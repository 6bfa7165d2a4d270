"""Shared options that select the authors and columns that a command reads."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from wordfleet.errors import WordfleetError

if TYPE_CHECKING:
    from wordfleet.readers import Selection

OwnerOption = Annotated[
    list[str] | None,
    Option("--owner", metavar="NAME", help="Read only this author. Repeat it for each alias."),
]
EveryoneOption = Annotated[
    bool, Option("--everyone", help="Learn from every author of a chat, mailbox or table.")
]
AuthorColumnOption = Annotated[
    str | None,
    Option("--author-column", metavar="NAME", help="The column or JSON key that names authors."),
]
TextColumnOption = Annotated[
    str | None,
    Option("--text-column", metavar="NAME", help="The column or JSON key that holds the text."),
]


def build_device_selection(
    owner: list[str] | None, everyone: bool, author_column: str | None, text_column: str | None
) -> "Selection":
    """Select one person's text. If `owner` is empty, chats and mailboxes are skipped."""
    from wordfleet.readers import Selection

    if owner and everyone:
        raise WordfleetError("--owner and --everyone are mutually exclusive. Give only one.")
    return Selection(tuple(owner or ()), everyone, author_column, text_column)


def build_corpus_selection(
    owner: list[str] | None, author_column: str | None, text_column: str | None
) -> "Selection":
    """Select a corpus's text. If `owner` is empty, every author is read."""
    return build_device_selection(owner, not owner, author_column, text_column)
