"""The chain of runs that a model was initialized from."""

from collections.abc import Iterator
from pathlib import Path

from wordfleet.base_model import BUILT_IN
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RunMetadata


def iter_ancestors(init: str) -> Iterator[tuple[str, RunMetadata]]:
    """Yield the path and metadata of the run `init` and of each ancestor, newest first.

    A base model is omitted, since its text is public. The last metadata is empty if that run is
    missing, if its directory was reused (a cycle), or if it is `BUILT_IN`, which there means the
    model that version 0.1 trained on the built-in corpus.
    """
    run_path, visited = init if init != BUILT_IN else None, {BUILT_IN}
    while run_path:
        directory = RunDirectory(Path(run_path))
        if run_path in visited or not directory.metadata_file.is_file():
            yield run_path, {}
            return
        visited.add(run_path)
        yield run_path, (metadata := directory.read_metadata())
        run_path = None if "base_model" in metadata else metadata.get("started_from")
