"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wordfleet import base_model
from wordfleet.cli.output import JsonOption, RunArgument, print_result


def export(
    run: RunArgument,
    out: Annotated[Path | None, Option(help="The directory to write. Default: RUN/export.")] = None,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.export import write_export

    run_name = Path(base_model.BUILT_IN) if run == base_model.DIRECTORY else run
    files = write_export(run, out or run_name / "export")
    lines = [f"{path}  {path.stat().st_size / 1000:,.0f} kB" for path in files.values()]
    result = {kind: str(path) for kind, path in files.items()}
    print_result(result | {"tflite_bytes": files["tflite"].stat().st_size}, "\n".join(lines), json)
