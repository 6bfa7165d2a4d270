"""Reducing an upload to the messages that its Pi may learn."""

from pathlib import Path

from wordfleet import readers
from wordfleet.data import partitioning
from wordfleet.readers.file_reader import iter_file_readers
from wordfleet.readers.formats.filtered_upload import encode_messages


def filter_upload(
    source: Path, selection: readers.Selection, output_directory: Path
) -> dict[str, Path]:
    """Write the selected messages, and return the files to send by their names on the Pi.

    A Pi groups authors and counts repeats per file, so each source file gets one output file.
    Files are numbered in reading order, since a name such as "Chat with Bob" identifies a person.
    """
    output_directory.mkdir(mode=0o700, parents=True)
    # A partition is already filtered and split, and the Pi recognizes its file names.
    partition_files = (
        partitioning.list_partition_files(source) if partitioning.is_partition(source) else []
    )
    output_paths: list[Path] = []
    for path in readers.list_corpus_files(source):
        if path in partition_files:
            continue
        output_path = output_directory / f"{len(output_paths) + 1:07}.jsonl"
        messages = (
            message for reader in iter_file_readers(path, source, selection) for message in reader
        )
        with output_path.open("wb") as file:
            file.writelines(encode_messages(messages))
        if output_path.stat().st_size:
            output_paths.append(output_path)
    return {path.name: path for path in (*output_paths, *partition_files)}
