"""Executes a training command: resolves its corpus and recipe, trains, and prints the summary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from typer import Exit

from wordfleet import readers
from wordfleet.cli.options import build_corpus_selection
from wordfleet.cli.output import print_result, print_status
from wordfleet.errors import WordfleetError
from wordfleet.readers import directories
from wordfleet.recipe import ARCHITECTURE_SETTINGS, Recipe, load_base_recipe, normalize_setting_name
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.cli import unused_settings
from wordfleet_server.cli.progress import ProgressCallback
from wordfleet_server.models import warm_start
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.run_options import FEDERATED_KINDS, TrainingOptions, get_command_arguments
from wordfleet_server.simulation.experiment import Experiment
from wordfleet_server.training.checkpoint import RunWriter

# The vocabulary, the initial model and the compiled graphs depend on these.
_IMMUTABLE_SETTINGS = (
    *("language", "word_list", "vocabulary", "shared_vocabulary", "ranking"),
    *ARCHITECTURE_SETTINGS,
    *("init", "warm_start_words", "frequency_bias", "seed"),
    *("batch_size", "window", "sequences", "sampled_words"),
)


@dataclass(frozen=True)
class TrainingCommand:
    kind: str
    output_directory: Path
    options: TrainingOptions

    def run_command(self, run_experiment: Callable[[Experiment], None], as_json: bool) -> None:
        if self.options.resume and not RunDirectory(self.output_directory).metadata_file.is_file():
            raise WordfleetError(
                f"There is no run in {self.output_directory} to resume. Check "
                "--out, or omit --resume."
            )
        was_interrupted = False
        with RunWriter(self.output_directory, self.options.resume) as writer:
            corpus, selection = self._resolve_corpus(writer)
            recipe = self._resolve_recipe(writer)
            # `describe_unsupported_files` also rejects an invalid path.
            if corpus and (skipped_files := directories.describe_unsupported_files(corpus)):
                print_status(
                    f"Skipped: {skipped_files}. Save any that hold your text as plain text."
                )
            if not writer.is_resuming:
                warm_start.load_init_model(recipe)  # Reject an invalid --init before any work.
            overridden_names = [
                normalize_setting_name(override.partition("=")[0])
                for override in self.options.overrides or ()
            ]
            for note in unused_settings.describe_unused_settings(
                recipe, self.kind, overridden_names
            ):
                print_status(note)
            try:
                with ProgressCallback() as progress:
                    run_experiment(
                        Experiment(self.kind, corpus, selection, writer, recipe, progress)
                    )
            except KeyboardInterrupt:
                if not writer.directory.metadata_file.exists():
                    raise
                was_interrupted = True
            writer.flush()

            from wordfleet_server.report.summary import format_summary, summarize_run

            summary = summarize_run(writer.directory)
        print_result(summary, format_summary(summary), as_json)
        if (summary.get("perplexity") or 0) > 2 * recipe.vocabulary:
            print_status(
                "That is worse than guessing: training diverged. Lower the recipe's rates."
            )
        if was_interrupted:
            usability_note = "" if self.kind == "local" else "The run is usable as it is. "
            print_status(f"{usability_note}To continue, run the same command with --resume.")
            raise Exit(130)

    def _resolve_recipe(self, writer: RunWriter) -> Recipe:
        """Build the recipe. A resumed run uses its stored recipe, overridden by the options."""
        options = self.options
        stored_recipe = (
            Recipe.load().with_overrides(**writer.directory.read_metadata()["recipe"])
            if writer.is_resuming
            else None
        )
        base_recipe = (
            stored_recipe
            if stored_recipe and not options.recipe
            else load_base_recipe(self.kind, options.recipe)
        )
        if stored_recipe:  # These determined the initial model, so --recipe doesn't reset them.
            base_recipe = base_recipe.with_overrides(
                warm_start_words=stored_recipe.warm_start_words,
                seed=base_recipe.seed or stored_recipe.seed,
                init=base_recipe.init or stored_recipe.init,
            )
        recipe = base_recipe.with_overrides(
            options.overrides or (), rounds=options.rounds, seed=options.seed, init=options.init
        ).resolve_paths()
        immutable_settings = (
            _IMMUTABLE_SETTINGS + PrivacyPolicy.from_recipe(recipe).immutable_settings
        )
        for key in Recipe.model_fields if self.kind in ("local", "ngram") else immutable_settings:
            if stored_recipe and getattr(stored_recipe, key) != getattr(recipe, key):
                raise WordfleetError(
                    f"{key} cannot change on resume: {self.output_directory} has "
                    f"{getattr(stored_recipe, key)!r}. "
                    "Omit it, or start a new run with another --out."
                )
        self._validate_recipe_for_kind(recipe)
        return recipe

    def _validate_recipe_for_kind(self, recipe: Recipe) -> None:
        if recipe.init and self.kind == "ngram":
            raise WordfleetError("An n-gram has no initial model. Omit --init.")
        policy = PrivacyPolicy.from_recipe(recipe)
        if policy.uses_differential_privacy and self.kind not in FEDERATED_KINDS:
            raise WordfleetError(
                "A baseline has no devices for dp_epsilon to protect. Use `wordfleet simulate`."
            )
        if policy.uses_secure_aggregation and self.kind != "emulate":
            raise WordfleetError(
                "One process reads all the text here, so secure_aggregation would hide nothing. "
                "Set it to false, or use `wordfleet emulate`."
            )

    def _resolve_corpus(self, writer: RunWriter) -> tuple[Path | None, readers.Selection]:
        options = self.options
        selection = build_corpus_selection(
            options.owner, options.author_column, options.text_column
        )
        if not writer.is_resuming:
            return options.corpus, selection
        if "corpus" not in (metadata := writer.directory.read_metadata()):
            raise WordfleetError(
                f"{self.output_directory} was trained by a fleet. Only that fleet can resume it."
            )
        if metadata["kind"] != self.kind:
            command = " ".join(get_command_arguments(metadata["kind"]))
            raise WordfleetError(
                f"{self.output_directory} is another kind of run. Use `wordfleet {command}`."
            )
        if selection == readers.EVERYONE:
            selection = readers.Selection(**metadata["corpus"]["selection"])
        path = metadata["corpus"]["path"]
        return options.corpus or (Path(path) if path else None), selection
