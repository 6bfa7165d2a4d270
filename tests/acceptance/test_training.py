"""Training on real text with default settings."""

import subprocess
import time

import pytest

from benchmarks.results import plan, two_authors
from tests.support import ROOT, require_real_corpus, run_wordfleet
from tests.support.acceptance_runs import train_full_run
from wordfleet.storage.run_directory import RunDirectory

pytestmark = pytest.mark.acceptance


def test_the_demo_suggests_states(tmp_path):
    start_time = time.monotonic()
    completed_process = subprocess.run(
        ["make", "-s", "demo", f"OUT={tmp_path / 'demo'}"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    print(f"{completed_process.stdout}make demo took {time.monotonic() - start_time:.0f} s")
    assert completed_process.stdout.splitlines()[-3] == "States"


@pytest.fixture(params=plan.CORPORA)
def get_top1(request):
    def train_and_get_top1(run_name):
        score = RunDirectory(train_full_run(request.param, run_name)).read_metadata()["result"][
            "top1"
        ]
        print(f"\n{request.param}/{run_name}: {score:.2%}")
        return score

    return train_and_get_top1


@pytest.mark.parametrize("run_name", ["fleet", "simulated"])
def test_the_defaults_beat_the_5_gram(get_top1, run_name):
    assert get_top1(run_name) > get_top1("ngram")


MISSED_GOAL = pytest.mark.xfail(
    reason="a missed goal: docs/results.md has the result and the causes"
)


@pytest.mark.parametrize("run_name", ["fleet", pytest.param("simulated", marks=MISSED_GOAL)])
def test_the_defaults_reach_99_percent_of_central(get_top1, run_name):
    assert get_top1(run_name) >= 0.99 * get_top1("central")


def test_warm_start_raises_top1_of_two_devices_with_little_text(tmp_path, two_author_corpus):
    options = ["emulate", two_author_corpus, "--devices", 2, "--json", "--out"]
    cold_start_result = run_wordfleet(
        *options, tmp_path / "cold", "--set", "warm_start_words=0"
    ).json
    assert (
        run_wordfleet(*options, tmp_path / "warm").json["top1"] > 1.05 * cold_start_result["top1"]
    )


@pytest.fixture(params=plan.CORPORA)
def two_author_corpus(request, tmp_path):
    return two_authors.write_two_author_corpus(
        require_real_corpus(request.param), tmp_path / "two.jsonl", 15_000
    )


def test_two_devices_with_little_text_stop_before_they_overfit(tmp_path, two_author_corpus):
    def run_emulation(run_name, *options):
        options = ["--devices", 2, "--out", tmp_path / run_name, "--json", *options]
        result = run_wordfleet("emulate", two_author_corpus, *options).json
        return result, [
            record
            for record in RunDirectory(tmp_path / run_name).read_records()
            if "top1" in record
        ]

    result, validated_records = run_emulation("default")
    _, longer_run_records = run_emulation(
        "longer", "--set", "patience=0", "--set", "decay_share=0", "--rounds", 100
    )
    best_perplexity = min(record["perplexity"] for record in validated_records)
    final_perplexity = longer_run_records[-1]["perplexity"]
    print(f"\n{result}\nperplexity {best_perplexity:.0f}; final {final_perplexity:.0f}")
    assert result["stopped"] == "no longer improving"
    assert best_perplexity <= 1.01 * min(record["perplexity"] for record in longer_run_records)
    assert best_perplexity < 0.9 * final_perplexity


def test_compression_reduces_top1_by_at_most_0_2_points(tmp_path):
    def run_emulation(seed, *options):
        run_directory = tmp_path / f"{seed}-{len(options)}"
        options = ["--out", run_directory, "--rounds", 100, "--seed", seed, "--json", *options]
        top1 = run_wordfleet("emulate", require_real_corpus("onstartups"), *options).json["top1"]
        return top1, sum(
            record["bytes_up"] + record["bytes_down"]
            for record in RunDirectory(run_directory).read_records()[1:]
        )

    uncompressed_options = ["--set", "rounding_up=0", "--set", "rounding_down=0"]
    pairs = [(run_emulation(seed), run_emulation(seed, *uncompressed_options)) for seed in range(3)]
    print(f"\n(top-1, bytes) with compression and without: {pairs}")
    assert sum(uncompressed[0] - compressed[0] for compressed, uncompressed in pairs) / 3 <= 0.002
