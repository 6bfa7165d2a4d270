import numpy as np
import pytest

from tests.support import TINY_ARGUMENTS, run_wordfleet, write_corpus
from wordfleet import Predictor, WordfleetError
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.pretraining.mixture import MixtureStream
from wordfleet_server.pretraining.sources import parse_weight_factors


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    write_corpus(directory / "chat.jsonl")
    write_corpus(directory / "mail" / "2020.jsonl", seed=1)
    return directory


def test_pretrain_mixes_sources_and_its_run_is_a_base_for_a_fleet(source_directory, tmp_path):
    base_run, fleet_run = tmp_path / "base", tmp_path / "fleet"
    arguments = ["pretrain", source_directory, "--out", base_run, "--weight=ch*=3", *TINY_ARGUMENTS]
    run_wordfleet(*arguments, "--set=server_rate=0.05", "--set=vocabulary=56")
    assert run_wordfleet(*arguments[:5], "--resume", "--rounds=35", "--json").json["top1"] > 0.3
    fractions = RunDirectory(base_run).read_metadata()["corpus"]["sources"]
    assert fractions == pytest.approx({"chat.jsonl": 0.75, "mail": 0.25}, abs=0.01)
    assert Predictor.load(base_run).suggest("The farmer ran to ")[0] == "the"

    arguments = ["--out", fleet_run, "--recipe=fleet", "--init", base_run, *TINY_ARGUMENTS]
    run_wordfleet("simulate", source_directory / "chat.jsonl", *arguments, "--rounds=2")
    rows = [Model.load(run).get_tensors()["word_vectors"] for run in (base_run, fleet_run)]
    assert np.array_equal(*rows)


def test_a_weight_that_matches_no_source_lists_the_sources(source_directory, tmp_path):
    arguments = ["pretrain", source_directory, "--out", tmp_path / "run", "--weight=blog*=2"]
    stderr = run_wordfleet(*arguments, *TINY_ARGUMENTS, expected_status=1).stderr
    assert "chat.jsonl, mail" in stderr


@pytest.mark.parametrize("assignment", ["chat", "chat=", "chat=-1", "chat=1,5", "=2", "chat=nan"])
def test_a_malformed_weight_is_refused(assignment):
    with pytest.raises(WordfleetError, match="PATTERN=FACTOR"):
        parse_weight_factors([assignment])


def test_the_mixture_follows_the_weights_and_rewrites_some_messages_informally():
    vocabulary = Vocabulary(["don't", "dont", "go", "stay"])
    sources = [
        vocabulary.encode_tokens([START, *tokenize(text)] * count)
        for text, count in (("Don't go.", 10), ("Don't stay.", 500))
    ]
    tokens = MixtureStream(sources, [3, 1], vocabulary, seed=0).read_tokens(0, 40_000)
    counts = dict(
        zip(
            ("go", "stay", "dont", "."),
            np.bincount(tokens)[vocabulary.encode_tokens(["go", "stay", "dont", "."])],
            strict=True,
        )
    )
    message_count = counts["go"] + counts["stay"]
    assert len(tokens) == 40_000
    assert counts["go"] / message_count == pytest.approx(0.75, abs=0.02)
    assert counts["dont"] / message_count == pytest.approx(0.1, abs=0.02)
    assert counts["."] / message_count == pytest.approx(0.8, abs=0.02)
