"""Times each command and the Python API on three corpus sizes."""

import argparse
import json
import os
import socket
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from benchmarks import DATA_DIRECTORY
from benchmarks.support.resource_usage import ResourceUsage, measure_command
from wordfleet import readers

_SIZES = ("tiny", "usual", "large")
_WORDFLEET_COMMAND = (sys.executable, "-m", "wordfleet")
# Few rounds, so that the table shows the cost of startup, reading and scoring.
_TRAINING_OPTIONS = ("--rounds=10", "--set=warm_start_words=0")
# The number of Pis for `fleet status`, and the number of keystrokes divided by 100.
_SCALE_BY_SIZE = {"tiny": 1, "usual": 10, "large": 100}
_KEYSTROKE_SCRIPT = """
import sys, time
start_time =  time.perf_counter()
from wordfleet import Predictor
predictor, text = Predictor.load(sys.argv[1]), sys.argv[2]
load_end_time = time.perf_counter()
for end in range(len(text)):
    predictor.suggest(text[:end])
print(load_end_time - start_time, (time.perf_counter() - load_end_time) / len(text))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=_SIZES, default=_SIZES)
    parser.add_argument("--tiny", type=Path, default=DATA_DIRECTORY / "formats/csv/macbeth.csv")
    options = parser.parse_args()
    if "tiny" in options.sizes and not options.tiny.exists():
        parser.error(f"{options.tiny} does not exist; pass a small corpus with --tiny")

    table: dict[str, list[str]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="wordfleet-bench-") as temporary_directory:
        for size in options.sizes:
            (directory := Path(temporary_directory, size)).mkdir()
            os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
            corpus = (
                options.tiny if size == "tiny" else _write_speech_corpus(directory, size == "large")
            )
            for label, cell in _measure_commands(corpus, directory, _SCALE_BY_SIZE[size]):
                print(f"{size}, {label}: {cell}", file=sys.stderr)
                table[label].append(cell)
    rows = [["", *options.sizes], ["---"] * (len(options.sizes) + 1)]
    for cells in rows + [[label, *cells] for label, cells in table.items()]:
        print(f"| {' | '.join(cells)} |")


def _measure_commands(corpus: Path, directory: Path, scale: int) -> Iterator[tuple[str, str]]:
    run_directory = directory / "emulate"
    text = " ".join(message.text for message in islice(readers.read_corpus(None), 100))
    prefix = text[: 100 * scale]

    def build_training_arguments(*command: str, name: str = "") -> list[object]:
        return [*command, corpus, "--out", directory / (name or command[-1]), *_TRAINING_OPTIONS]

    commands: dict[str, list[object]] = {
        "`--help`": ["--help"],
        "`inspect`": ["inspect", corpus, "--json"],
        "`emulate`, first use": build_training_arguments("emulate", name="first"),
        "`emulate`": build_training_arguments("emulate"),
        "`simulate`": build_training_arguments("simulate"),
        **{
            f"`baseline {baseline}`": build_training_arguments("baseline", baseline)
            for baseline in ("central", "ngram")
        },
        "`baseline local` of two authors": [
            *build_training_arguments("baseline", "local"),
            "--authors=2",
        ],
        "`sweep` of two seeds": [*build_training_arguments("sweep"), "--seed=0,1"],
        "`evaluate`": ["evaluate", run_directory],
        "`evaluate --personalise`": ["evaluate", run_directory, "--personalise"],
        "`suggest`": ["suggest", run_directory, prefix],
        "`export`": ["export", run_directory, "--out", directory / "exported"],
        "`report` of six runs": ["report", directory, "--out", directory / "report.html"],
        "`compose init`": ["compose", "init", directory / "compose"],
    }
    for label, arguments in commands.items():
        usage = measure_command([*_WORDFLEET_COMMAND, *arguments])
        if "inspect" in arguments:
            yield "words", f"{json.loads(usage.output)['words']:,}"
        yield label, _format_usage(usage)
    yield (
        "`fleet status`, no host up",
        f"{_format_usage(_measure_fleet_status(directory, scale))} ({scale} listed)",
    )
    usage = measure_command([sys.executable, "-c", _KEYSTROKE_SCRIPT, run_directory, prefix])
    load_seconds, keystroke_seconds = map(float, usage.output.split())
    yield (
        "`Predictor.load`, with its import",
        f"{load_seconds:.2f} s, {usage.total_peak_megabytes:,.0f} MB",
    )
    yield (
        "`Predictor.suggest`, each keystroke",
        f"{1000 * keystroke_seconds:.2f} ms ({len(prefix):,} typed)",
    )


def _format_usage(usage: ResourceUsage) -> str:
    decimals = 1 if usage.elapsed_seconds > 2 else 2
    return f"{usage.elapsed_seconds:.{decimals}f} s, {usage.total_peak_megabytes:,.0f} MB"


def _measure_fleet_status(directory: Path, pi_count: int) -> ResourceUsage:
    """Each host is a bound port that refuses connections, so no network wait is timed."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(pi_count + 1)]
        for bound_socket in sockets:
            bound_socket.bind(("127.0.0.1", 0))
        aggregator, *pis = (
            f"127.0.0.1:{bound_socket.getsockname()[1]}" for bound_socket in sockets
        )
        lines = ['text = "text"', "[aggregator]", f'host = "{aggregator}"']
        lines += (f'[[pi]]\nhost = "{host}"\nname = "pi{index}"' for index, host in enumerate(pis))
        (file := directory / "fleet.toml").write_text("\n".join(lines))
        usage = measure_command(
            [*_WORDFLEET_COMMAND, "fleet", "status", "--file", file, "--json"], expected_status=1
        )
    assert len(json.loads(usage.output)["hosts"]) == pi_count + 1
    return usage


def _write_speech_corpus(directory: Path, is_large: bool) -> Path:
    """Write a quarter of the built-in corpus, or ten copies of it if `is_large`.

    Each copy has new author names and rotates its messages by a word, to avoid deduplication.
    """
    path = directory / "addresses.jsonl"
    with path.open("w") as file:
        for message in islice(readers.read_corpus(None), 0, None, 4):
            words = message.text.split()
            for copy_index in range(10 if is_large else 1):
                text = " ".join(words[copy_index:] + words[:copy_index])
                file.write(
                    json.dumps({"user": f"{message.author} {copy_index}", "text": text}) + "\n"
                )
    return path


if __name__ == "__main__":
    main()
