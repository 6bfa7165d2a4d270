"""Renders docs/results.md. Every number and verdict in it is computed from the runs."""

from collections.abc import Mapping
from pathlib import Path

import jinja2

from benchmarks.results import figures, findings, plan, thesis
from benchmarks.results.corpus_statistics import CorpusStatistics
from wordfleet.storage.files import read_json
from wordfleet_server.report.trials import Trial


def write_results_page(directory: Path, corpora: Mapping[str, Path], path: Path) -> None:
    run_directories = (file.parent for file in directory.glob("*/*/run.json"))
    runs = {run.relative_to(directory).as_posix(): Trial.load(run) for run in run_directories}
    statistics = {name: CorpusStatistics.from_corpus(corpus) for name, corpus in corpora.items()}
    (figure_directory := path.with_suffix("")).mkdir(exist_ok=True)
    for name, figure in figures.create_figures(runs, statistics):
        figure.savefig(figure_directory / f"{name}.png", dpi=90, metadata={"Software": None})
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["format_number"] = lambda value, digits=0: f"{value:,.{digits}f}"
    page = environment.get_template("page.md.jinja").render(
        runs=runs,
        statistics=statistics,
        plan=plan,
        findings=findings,
        idle_by_epochs={
            epochs: read_json(directory / f"thesis/{epochs}" / thesis.IDLE_FILE, 1)
            for epochs in thesis.EPOCHS
        },
    )
    path.write_text(page)
