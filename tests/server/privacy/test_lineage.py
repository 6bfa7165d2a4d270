"""The overlap check on a private run's lineage, with real corpus files."""

import json
import random
import shutil
import textwrap
from itertools import islice

import pytest

from wordfleet import readers
from wordfleet.data import partitioning
from wordfleet.errors import WordfleetError
from wordfleet.recipe import Recipe
from wordfleet_server.privacy.budget import PrivacyPlan
from wordfleet_server.privacy.lineage import trace_lineage

# Without the default warm start, so that the built-in corpus is read only where a test needs it.
RECIPE = Recipe.load().with_overrides(dp_epsilon=8, warm_start_words=0)
COMMON_PHRASES = ["Thank you very much.", "See you next week!", "Let me know if you need anything."]


def generate_messages(seed, count=60, word_count=15):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(300)]
    return [" ".join(rng.sample(words, word_count)) + "." for _ in range(count)]


def write_corpus(path, messages):
    rows = ({"author": f"user{index % 3}", "text": text} for index, text in enumerate(messages))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def describe_corpus(path, prolific=False):
    return partitioning.partition_corpus(path, [path.parent / "a", path.parent / "b"], prolific)


def build_plan(taken_as_public):
    noise = {"noise_multiplier": 5, "sampling": 1, "cohort": 3, "rounds": 4}
    plan = PrivacyPlan(epsilon=2, delta=1e-6, name="n", earlier={}, taken_as_public=[], **noise)
    return plan.model_dump() | {"taken_as_public": taken_as_public}


@pytest.fixture
def create_run(tmp_path):
    def create_run_directory(name, messages=None, parent=None, **metadata):
        (directory := tmp_path / name).mkdir()
        if messages:
            path = write_corpus(tmp_path / f"{name}.jsonl", messages)
            metadata["corpus"] = describe_corpus(path, metadata.get("prolific", False))
        metadata |= {"format": 1, "started_from": parent and str(parent)}
        (directory / "run.json").write_text(json.dumps(metadata))
        return directory

    return create_run_directory


@pytest.fixture
def check_init(tmp_path):
    def trace_init_lineage(init, messages):
        description = describe_corpus(write_corpus(tmp_path / "protected.jsonl", messages))
        return trace_lineage(RECIPE.with_overrides(init=str(init)), description)

    return trace_init_lineage


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda messages: messages, id="copy"),
        pytest.param(lambda messages: [*messages, "One more line."], id="added line"),
        pytest.param(lambda messages: messages[10:30], id="subset"),
        pytest.param(lambda messages: [*generate_messages(2), messages[7]], id="one message"),
        pytest.param(lambda messages: [m.upper().replace(" ", ", ") for m in messages], id="case"),
        pytest.param(lambda messages: textwrap.wrap(" ".join(messages), 20), id="wrapped"),
        pytest.param(lambda messages: [f"Ann wrote {m}" for m in messages[::-1]], id="prefixed"),
    ],
)
def test_overlapping_text_is_rejected(create_run, check_init, transform):
    messages = generate_messages(1)
    with pytest.raises(WordfleetError, match="learned this text"):
        check_init(create_run("public", messages), transform(messages))


@pytest.mark.parametrize("word_count", [3, 5])
def test_one_authors_short_messages_are_rejected(create_run, check_init, word_count):
    original, messages = (generate_messages(seed, word_count=word_count) for seed in (1, 2))
    # Sentences of 3 words have no hash, so only their order identifies them.
    messages[::3] = original[::3] if word_count == 3 else original[::-3]
    with pytest.raises(WordfleetError, match="learned this text"):
        check_init(create_run("public", original), messages)


@pytest.mark.parametrize("prolific", [False, True])
def test_common_phrases_are_not_overlap(create_run, check_init, prolific):
    first, second = (
        [*COMMON_PHRASES, *generate_messages(seed), "ha " * 40, *COMMON_PHRASES] for seed in (1, 2)
    )
    run = create_run("public", first, prolific=prolific, devices=2)
    assert check_init(run, second).assumed_public == ["public.jsonl"]


@pytest.mark.parametrize("is_private", [False, True])
def test_overlap_is_found_behind_another_run(create_run, check_init, is_private):
    metadata = {"privacy": build_plan(["public.jsonl"])} if is_private else {}
    parent = create_run("public", generate_messages(1))
    child = create_run("child", generate_messages(2), parent, **metadata)
    assert "public.jsonl" in check_init(child, generate_messages(3)).assumed_public
    with pytest.raises(WordfleetError, match="public learned this text"):
        check_init(child, generate_messages(1)[1:])


def test_changed_or_deleted_ancestor_corpus_is_rejected(tmp_path, create_run, check_init):
    run = create_run("public", generate_messages(1))
    path = write_corpus(tmp_path / "public.jsonl", generate_messages(3))
    with pytest.raises(WordfleetError, match=r"has changed.*Restore that corpus"):
        check_init(run, generate_messages(1)[1:])
    with pytest.raises(WordfleetError, match="learned this text"):
        trace_lineage(RECIPE.with_overrides(init=str(run)), describe_corpus(path))
    path.unlink()
    with pytest.raises(WordfleetError, match=r"cannot be read.*Restore that corpus"):
        check_init(run, generate_messages(2))
    assert trace_lineage(RECIPE.with_overrides(init=str(run)), None).assumed_public == [
        "public.jsonl"
    ]


def test_missing_ancestor_is_rejected_unless_it_was_private(create_run, check_init):
    parent, messages = create_run("public", generate_messages(1)), generate_messages(2)
    shutil.rmtree(parent)
    with pytest.raises(WordfleetError, match="deleted or replaced"):
        check_init(create_run("assumed", None, parent, privacy=build_plan(["x.txt"])), messages)
    with pytest.raises(WordfleetError, match="it is unknown what"):
        check_init(create_run("orphan", generate_messages(3), parent), messages)
    private = create_run("private", None, parent, privacy=build_plan([]))
    assert check_init(private, messages).costs.keys() == {"n"}


def test_fleet_ancestor_and_lineage_cycle_are_rejected(tmp_path, create_run, check_init):
    with pytest.raises(WordfleetError, match="learned a fleet's text"):
        check_init(create_run("fleet"), generate_messages(1))
    with pytest.raises(WordfleetError, match="was replaced"):
        check_init(create_run("cycle", generate_messages(2), tmp_path / "cycle"), COMMON_PHRASES)


def test_copy_of_built_in_corpus_is_rejected_only_if_an_ancestor_learned_it(tmp_path, create_run):
    paragraphs = [message.text for message in islice(readers.read_corpus(None), 40)]
    description = describe_corpus(write_corpus(tmp_path / "copy.jsonl", paragraphs))
    based_run = create_run("based", generate_messages(1), "built-in", base_model="1234")
    for init in ("", "built-in"):
        assert not trace_lineage(RECIPE.with_overrides(init=init), description).assumed_public
    lineage = trace_lineage(RECIPE.with_overrides(init=str(based_run)), description)
    assert lineage.assumed_public == ["based.jsonl"]

    # In version 0.1, "built-in" was a model of the built-in corpus.
    recipe = RECIPE.with_overrides(init=str(create_run("old", generate_messages(1), "built-in")))
    for corpus in (description, description | {"path": None}):
        with pytest.raises(WordfleetError, match="learned the built-in corpus"):
            trace_lineage(recipe, corpus)


def test_quotation_from_built_in_corpus_is_accepted(create_run, check_init):
    text = " ".join(message.text for message in islice(readers.read_corpus(None), 5))
    messages = [*generate_messages(1), " ".join(text.split()[:40])]
    old_run = create_run("old", generate_messages(2), "built-in")
    assert check_init(old_run, messages).assumed_public == ["old.jsonl"]
