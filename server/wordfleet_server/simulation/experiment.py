"""One run on a corpus that this machine holds."""

from dataclasses import dataclass
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.readers import Selection
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import CorpusInfo, RunMetadata
from wordfleet_server.callbacks import Callback
from wordfleet_server.models import warm_start
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.registry import create_model_spec
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.checkpoint import RunWriter


@dataclass(frozen=True)
class Experiment:
    kind: str
    corpus: Path | None
    selection: Selection
    writer: RunWriter
    recipe: Recipe
    callback: Callback

    def open_graph_cache(self) -> GraphCache:
        """Open this first, so that TensorFlow compiles while the text is read."""
        token_count = self.recipe.shared_vocabulary or self.recipe.vocabulary
        expected_spec = create_model_spec(self.recipe, token_count)
        return GraphCache(None if self.writer.is_resuming else expected_spec)

    def build_metadata(self, corpus_info: CorpusInfo) -> RunMetadata:
        """Build the run's metadata. Raises if a resumed run's corpus has changed."""
        run_directory = self.writer.directory
        if not self.writer.is_resuming:
            warm_start.validate_no_leakage(self.recipe, corpus_info)
        if PrivacyPolicy.from_recipe(self.recipe).uses_differential_privacy:
            # The privacy budget doesn't cover a hash of the text, so it isn't stored. The ledger,
            # which is keyed by that hash, identifies the run instead.
            corpus_info = corpus_info | {"fingerprint": None}
        if (
            self.writer.is_resuming
            and corpus_info["fingerprint"] != run_directory.read_metadata()["corpus"]["fingerprint"]
        ):
            raise WordfleetError(
                f"The corpus differs from that of {run_directory.path}. "
                "Give the same corpus, or start a new run with another --out."
            )
        return {"kind": self.kind, "corpus": corpus_info}
