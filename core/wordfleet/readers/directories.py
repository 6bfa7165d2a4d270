"""Selects the files to read in a directory or a zip archive."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

from wordfleet.errors import WordfleetError
from wordfleet.readers import archives, formats
from wordfleet.readers.document import Document
from wordfleet.readers.formats import whatsapp
from wordfleet.storage.run_directory import RunDirectory

OTHER_FORMAT, ATTACHMENT = "files of other formats", "files that came with an export"
SWEEP_FILE = "sweep.json"
_TRAINING_OUTPUT, _MEDIA_DIRECTORY = "runs", "media"
FileSignature = tuple[int, int, int]


def get_file_signature(path: Path) -> FileSignature:
    """Return size, mtime and ctime, which change on a write, replacement or permission change."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def scan_directory(corpus: Path) -> Iterator[tuple[Path, str | None]]:
    """Yield each non-hidden file with its skip reason, or with None if it is to be read."""
    if corpus.is_dir():
        for path, skip_reason in _walk_directory(corpus):
            if (path, skip_reason) == (corpus, _TRAINING_OUTPUT):
                raise WordfleetError(
                    f"{corpus} is a run's output, not text. Give a file or directory of text."
                )
            yield path, skip_reason
    elif not corpus.exists():
        raise WordfleetError(f"There is no file or directory {corpus}. Check the path.")
    elif not corpus.is_file():
        raise WordfleetError(f"{corpus} is a pipe or a device. Save the text in a file first.")
    elif (
        _has_known_suffix(corpus.name)
        or not archives.get_content_suffix(corpus.name)
        or _has_known_content(corpus)
    ):
        yield corpus, None
    else:
        raise WordfleetError(
            f"Can't read {archives.get_content_suffix(corpus.name)} files like {corpus}. "
            f"Save it as plain text, or give {describe_supported_formats()}."
        )


def scan_zip(name: str, archive: archives.ZipArchive) -> Iterator[tuple[str, str | None]]:
    """Like `scan_directory`, for a zip. A member with no suffix is detected later, by content."""
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    paths = {member: (name, *PurePosixPath(member).parts[-32:]) for member in archive.members}
    for parts in paths.values():
        for depth in range(1, len(parts)):
            children[parts[:depth]].add(parts[depth])
    attachments = {
        (*parent, child)
        for parent, names in children.items()
        for child in _find_attachments(parent[-1], names)
    }
    for member, parts in paths.items():
        open_blocks = partial(archive.read_blocks, archive.members[member])
        if referenced := _list_referenced_files(member, open_blocks):
            attachments |= {(*parts[:-1], child) for child in {*referenced, _MEDIA_DIRECTORY}}
    for member, parts in paths.items():
        if any(map(_is_hidden, parts[1:])):
            continue
        if any(parts[: depth + 1] in attachments for depth in range(len(parts))):
            yield member, ATTACHMENT
        else:
            is_readable = _has_known_suffix(member) or not archives.get_content_suffix(member)
            yield member, None if is_readable else OTHER_FORMAT


def describe_unsupported_files(corpus: Path) -> str | None:
    """Summarize by suffix the files that are skipped for their format, or return None."""
    unsupported_names = [
        path.name for path, skip_reason in scan_directory(corpus) if skip_reason == OTHER_FORMAT
    ]
    if not unsupported_names:
        return None
    suffix_counts = Counter(
        archives.get_content_suffix(name) or "no suffix" for name in unsupported_names
    ).most_common(5)
    return (
        f"{OTHER_FORMAT} ({', '.join(f'{suffix}: {count:,}' for suffix, count in suffix_counts)})"
    )


def describe_supported_formats() -> str:
    suffixes = sorted(
        suffix for format in formats.load_formats() for suffix in format.suffixes if suffix
    )
    return f"{' '.join(suffixes)}, packed or not (from Telegram, export JSON)"


def _walk_directory(directory: Path) -> Iterator[tuple[Path, str | None]]:
    try:
        with os.scandir(directory) as listing:
            entries = {entry.name: entry for entry in listing if not _is_hidden(entry.name)}
    except OSError:
        yield directory, None  # Reading it reports the error.
        return
    if _is_training_output(RunDirectory(directory), set(entries)):
        yield directory, _TRAINING_OUTPUT
        return
    attachment_names = _find_attachments(directory.name, entries)
    for name, entry in entries.items() if len(entries) > 1 else ():
        with suppress(OSError):  # Reading the file reports the error.
            if name.endswith(".txt") and entry.is_file():
                attachment_names |= _read_references(
                    entry.path, get_file_signature(directory / name)
                )
    for name, entry in sorted(entries.items()):
        path = directory / name
        if name in attachment_names:
            yield path, ATTACHMENT
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk_directory(path)
        elif os.path.isdir(entry):  # noqa: PTH112 (a broken symlink must not raise)
            yield path, "links to folders"
        elif os.path.isfile(entry):  # noqa: PTH113
            is_readable = _has_known_suffix(name) or (
                not archives.get_content_suffix(name) and _has_known_content(path)
            )
            yield path, None if is_readable else OTHER_FORMAT


def _is_training_output(run_directory: RunDirectory, names: set[str]) -> bool:
    """Detect a run or sweep. N-gram and local baseline runs have no rounds or checkpoint file."""
    if names & {run_directory.rounds_file.name, run_directory.checkpoint_file.name, SWEEP_FILE}:
        return True
    return names >= {run_directory.metadata_file.name, run_directory.report_file.name}


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("lost+found", "__MACOSX")


def _find_attachments(directory_name: str, names: Collection[str]) -> set[str]:
    return {
        name
        for format in formats.load_formats()
        for name in format.find_attachments(directory_name, names)
    }


def _list_referenced_files(name: str, open_blocks: Callable[[], Iterator[bytes]]) -> frozenset[str]:
    """Return the names of the attachments that file `name` refers to, if it is a WhatsApp chat."""
    try:
        return whatsapp.list_referenced_files(Document(name, open_blocks(), reopen=open_blocks))
    except WordfleetError:  # Reading the file reports the error.
        return frozenset()


@lru_cache(maxsize=1 << 16)
def _read_references(path: str, _signature: FileSignature) -> frozenset[str]:
    """Cached by `_signature`, since a device scans its directory every second."""
    names = _list_referenced_files(path, partial(archives.read_blocks, Path(path)))
    return names and names | {_MEDIA_DIRECTORY}


def _has_known_suffix(name: str) -> bool:
    suffix = archives.get_content_suffix(name)
    return suffix == ".zip" or bool(suffix and formats.find_format_by_suffix(suffix))


def _has_known_content(path: Path) -> bool:
    """Detect by content: mailboxes and Pushshift dumps have no suffix, but nor do private keys."""
    try:
        return _is_format_detected(path, get_file_signature(path))
    except (OSError, WordfleetError):
        return archives.is_compressed(path.name)  # Reading it reports the error.


@lru_cache(maxsize=4096)
def _is_format_detected(path: Path, _: FileSignature) -> bool:
    return formats.detect_format(Document(str(path), archives.read_blocks(path))) is not None
