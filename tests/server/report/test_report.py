import csv
import html
import re
import shutil

import pytest

from tests.support import ROOT, run_wordfleet
from tests.support.synthetic_runs import write_private_run, write_run, write_run_files
from wordfleet import Predictor, WordfleetError
from wordfleet.recipe import Recipe
from wordfleet_server.report import curves, suggestion_samples, write_comparison_report
from wordfleet_server.report.groups import grouped
from wordfleet_server.report.trials import Trial, find


def load_groups(directory):
    return grouped(Trial.load_all(find([directory])))


def read_csv_rows(file):
    with file.open(newline="", encoding="utf-8") as content:
        return list(csv.DictReader(content))


def test_seeds_are_grouped_and_ranked_by_validation_and_not_by_test(tmp_path):
    for seed, offset in enumerate((-0.01, 0, 0.01)):
        write_run(tmp_path / f"small{seed}", 0.16 + offset, 0.11 + offset, hidden=64, seed=seed)
        write_run(tmp_path / f"large{seed}", 0.14 + offset, 0.19, hidden=512, seed=seed)
    small, large = load_groups(tmp_path)
    assert (small.label, large.label) == ("hidden=64", "hidden=512")
    assert (
        small.get_test_statistics().format_percent(),
        small.get_test_statistics().sample_count,
    ) == ("11.0% ± 1.0", 3)

    axes = curves.learning([small], ["top1"], ["bytes"]).axes[0]
    *seed_lines, mean_line = axes.lines
    assert len(seed_lines) == 3
    assert mean_line.get_xydata()[-1] == pytest.approx([20 * 500_000, 0.16])


def test_labels_name_only_what_differs(tmp_path):
    write_run(tmp_path / "a", 0.4, device_rate=1)
    write_run(tmp_path / "b", 0.3, device_rate=2)
    write_run(tmp_path / "c", 0.2, kind="ngram", rounds=0)
    labels = ["simulate · device_rate=1", "simulate · device_rate=2", "ngram"]
    assert [group.label for group in load_groups(tmp_path)] == labels
    write_run(tmp_path / "d", 0.1, device_rate=1, corpus="mail.mbox")
    assert load_groups(tmp_path)[-1].label == "simulate · mail.mbox · device_rate=1"


def test_corpora_are_identified_by_fingerprint_or_else_by_path(tmp_path):
    def load_corpus_names(*fingerprints):
        for index, fingerprint in enumerate(fingerprints):
            metadata = {"corpus": {"path": "/a.txt", "fingerprint": fingerprint}}
            write_run_files(tmp_path / str(index), metadata | {"recipe": {"hidden": index}}, [])
        return [group.settings["corpus"] for group in load_groups(tmp_path)]

    assert load_corpus_names("old", None) == ["a.txt", "a.txt"]
    assert load_corpus_names("old", "new") == ["a.txt (1)", "a.txt (2)"]


def test_label_names_the_built_in_recipe(tmp_path):
    write_run(tmp_path / "ours", 0.4)
    for validation, strategy in ((0.3, "fedavg"), (0.2, "fedatt")):
        paper_recipe = Recipe.load("sakhnovych2023").model_dump() | {"strategy": strategy}
        del paper_recipe["rounds"]
        write_run(tmp_path / strategy, validation, **paper_recipe)
    labels = ["default", "sakhnovych2023 · strategy=fedavg", "sakhnovych2023 · strategy=fedatt"]
    assert [group.label for group in load_groups(tmp_path)] == labels


def test_label_shows_overrides_and_never_calls_a_non_private_run_private(tmp_path):
    non_private_recipe = Recipe.load("private").model_dump() | {"dp_epsilon": 0}
    metadata = {"kind": "simulate", "corpus": {"path": "/a.txt"}, "recipe": non_private_recipe}
    assert (
        grouped([Trial.load(write_run_files(tmp_path / "p", metadata, []))])[0].settings["recipe"]
        == "default"
    )

    write_run(tmp_path / "runs" / "a", 0.4, hidden=9)
    warm_started_trial = Trial.load(write_run(tmp_path / "runs" / "b", 0.3, kind="emulate"))
    write_run_files(
        warm_started_trial.path,
        warm_started_trial.metadata | {"started_from": "/models/public"},
        [],
    )
    labels = [group.label for group in load_groups(tmp_path / "runs")]
    assert labels == ["simulate · hidden=9", "emulate · init=public"]


def test_baseline_is_a_horizontal_line_at_its_validation_score(tmp_path):
    write_run(tmp_path / "fleet", 0.2)
    write_run(tmp_path / "ngram", 0.15, 0.5, kind="ngram", rounds=0)
    _, baseline_line = curves.learning(load_groups(tmp_path), ["top1"], ["round"]).axes[0].lines
    assert (list(baseline_line.get_ydata()), baseline_line.get_linestyle()) == ([0.15, 0.15], "--")


INCOMPLETE_RUN_WRITERS = {
    "no rounds": lambda path: write_run(path, kind="ngram", rounds=0),
    "not begun": lambda path: write_run(path, rounds=0, finished=False),
    "interrupted": lambda path: write_run(path, rounds=1, finished=False),
    "diverged": lambda path: write_run(path, 1e-300, 1e-320, hidden=7),
    "private": write_private_run,
}


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("no rounds", "Scores on test text"),
        ("not begun", "recorded no scores"),
        ("interrupted", "Scores on validation text"),
        ("diverged", "Training against validation"),
        ("private", "ε = 1.5"),
    ],
)
def test_report_renders_for_an_incomplete_run(tmp_path, name, expected_text):
    write_comparison_report([INCOMPLETE_RUN_WRITERS[name](tmp_path / name)], tmp_path / "page.html")
    assert expected_text in (tmp_path / "page.html").read_text()


def test_missing_values_are_empty_csv_cells(tmp_path):
    run_paths = [write(tmp_path / name) for name, write in INCOMPLETE_RUN_WRITERS.items()]
    _, files = write_comparison_report(
        [*run_paths, write_run(tmp_path / "whole")], tmp_path / "page.html"
    )
    rows_by_run = {row["run"]: row for row in read_csv_rows(files["csv"])}
    assert [rows_by_run["whole"][key] for key in ("top1", "bytes")] == ["0.16", "10000000"]
    assert [rows_by_run["interrupted"][key] for key in ("top1", "validation_top1")] == ["", "0.15"]
    assert [rows_by_run["private"][key] for key in ("top1", "seconds", "bytes")] == ["", "", ""]


def test_long_runs_are_downsampled_in_html_but_not_in_csv(tmp_path):
    run_path = write_run(
        tmp_path / "long", rounds=5000, device_names=["pi1"], telemetry={"celsius": 60}
    )
    _, files = write_comparison_report([run_path], tmp_path / "page.html")
    assert files["report"].stat().st_size < 250_000
    assert len(read_csv_rows(files["rounds_csv"])) == 5000


def test_loss_is_plotted_by_local_epoch(tmp_path):
    losses = {"epoch_losses": [7, 6, 5], "epoch_validation_losses": [7.5, 7, 6.5]}
    run_path = write_run(tmp_path / "a", device_names=["pi1"], telemetry=losses)
    lines = curves.plot_local_epoch_losses(Trial.load(run_path)).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == list(losses.values())
    assert curves.plot_local_epoch_losses(Trial.load(write_run(tmp_path / "b"))) is None


@pytest.mark.filterwarnings("error")
def test_names_are_escaped_in_html_and_csv(tmp_path):
    names = ["=1+1", "<script>x", "_$\\oops$", "日本語"]
    options = {"device_names": names, "telemetry": {"celsius": 60}}
    run_paths = [write_run(tmp_path / name, corpus=name, **options) for name in names]
    _, files = write_comparison_report(run_paths, tmp_path / "page.html")
    page = files["report"].read_text()
    assert "<script" not in page
    assert all(f">{html.escape(name)}</text>" in page for name in names)
    for kind in ("csv", "rounds_csv", "devices_csv"):
        cells = {cell for row in read_csv_rows(files[kind]) for cell in row.values()}
        assert {"'=1+1", "日本語"} <= cells
        assert not any(cell.startswith("=") for cell in cells)


def test_only_a_previous_report_is_overwritten(tmp_path):
    run_path = write_run(tmp_path / "a", rounds=0)
    for _ in range(2):
        write_comparison_report([run_path], tmp_path / "page.html")
    (tmp_path / "mine.csv").write_text("a,b\n")
    with pytest.raises(WordfleetError, match="is not from a wordfleet report"):
        write_comparison_report([run_path], tmp_path / "mine.html")
    assert [file.read_text() for file in tmp_path.glob("mine*")] == ["a,b\n"]


def test_runs_are_deduplicated_and_named_uniquely(tmp_path):
    first, second = write_run(tmp_path / "x" / "run"), write_run(tmp_path / "y" / "run")
    (tmp_path / "notes.txt").touch()
    run_paths = find([tmp_path / "x", first, second, tmp_path / "notes.txt"])
    assert [trial.name for trial in Trial.load_all(run_paths)] == ["x/run", "y/run"]
    with pytest.raises(WordfleetError, match="There is no run in"):
        find([first, tmp_path / "typo"])


def test_the_command_compares_real_runs(trained_run, tmp_path):
    run_path, result = trained_run
    shutil.copytree(run_path, tmp_path / "a")
    write_run(tmp_path / "b", 0.001)
    completed_process = run_wordfleet("report", "a", "b", "--json", cwd=tmp_path)
    assert [row["top1"] for row in completed_process.json["ranking"]] == [result["top1"], 0.16]
    page, predictor = (
        (tmp_path / completed_process.json["report"]).read_text(),
        Predictor.load(run_path),
    )
    assert (
        " · ".join(predictor.suggest(suggestion_samples.generate_sample_prompts(predictor)[0]))
        in page
    )
    assert not any(
        external_reference in page
        for external_reference in ("<script", "<link", "src=", 'href="http')
    )


def test_csv_has_a_column_for_a_setting_named_like_a_result(tmp_path):
    run_path = write_run(tmp_path / "a", validation_words=1234)
    _, files = write_comparison_report([run_path], tmp_path / "page.html")
    (row,) = read_csv_rows(files["csv"])
    assert row["setting_validation_words"] == "1234"
    assert row["validation_words"] == str(Trial.load(run_path).validation_scores["words"])


def test_documented_python_example_draws_a_figure(tmp_path, monkeypatch):
    write_run(tmp_path / "runs" / "rates" / "a")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.S)[1], {})
    assert (tmp_path / "top1.pdf").stat().st_size
