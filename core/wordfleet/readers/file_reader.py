"""Reads one file: detects its format, applies the selection and records any error."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from wordfleet.errors import WordfleetError, escape_control_characters
from wordfleet.readers import accounts, archives, directories, formats
from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import SAMPLE_ROW_COUNT, UNNAMED_AUTHOR, Message
from wordfleet.readers.selection import AuthorColumnError, Selection

_MAX_LISTED_AUTHORS = 20


class AuthorScan(NamedTuple):
    """A file's first two authors ("" for an unnamed one), and whether the file is private."""

    authors: frozenset[str] = frozenset()
    is_private: bool = False


class FileReader:
    """An iterable of a document's messages. An error ends iteration and is stored in `error`."""

    def __init__(
        self,
        name: str,
        open_blocks: Callable[[], Iterator[bytes]],
        selection: Selection,
        relative_path: str,
    ) -> None:
        self._open_document: Callable[[], Document] = lambda: Document(
            name, open_blocks(), selection, relative_path, open_blocks
        )
        self.document = self._open_document()
        self.format: Format | None = None
        self.error: WordfleetError | None = None
        self._author_error: AuthorColumnError | None = None
        self.message_count = 0
        self.excluded_author_counts: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Message]:
        """Yield the selected messages. If none has an author, the file's path is the author."""
        document, file_name = self.document, self.document.relative_path.as_posix()
        try:
            if not (format := self._resolve_format()):
                return
            document.private, has_named_authors = (
                self.author_scan.is_private,
                any(self.author_scan.authors),
            )
            if self._author_error:
                raise self._author_error
            for message in format.read(document):
                author = message.author or (UNNAMED_AUTHOR if has_named_authors else "")
                has_named_authors = bool(author)
                if author and (
                    not document.is_author_selected(author, *message.aliases)
                    or (message.aliases and self._is_same_name_account(message))
                ):
                    self.excluded_author_counts[author] += 1
                elif message.text:
                    self.message_count += 1
                    yield message if message.author else Message(author or file_name, *message[1:])
        except WordfleetError as error:
            self.error = error.with_traceback(None)
        except Exception as error:  # A parser bug must not stop other files from being read.
            self.error = WordfleetError(
                f"{document.name} could not be parsed ({type(error).__name__}). Export it again."
            )

    @cached_property
    def author_scan(self) -> AuthorScan:
        """The result of a preliminary pass that searches for a second author.

        Any table may be a chat, and only its last row may show that. The pass is skipped if the
        selection includes everyone.
        """
        format = self.format
        if not format or format.private or format.anonymous or self.document.selection.everyone:
            return AuthorScan(is_private=bool(format and format.private))
        authors: set[str] = set()
        scanned_document = self._open_document()
        try:
            for index, message in enumerate(format.read(scanned_document)):
                if len(authors) < 2:
                    authors.add(message.author and (message.account_id or message.author))
                elif index >= SAMPLE_ROW_COUNT:
                    break
        except AuthorColumnError as error:  # It applies to the rows before it too.
            self._author_error = error
            return AuthorScan(frozenset(authors), is_private=True)
        except Exception:  # The main pass stops at the same error, and reports it.
            pass
        return AuthorScan(frozenset(authors), scanned_document.private or len(authors) > 1)

    def _is_same_name_account(self, message: Message) -> bool:
        """Whether a message with one of the owner's names is from another person's account."""
        selection, account_id = self.document.selection, message.account_id or message.author
        if not selection.owner or selection.is_owner(account_id):
            return False
        return account_id in self._same_name_account_ids

    @cached_property
    def _same_name_account_ids(self) -> frozenset[str]:
        """Computed in a separate pass over the whole file, before the owner's first message."""
        matches = accounts.match_aliases(self._prescan_messages(), self.document.selection)
        return accounts.find_same_name_accounts(matches, self.document)

    def _prescan_messages(self) -> Iterator[Message]:
        with suppress(Exception):  # The main pass stops at the same error, and reports it.
            yield from self.format.read(self._open_document()) if self.format else ()

    @property
    def error_message(self) -> str | None:
        """The message of `error`, without file content."""
        return escape_control_characters(str(self.error)) if self.error else None

    def describe_problem(self, include_authors: bool = True) -> str | None:
        """Return why messages were not read. With `include_authors`, it must stay on this host."""
        if not (error := self.get_error()):
            return None
        return escape_control_characters(error.local_message if include_authors else str(error))

    def get_error(self) -> WordfleetError | None:
        """Return `error`, or an error for a file whose every message was excluded by author."""
        if self.error or self.message_count or not self.excluded_author_counts:
            return self.error
        if self.document.selection.owner:
            cause, fix = "has no message by the owner", "Add an alias."
        else:
            cause = "may hold other people's words, and no owner is set"
            fix = (
                "Name yours with --owner (owner in fleet.toml), or learn from all with --everyone."
            )
        names = ", ".join(
            author for author, _ in self.excluded_author_counts.most_common(_MAX_LISTED_AUTHORS)
        )
        if (unlisted_count := len(self.excluded_author_counts) - _MAX_LISTED_AUTHORS) > 0:
            names += f" and {unlisted_count:,} more"
        return WordfleetError(
            f"{self.document.name} {cause}. {fix}",
            local_message=f"{self.document.name} {cause}. Its authors are: {names}. {fix}",
        )

    def _resolve_format(self) -> Format | None:
        document = self.document
        self.format = self.format or formats.detect_format(document)
        # In a zip archive, as in a directory, a file with no suffix is not read as plain text.
        if not self.format and (document.suffix or len(document.relative_path.parts) < 2):
            self.format = formats.find_format_by_suffix(document.suffix)
        if not self.format:
            document.skip(directories.OTHER_FORMAT)
        return self.format


def iter_file_readers(
    path: Path, corpus: Path, selection: Selection, on_block: Callable[[], None] = lambda: None
) -> Iterator[FileReader]:
    """Yield a reader for the file, or for each zip member. Exhaust each before taking the next.

    `on_block` is called before each block is parsed, in preliminary passes too.
    """

    def iter_blocks(open_blocks: Callable[[], Iterator[bytes]]) -> Iterator[bytes]:
        for block in open_blocks():
            on_block()
            yield block

    relative_path = path.relative_to(corpus).as_posix() if path != corpus else path.name
    if archives.get_content_suffix(path.name) != ".zip":
        yield FileReader(
            str(path),
            partial(iter_blocks, partial(archives.read_blocks, path)),
            selection,
            relative_path,
        )
        return
    # This reader represents the archive itself, and counts the skipped members.
    archive_reader = FileReader(str(path), lambda: iter(()), selection, relative_path)
    archive_reader.format = _EMPTY_FORMAT
    try:
        with archives.ZipArchive(path) as archive:
            for name, skip_reason in directories.scan_zip(path.name, archive):
                if skip_reason:
                    archive_reader.document.skip(skip_reason)
                elif archives.get_content_suffix(name) == ".zip":
                    archive_reader.error = WordfleetError(
                        f"{path} has other zip files in it. Unpack it to read those."
                    )
                else:
                    open_blocks = partial(archive.read_blocks, archive.members[name])
                    yield FileReader(
                        f"{path}/{name}",
                        partial(iter_blocks, open_blocks),
                        selection,
                        f"{relative_path}/{name}",
                    )
    except WordfleetError as error:
        archive_reader.error = error
    yield archive_reader


_EMPTY_FORMAT = Format("", lambda _: iter(()))
