"""Statistics of a file or directory, read in the same way as for training."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wordfleet.data.tokenizer import count_words
from wordfleet.readers import directories
from wordfleet.readers.file_reader import iter_file_readers
from wordfleet.readers.message import split_long_message
from wordfleet.readers.selection import Selection

_MAX_LISTED_AUTHORS = 100
_PROGRESS_INTERVAL_MESSAGES = 5000


def inspect_corpus(
    corpus: Path,
    selection: Selection,
    on_progress: Callable[[int], None] = lambda _: None,
    local_details: bool = False,
) -> dict[str, Any]:
    """Return the statistics of `corpus`. `docs/text.md` describes the keys.

    An unusable file is listed with its `problem` and raises no error. A `problem` quotes file
    content, such as authors, only if `local_details` is set.
    """
    messages_by_author: Counter[str] = Counter()
    words_by_author: Counter[str] = Counter()
    skipped_counts: Counter[str] = Counter()
    files: list[dict[str, Any]] = []
    total_words = 0
    for path, skip_reason in directories.scan_directory(corpus):
        skipped_counts.update([skip_reason] if skip_reason else [])
        for reader in () if skip_reason else iter_file_readers(path, corpus, selection):
            previous_total, authors = total_words, set()
            for message_number, message in enumerate(reader, 1):
                word_count = sum(
                    count_words(chunks) for _, chunks in split_long_message(message.text)
                )
                authors.add(message.author)
                messages_by_author[message.author] += 1
                words_by_author[message.author] += word_count
                total_words += word_count
                if message_number % _PROGRESS_INTERVAL_MESSAGES == 0:
                    on_progress(total_words)
            skipped_counts += reader.document.skipped_counts
            skipped_counts += Counter({"messages by others": reader.excluded_author_counts.total()})
            format_name = (reader.format and reader.format.name) or None
            if reader.describe_problem() or format_name:
                files.append(
                    {
                        "path": reader.document.name,
                        "format": format_name,
                        "messages": reader.message_count,
                        "words": total_words - previous_total,
                        "needs_owner": reader.document.private or len(authors) > 1,
                        "problem": reader.describe_problem(include_authors=local_details),
                    }
                )
    used_files = [file for file in files if file["messages"]] or files
    return {
        "format": ", ".join(sorted({file["format"] for file in used_files if file["format"]}))
        or None,
        "authors": len(messages_by_author),
        "messages": messages_by_author.total(),
        "words": total_words,
        "by_author": [
            {"author": author, "messages": messages_by_author[author], "words": word_count}
            for author, word_count in words_by_author.most_common(_MAX_LISTED_AUTHORS)
        ],
        "skipped": dict(skipped_counts.most_common()),
        "files": files,
    }
