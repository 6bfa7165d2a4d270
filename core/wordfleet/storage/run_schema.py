"""The keys of run.json and rounds.jsonl. `docs/training.md` describes them for users."""

from typing import Any, TypedDict

# As in typeshed: the value may be None, but callers that know the kind of run need not check.
MaybeNone = Any


class CorpusInfo(TypedDict, total=False):
    """`path` is None for the built-in corpus, and `fingerprint` is None in a private run."""

    path: str | None
    selection: dict[str, Any]
    split_by: str
    fingerprint: str | None
    sources: dict[str, float]  # In a pretraining run, each source's fraction of the tokens.


class RunMetadata(TypedDict, total=False):
    """The content of run.json. A fleet's run has `order`, and any other has `kind` and `corpus`."""

    run_id: str
    kind: str
    order: str
    trigger: str  # Why a fleet's run started.
    job_settings: dict[str, Any]  # The job's value of each setting that an automatic run changed.
    purged: bool  # The run may have learned deleted text, so its other files were deleted.
    corpus: CorpusInfo
    recipe: dict[str, Any]
    started_from: str | None
    # The `run_id` of the base model, if `started_from` is "built-in". In a run without it, that
    # name means a model that was trained on the built-in corpus.
    base_model: str | None
    versions: dict[str, str]
    devices: int
    authors: int
    alone: int  # The number of authors in a local baseline.
    prolific: bool
    # A private run has `privacy`, a `PrivacyPlan`, in place of these word counts.
    words: dict[str, int]
    words_by_device: dict[str, int]
    privacy: dict[str, Any]
    result: dict[str, Any] | MaybeNone


class RoundRecord(TypedDict, total=False):
    """One line of rounds.jsonl. A private run has None for each value that depends on the text."""

    round: int
    devices: int | MaybeNone
    trained_words: int
    loss: float
    seconds: float | MaybeNone
    elapsed: float | MaybeNone
    bytes_up: int | MaybeNone
    bytes_down: int | MaybeNone
    faults: dict[str, str]
    by_device: dict[str, dict[str, Any]]
    # Only in a round that was validated.
    split: str
    top1: float
    top3: float
    perplexity: float | MaybeNone
    coverage: float
    words: int
    # Only in a private run.
    epsilon: float
    clip: float
