"""Starts each system of the headline benchmark, with the corpus file as its only input."""

import json
import sys
from pathlib import Path

from benchmarks.comparison.time_to_accuracy import ProcessGroup
from benchmarks.support import ports
from wordfleet.cpu import count_usable_cores

_BIN_DIRECTORY = Path(sys.executable).parent
_STOCK_MODULE = "from benchmarks.peers import stock\nserver = stock.server\nclient = stock.client\n"
_STOCK_PYPROJECT = """\
[project]
name = "stock"
version = "1.0.0"
dependencies = []

[tool.flwr.app]
publisher = "wordfleet"
components = {{ serverapp = "app:server", clientapp = "app:client" }}
config = {{ directory = {directory}, device_count = {device_count} }}
"""


def start_system(system: str, corpus: Path, device_count: int, directory: Path) -> ProcessGroup:
    if system == "wordfleet":
        processes = ProcessGroup(directory, directory / "run", "device")
        # An empty cache, so that the time includes compiling the model.
        processes.start_process(
            *(
                _BIN_DIRECTORY / "wordfleet",
                "emulate",
                corpus,
                "--devices",
                device_count,
                "--out",
                processes.output_directory,
            ),
            "--set=warm_start_words=0",  # The peers have no warm start either.
            XDG_CACHE_HOME=str(directory / "cache"),
            TMPDIR=str(directory),
        )
        return processes
    process_group = ProcessGroup(
        directory, directory, "flower-supernode" if system == "stock" else "client"
    )
    process_group.start_process(
        sys.executable,
        "-m",
        "benchmarks.comparison.prepare_dataset",
        corpus,
        device_count,
        directory,
    )
    environment = build_peer_environment(max(1, count_usable_cores() // device_count))
    if system == "stock":
        _start_stock_peer(process_group, device_count, directory, environment)
        return process_group
    command, port = (sys.executable, "-m", "benchmarks.peers.tuned"), ports.find_free_port()
    process_group.start_process(
        *command, "server", system, directory, port, device_count, **environment
    )
    for device_index in range(device_count):
        process_group.start_process(
            *command, "client", system, directory, port, device_index, **environment
        )
    return process_group


def build_peer_environment(core_count: int) -> dict[str, str]:
    thread_variables = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OPENBLAS_NUM_THREADS")
    return dict.fromkeys(thread_variables, str(core_count)) | {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }


def _start_stock_peer(
    process_group: ProcessGroup, device_count: int, directory: Path, environment: dict[str, str]
) -> None:
    port, app_directory, flower_home = ports.find_free_port(), directory / "app", directory / "home"
    app_directory.mkdir()
    flower_home.mkdir()
    (app_directory / "app.py").write_text(_STOCK_MODULE)
    pyproject = _STOCK_PYPROJECT.format(
        directory=json.dumps(str(directory)), device_count=device_count
    )
    (app_directory / "pyproject.toml").write_text(pyproject)
    (flower_home / "config.toml").write_text(
        f'[superlink]\ndefault = "bench"\n[superlink.bench]\n'
        f'address = "127.0.0.1:{port}"\ninsecure = true\n'
    )
    environment |= {"FLWR_HOME": str(flower_home), "PATH": f"{_BIN_DIRECTORY}:/usr/bin:/bin"}
    process_group.start_process(
        *(_BIN_DIRECTORY / "flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", port),
        "--disable-runtime-dependency-installation",
        **environment,
    )
    ports.wait_until_open(port)
    for device_index in range(device_count):
        process_group.start_process(
            *(
                _BIN_DIRECTORY / "flower-supernode",
                "--insecure",
                "--superlink",
                f"127.0.0.1:{port}",
            ),
            *("--port", ports.find_free_port(), "--node-config", f"device_index={device_index}"),
            **environment,
        )
    process_group.start_process(
        _BIN_DIRECTORY / "flwr", "run", app_directory, "bench", **environment
    )
