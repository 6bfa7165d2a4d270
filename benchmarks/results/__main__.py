"""`make results`: train what is missing, then write docs/results.md and its figures."""

from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.results import plan, thesis, two_authors
from tests.support import CORPORA, ROOT


def main(
    runs: Annotated[
        Path, typer.Option(help="Finished runs here are reused.")
    ] = plan.RUNS_DIRECTORY,
    only: Annotated[str, typer.Option(help="Train only the runs that match this glob.")] = "*",
) -> None:
    corpora = {name: CORPORA / f"{name}.jsonl.gz" for name in plan.CORPORA}
    for name, corpus in corpora.items():
        for run_name, command in plan.list_commands(name):
            if fnmatch(f"{name}/{run_name}", only):
                plan.train_run(command, corpus, runs / name / run_name)
        two_author_corpus = two_authors.write_two_author_corpus(
            corpus, runs / name / "two.jsonl", plan.SCALE["thesis_words"]
        )
        for run_name, extra_options in (
            ("two-warm", []),
            ("two-cold", ["--set=warm_start_words=0"]),
        ):
            if fnmatch(f"{name}/{run_name}", only):
                plan.train_run(
                    ["emulate", "--devices=2", "--prolific", *extra_options],
                    two_author_corpus,
                    runs / name / run_name,
                )
    for epochs in thesis.EPOCHS:
        if fnmatch(run_name := f"thesis/{epochs}", only):
            thesis.train_thesis_fleet(
                runs / "ubuntu_irc/two.jsonl", epochs, plan.SCALE["thesis_rounds"], runs / run_name
            )
    if only == "*":
        from benchmarks.results import page

        page.write_results_page(runs, corpora, ROOT / "docs" / "results.md")


if __name__ == "__main__":
    typer.run(main)
