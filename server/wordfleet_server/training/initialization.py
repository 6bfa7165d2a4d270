"""The start of a run: from word counts to the stored model of round 0."""

from wordfleet import recipe_checks
from wordfleet.base_model import BUILT_IN
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.callbacks import Callback
from wordfleet_server.models import warm_start
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.privacy.budget import PrivacyPlan
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.lineage import trace_lineage
from wordfleet_server.training.checkpoint import RunWriter
from wordfleet_server.training.initial_model import build_initial_model, select_public_spellings
from wordfleet_server.vocabulary import counting


def initialize_run(
    writer: RunWriter,
    recipe: Recipe,
    word_counts: counting.WordCounts,
    graph_cache: GraphCache,
    metadata: RunMetadata,
    callback: Callback,
) -> None:
    training_words = word_counts.words_by_split["train"]
    if recipe.shared_vocabulary:
        counting.validate_text_size(word_counts.words_by_split)
        counting.validate_coverage(word_counts.counts, training_words, recipe)
        pretrained = warm_start.select_pretrained_model(recipe, 0)
        words = select_public_spellings(recipe, pretrained)
    else:
        words = counting.select_vocabulary(word_counts, recipe)
        if pretrained := warm_start.select_pretrained_model(recipe, training_words):
            words = pretrained.extend_vocabulary(words, word_counts.public_words, recipe)
    text_sizes: RunMetadata = {
        "words": word_counts.words_by_split,
        "words_by_device": word_counts.words_by_device,
    }
    save_initial_model(
        writer, recipe, words, pretrained, graph_cache, metadata | text_sizes, callback
    )


def initialize_private_run(
    writer: RunWriter,
    recipe: Recipe,
    device_count: int,
    ledger: PrivacyLedger,
    graph_cache: GraphCache,
    metadata: RunMetadata,
    callback: Callback,
) -> None:
    """Use no word counts: the vocabulary and the choice of a warm start are public.

    Only a simulation samples its cohort, in secret. A fleet's is all `device_count` devices.
    """
    recipe_checks.validate_privacy_settings(recipe, device_count)
    corpus_info, recorded_costs = metadata.get("corpus"), ledger.read_costs()
    lineage = trace_lineage(recipe, corpus_info and corpus_info | {"fingerprint": ledger.path.stem})
    counted_costs = lineage.costs | (recorded_costs if ledger.is_enforced else {})
    previous_costs = {
        name: cost
        for name in counted_costs
        if (cost := recorded_costs.get(name, counted_costs[name])).releases
    }
    cohort_size = (
        recipe.get_cohort_size(device_count) if metadata.get("kind") == "simulate" else device_count
    )
    plan = PrivacyPlan.from_recipe(
        recipe, device_count, cohort_size, previous_costs, lineage.assumed_public
    )

    pretrained = warm_start.select_pretrained_model(recipe, 0)
    words = select_public_spellings(recipe, pretrained)
    ledger.register_run(plan.name, plan.noise_multiplier, plan.sampling)
    save_initial_model(
        writer,
        recipe,
        words,
        pretrained,
        graph_cache,
        metadata | {"privacy": plan.model_dump()},
        callback,
    )


def save_initial_model(
    writer: RunWriter,
    recipe: Recipe,
    words: list[str],
    pretrained: warm_start.PretrainedModel | None,
    graph_cache: GraphCache,
    metadata: RunMetadata,
    callback: Callback,
) -> None:
    callback.on_status("Compiling the model")
    model = build_initial_model(recipe, words, pretrained, graph_cache)
    origin_fields: RunMetadata = {
        "recipe": recipe.model_dump(),
        "started_from": pretrained.name if pretrained else None,
    }
    if pretrained and pretrained.name == BUILT_IN:
        origin_fields["base_model"] = pretrained.model.run_id
    writer.initialize_run(metadata | origin_fields, model)
