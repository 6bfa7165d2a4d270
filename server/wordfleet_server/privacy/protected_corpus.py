"""Comparison of a private run's corpus with the corpora that its ancestors were trained on."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from wordfleet import readers
from wordfleet.data import partitioning
from wordfleet.data.splits import SplitCorpus
from wordfleet.errors import ConfigurationError, WordfleetError
from wordfleet.processes import create_temporary_directory
from wordfleet.readers.message import Message
from wordfleet.storage.run_schema import CorpusInfo, RunMetadata
from wordfleet_server.privacy import overlap
from wordfleet_server.privacy.overlap import HashedText

INIT_ADVICE = "Set --init to a private run or to a run on other, public text, or omit it."


class ProtectedCorpus:
    """The corpus that dp_epsilon is to cover. `description` is from `describe_corpus`."""

    def __init__(self, description: CorpusInfo) -> None:
        self._description = description

    def check_built_in_model(self, missing_run: str | None) -> None:
        """Raise on overlap with the built-in corpus, which `missing_run` may have learned."""
        if not self._overlaps_built_in_corpus:
            return
        if missing_run:
            raise ConfigurationError(
                f"This corpus overlaps the built-in one, and the missing ancestor {missing_run} "
                f"may have learned that without differential privacy. Restore it. {INIT_ADVICE}"
            )
        raise ConfigurationError(
            "An ancestor of --init learned the built-in corpus, which overlaps this text, without "
            f"differential privacy, so dp_epsilon cannot cover it. {INIT_ADVICE}"
        )

    def check_ancestor(self, run_path: str, metadata: RunMetadata) -> None:
        """Raise unless this non-private run's corpus is unchanged and has no overlap."""
        ancestor = metadata["corpus"]
        if any(ancestor[key] == self._description[key] for key in ("path", "fingerprint")):
            is_overlapping = True
        elif ancestor["path"]:
            text = _read_unchanged_corpus(run_path, metadata)
            is_overlapping = overlap.has_overlap(self._text, text, overlap.DEFAULT_LENGTHS)
        else:
            is_overlapping = self._overlaps_built_in_corpus
        if is_overlapping:
            raise ConfigurationError(
                f"{run_path} learned this text, or part of it, without differential privacy, so "
                f"dp_epsilon cannot cover it. {INIT_ADVICE}"
            )

    @cached_property
    def _text(self) -> HashedText:
        return HashedText.from_messages(_read_messages(self._description))

    @cached_property
    def _overlaps_built_in_corpus(self) -> bool:
        return not self._description["path"] or overlap.has_overlap(
            self._text,
            HashedText.from_messages(readers.read_corpus(None)),
            overlap.PUBLISHED_LENGTHS,
        )


def _read_unchanged_corpus(run_path: str, metadata: RunMetadata) -> HashedText:
    description = metadata["corpus"]
    try:
        if _compute_fingerprint(metadata) == description["fingerprint"]:
            return HashedText.from_messages(_read_messages(description))
        problem = "has changed since that run"
    except (WordfleetError, OSError) as error:
        problem = f"cannot be read ({str(error).rstrip('.')})"
    raise ConfigurationError(
        f"Cannot check {run_path} for overlap with this corpus, as dp_epsilon requires: its corpus "
        f"{description['path']} {problem}. Restore that corpus, retrain that run, or omit --init."
    )


def _compute_fingerprint(metadata: RunMetadata) -> str:
    """The fingerprint that the run of `metadata` would record for its corpus now."""
    description = metadata["corpus"]
    if not metadata.get("prolific"):
        with SplitCorpus(_read_messages(description), allow_author_split=True) as corpus:
            return corpus.fingerprint
    path, selection = _parse_source(description)
    with create_temporary_directory() as root:
        directories = [Path(root, str(index)) for index in range(metadata["devices"])]
        return str(partitioning.partition_corpus(path, directories, True, selection)["fingerprint"])


def _read_messages(description: CorpusInfo) -> Iterator[Message]:
    return readers.read_corpus(*_parse_source(description))


def _parse_source(description: CorpusInfo) -> tuple[Path | None, readers.Selection]:
    path = Path(description["path"]) if description["path"] else None
    return path, readers.Selection(**description.get("selection", {"everyone": True}))
