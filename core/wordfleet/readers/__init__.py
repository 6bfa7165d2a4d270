"""Reads a corpus: a file, a directory, or (for None) the built-in corpus."""

import logging
from collections.abc import Iterator
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.readers import archives, directories
from wordfleet.readers.file_reader import iter_file_readers
from wordfleet.readers.message import Message
from wordfleet.readers.selection import EVERYONE, Selection

__all__ = [
    "EVERYONE",
    "Selection",
    "create_empty_corpus_error",
    "list_corpus_files",
    "read_built_in_corpus",
]

log = logging.getLogger(__name__)


def read_corpus(corpus: Path | None, selection: Selection = EVERYONE) -> Iterator[Message]:
    """Yield the messages of `corpus`, logging a warning for each unusable file.

    Raise the first error instead if `corpus` is a single file or yields no message.
    """
    if corpus is None:
        from wordfleet.readers import built_in

        yield from built_in.read_built_in_corpus(selection)
        return
    errors: list[WordfleetError] = []
    message_count = 0
    for path in list_corpus_files(corpus):
        for reader in iter_file_readers(path, corpus, selection):
            yield from reader
            message_count += reader.message_count
            errors += filter(None, [reader.get_error()])
    is_one_file = corpus.is_file() and archives.get_content_suffix(corpus.name) != ".zip"
    fatal_error = errors.pop(0) if errors and (is_one_file or not message_count) else None
    for error in errors:
        log.warning("Skipped: %s", error.local_message)
    if fatal_error:
        raise fatal_error


def list_corpus_files(corpus: Path) -> list[Path]:
    """Return the files that `read_corpus` reads: no hidden files, unsupported formats or runs."""
    return [path for path, skip_reason in directories.scan_directory(corpus) if not skip_reason]


def create_empty_corpus_error(corpus: Path | None) -> WordfleetError:
    return WordfleetError(
        f"There is no text in {corpus or 'the built-in corpus by that owner'}. "
        f"Give files with words in them: {directories.describe_supported_formats()}."
    )
