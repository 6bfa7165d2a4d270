"""The privacy costs and assumptions that a private run inherits from its initial model."""

from dataclasses import dataclass, field
from pathlib import Path

from wordfleet.base_model import BUILT_IN
from wordfleet.errors import ConfigurationError
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import CorpusInfo, RunMetadata
from wordfleet_server.models.ancestry import iter_ancestors
from wordfleet_server.privacy.accountant import PrivacyCost
from wordfleet_server.privacy.budget import PrivacyPlan
from wordfleet_server.privacy.protected_corpus import INIT_ADVICE, ProtectedCorpus


@dataclass
class Lineage:
    costs: dict[str, PrivacyCost] = field(default_factory=dict)
    assumed_public: list[str] = field(default_factory=list)


def trace_lineage(recipe: Recipe, corpus_info: CorpusInfo | None) -> Lineage:
    """Reject an initial model that may have learned the text without differential privacy.

    `corpus_info` describes the text. It is None for a fleet, whose text cannot be compared.
    """
    lineage = Lineage()
    protected_corpus = ProtectedCorpus(corpus_info) if corpus_info else None
    for run_path, metadata in _list_ancestors(recipe.init):
        if not metadata:  # The built-in corpus's model, or a missing run that may be its child.
            if protected_corpus:
                protected_corpus.check_built_in_model(None if run_path == BUILT_IN else run_path)
        elif metadata.get("privacy"):
            plan = PrivacyPlan(**metadata["privacy"])
            if protected_corpus and plan.taken_as_public != lineage.assumed_public:
                raise ConfigurationError(
                    f"Cannot compare this corpus with those that {run_path} assumed public: "
                    f"an ancestor of that run, from {metadata['started_from']} back, was deleted "
                    f"or replaced. Restore it. {INIT_ADVICE}"
                )
            lineage = Lineage(
                plan.earlier | {plan.name: plan.total_cost}, list(plan.taken_as_public)
            )
        elif not (ancestor_corpus := metadata.get("corpus")):
            raise ConfigurationError(
                f"{run_path} learned a fleet's text without differential privacy, so "
                f"dp_epsilon cannot cover it. {INIT_ADVICE}"
            )
        else:
            if protected_corpus:
                protected_corpus.check_ancestor(run_path, metadata)
            if ancestor_corpus["path"]:
                lineage.assumed_public.append(Path(ancestor_corpus["path"]).name)
    return lineage


def _list_ancestors(init: str) -> list[tuple[str, RunMetadata]]:
    """Return the ancestors, oldest first. Only an ancestor of a private run may be missing."""
    ancestors = [*iter_ancestors(init)][::-1]
    if not any("privacy" in metadata for _, metadata in ancestors):
        for run_path, metadata in ancestors:
            if not metadata and run_path != BUILT_IN:
                raise ConfigurationError(
                    f"The run.json of {run_path} is missing or was replaced, so it is unknown "
                    f"what that model was trained on. {INIT_ADVICE}"
                )
    return ancestors
