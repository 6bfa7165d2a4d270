"""`fleet model`: copy a finished run from the aggregator to a local directory."""

import shlex
import tarfile
import tempfile
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet_deploy.aggregator import privacy_ledger
from wordfleet_deploy.commands import CommandReport
from wordfleet_deploy.remote.scripts import files
from wordfleet_deploy.run_archive import extract_run
from wordfleet_deploy.session import Session


def download_run(
    session: Session, run_number: int | None, output_directory: Path | None
) -> CommandReport:
    aggregator = session.connect_aggregator()
    privacy_ledger.back_up_ledger(aggregator, session.state)
    names = (
        line.partition("/")[0]
        for line in aggregator.shell.run_short_script(files.list_finished_runs(aggregator)).split()
    )
    finished_runs = {int(name): name for name in names if name.isdecimal()}
    if not finished_runs:
        raise WordfleetError("No run has finished yet. `fleet status` shows the progress.")
    if (run_name := finished_runs.get(run_number or max(finished_runs))) is None:
        choices = ", ".join(map(str, sorted(finished_runs)))
        raise WordfleetError(f"Run {run_number} is not a finished run. Choose from: {choices}.")
    output_directory = output_directory or Path("runs", f"fleet-{run_name}")

    with tempfile.TemporaryFile() as archive_file:
        aggregator.shell.stream_script(files.archive_run(aggregator, run_name), (), archive_file)
        archive_file.seek(0)
        with tarfile.open(fileobj=archive_file) as archive:
            extract_run(archive, run_name, output_directory)
    command = f'wordfleet suggest {shlex.quote(str(output_directory))} "see you "'
    text = f"Run {run_name} is in {output_directory}. Try: {command}"
    return CommandReport(True, {"run": str(output_directory)}, text)
