"""`simulate`, the baselines and the papers' recipes, as a user runs them."""

import os
import signal
import subprocess

import numpy as np
import psutil
import pytest

from tests.support import COMMAND, TINY_ARGUMENTS, run_wordfleet, wait_until, write_corpus
from wordfleet import Predictor, readers
from wordfleet.data.vocabulary import START_ID, Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.recipe import Recipe, load_base_recipe
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION, RunDirectory
from wordfleet_server.simulation.dataset import FederatedDataset


@pytest.fixture(scope="module")
def simulated_run(tmp_path_factory, corpus):
    run_path = tmp_path_factory.mktemp("simulated") / "run"
    return run_path, run_wordfleet(
        "simulate", corpus, "--out", run_path, "--json", *TINY_ARGUMENTS
    ).json


def test_simulation_learns_and_uses_the_same_test_split_as_emulation(simulated_run, trained_run):
    run_path, result = simulated_run
    assert Predictor.load(run_path).suggest("The sailor ran to the ", 1) == ["harbor"]
    assert result["words"] == trained_run[1]["words"]
    assert run_wordfleet("evaluate", run_path, "--json").json["top1"] == pytest.approx(
        result["top1"]
    )
    first_record = RunDirectory(run_path).read_records()[0]
    assert (
        first_record["bytes_down"] == first_record["devices"] * Model.load(run_path).weights.nbytes
    )
    assert 0 < first_record["bytes_up"] < first_record["bytes_down"]


def test_update_clip_changes_the_aggregated_update(simulated_run, corpus, tmp_path):
    run_wordfleet("simulate", corpus, "--out", tmp_path, *TINY_ARGUMENTS, "--set=update_clip=0.1")
    clipped_records, default_records = (
        RunDirectory(run_path).read_records() for run_path in (tmp_path, simulated_run[0])
    )
    assert clipped_records[0]["loss"] == default_records[0]["loss"]
    assert clipped_records[1]["loss"] != default_records[1]["loss"]


def test_weights_are_independent_of_core_count_worker_loss_and_resuming(
    simulated_run, corpus, tmp_path
):
    arguments = ["simulate", corpus, "--out", tmp_path, *TINY_ARGUMENTS]
    with subprocess.Popen([*COMMAND, *map(str, arguments)]) as driver:
        wait_until(RunDirectory(tmp_path).read_records)
        psutil.Process(driver.pid).children()[0].kill()
        wait_until(
            lambda: len(RunDirectory(tmp_path).read_records()) > 4 or driver.poll() is not None
        )
        driver.send_signal(signal.SIGINT)
    one_core = {min(os.sched_getaffinity(0))}
    run_wordfleet(*arguments, "--resume", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert np.array_equal(Model.load(tmp_path).weights, Model.load(simulated_run[0]).weights)


def test_baselines_share_the_test_split_and_central_beats_local(simulated_run, corpus, tmp_path):
    results = {
        kind: run_wordfleet(
            "baseline",
            kind,
            corpus,
            "--out",
            tmp_path / kind,
            "--json",
            *TINY_ARGUMENTS,
            *extra_arguments,
        ).json
        for kind, extra_arguments in {"central": [], "local": ["--authors", 2], "ngram": []}.items()
    }
    assert {result["words"] for result in results.values()} == {simulated_run[1]["words"]}
    assert results["central"]["perplexity"] < results["local"]["perplexity"]
    author_top1_scores = [scores["top1"] for scores in results["local"]["by_device"].values()]
    assert results["local"]["top1"] == pytest.approx(np.mean(author_top1_scores))
    for kind, result in results.items():
        evaluation = run_wordfleet("evaluate", tmp_path / kind, "--json").json
        assert evaluation["top1"] == pytest.approx(result["top1"])
    failed_process = run_wordfleet(
        "simulate", "--out", tmp_path / "ngram", "--resume", expected_status=1
    )
    assert "wordfleet baseline ngram" in failed_process.stderr


def test_thesis_recipe_trains_on_the_two_most_prolific_authors(tmp_path):
    corpus = write_corpus(tmp_path / "chat.jsonl", author_count=3, messages_per_author=100)
    options = ["--recipe", "tomar2021", "--prolific", "--devices", 2, "--rounds", 3]
    options += ["--set", "local_epochs=5", "--out", tmp_path / "run", "--json"]
    result = run_wordfleet("emulate", corpus, *options).json
    assert (result["best_round"], set(result["by_device"])) == (3, {"pi1", "pi2"})
    first_record, *_, last_record = RunDirectory(tmp_path / "run").read_records()
    for telemetry in first_record["by_device"].values():
        assert len(telemetry["epoch_losses"]) == len(telemetry["epoch_validation_losses"]) == 5
        assert telemetry["epoch_losses"] == sorted(telemetry["epoch_losses"], reverse=True)
    validation_losses = [
        record["by_device"]["pi1"]["epoch_validation_losses"]
        for record in (first_record, last_record)
    ]
    assert validation_losses[1][-1] < 0.8 * validation_losses[0][0]


def test_only_fedprox_keeps_the_partial_work_of_stragglers(corpus, tmp_path):
    def run_first_round(strategy):
        settings = ["cohort=0.5", "stragglers=0.5", f"strategy={strategy}", "rounds=1"]
        options = [*TINY_ARGUMENTS, *(f"--set={setting}" for setting in settings)]
        run_wordfleet("simulate", corpus, "--out", tmp_path / strategy, *options)
        return RunDirectory(tmp_path / strategy).read_records()[0]

    fedavg_record, fedprox_record = run_first_round("fedavg"), run_first_round("fedprox")
    assert fedavg_record["devices"] < fedprox_record["devices"] == 12
    words_per_device = fedavg_record["trained_words"] / fedavg_record["devices"]
    assert fedavg_record["trained_words"] < fedprox_record["trained_words"] < 12 * words_per_device


def test_dataset_reads_per_author_and_truncates_to_author_tokens(tmp_path):
    names = [a + b for a in "bcdfg" for b in "aeiou"]
    lines = [
        f'{{"user": "{name}", "text": "{name} {name} {index}"}}'
        for index in range(9)
        for name in names
    ]
    (corpus := tmp_path / "chat.jsonl").write_text("\n".join(lines))
    with FederatedDataset(corpus, readers.EVERYONE, author_tokens=30) as dataset:
        dataset.set_vocabulary(vocabulary := Vocabulary(names))
        token_arrays = [
            dataset.read_author_tokens(author_index, 1000, [])
            for author_index in range(len(dataset.author_token_counts))
        ]
        assert {len(tokens) for tokens in token_arrays} == {30} == set(dataset.author_token_counts)
        assert {
            len(set(tokens[tokens >= vocabulary.get_token_id("ba")])) for tokens in token_arrays
        } == {1}
        assert np.array_equal(dataset.read_training_tokens(), np.concatenate(token_arrays))
        sampled_tokens = dataset.read_author_tokens(0, 10, [1])
        assert sampled_tokens[0] == START_ID
        assert 10 <= len(sampled_tokens) < 14
        word_counts = dataset.compute_word_counts(
            Recipe.load().with_overrides(word_list="corpus", ranking="authors")
        )
        assert (
            word_counts.author_counts.sum()
            == len(token_arrays)
            == np.count_nonzero(word_counts.counts == 18)
        )


def test_corpus_word_list_is_independent_of_held_out_text(tmp_path):
    words = [a + b for a in "gfdcb" for b in "uoiea"]
    (corpus := tmp_path / "diary.txt").write_text("\n\n".join(words))
    with FederatedDataset(corpus, readers.EVERYONE) as dataset:
        assert dataset.compute_word_counts(
            Recipe.load().with_overrides(word_list="corpus")
        ).public_words == sorted(words[:20])


def test_round_with_only_stragglers_is_retried_in_full(corpus, tmp_path):
    settings = ["--set=stragglers=0.999", "--set=cohort=2", "--rounds=2", "--json"]
    assert (
        run_wordfleet("simulate", corpus, "--out", tmp_path, *TINY_ARGUMENTS, *settings).json[
            "rounds"
        ]
        == 2
    )


def test_run_resumes_from_another_directory_but_not_with_another_seed(
    simulated_run, corpus, tmp_path
):
    initial_run, output_directory = simulated_run[0], tmp_path / "run"
    options = [
        "--init",
        initial_run.name,
        "--out",
        output_directory,
        *TINY_ARGUMENTS,
        "--rounds=1",
        "--seed=3",
    ]
    run_wordfleet("simulate", corpus, *options, cwd=initial_run.parent)
    resume_arguments = ["simulate", "--out", output_directory, "--resume", "--rounds=2", "--json"]
    assert run_wordfleet(*resume_arguments, "--init", ".", cwd=initial_run).json["rounds"] == 2
    assert (
        "seed cannot change"
        in run_wordfleet(*resume_arguments, "--seed=4", expected_status=1).json["error"]
    )


def test_local_baseline_skips_authors_without_words_and_resumes_after_finished_ones(tmp_path):
    corpus, output_directory = write_corpus(tmp_path / "chat.jsonl", 3, 60), tmp_path / "run"
    with corpus.open("a") as file:
        file.writelines(f'{{"user": "bot", "text": "{n} zzxqj {n}"}}\n' for n in range(20))
    arguments = [
        "baseline",
        "local",
        corpus,
        "--out",
        output_directory,
        *TINY_ARGUMENTS,
        "--rounds=12",
        "--authors=4",
    ]
    with subprocess.Popen([*COMMAND, *map(str, arguments)]) as driver:
        wait_until((output_directory / ".authors" / "author 2").exists)
        driver.send_signal(signal.SIGINT)
    assert driver.returncode == 130
    finished_run = RunDirectory(output_directory / ".authors" / "author 1")
    write_json(
        finished_run.metadata_file,
        FORMAT_VERSION,
        {"result": finished_run.read_metadata()["result"] | {"top3": 0.123}},
    )
    result = run_wordfleet(
        "baseline", "local", "--out", output_directory, "--resume", "--json"
    ).json
    assert (len(result["by_device"]), result["by_device"]["author 1"]["top3"]) == (3, 0.123)
    assert not (output_directory / ".authors").exists()


def test_divergence_is_reported(corpus, tmp_path):
    settings = ["--set=strategy=fedavg", "--set=step_size=1e9", "--rounds=1"]
    assert (
        "diverged"
        in run_wordfleet("simulate", corpus, "--out", tmp_path, *TINY_ARGUMENTS, *settings).stderr
    )


def test_local_baseline_always_uses_frequency_bias_and_a_low_server_rate():
    local_recipe = load_base_recipe("local", "sakhnovych2023")
    assert (local_recipe.frequency_bias, local_recipe.server_rate) == (True, 0.003)
    assert not load_base_recipe("central", "sakhnovych2023").frequency_bias
