"""Measures text reading: throughput, memory on a huge file, rejections and incremental updates.

Times are CPU seconds, so other load on the machine has little effect. Linux only.
"""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
import zstandard

from benchmarks.support import text_samples
from wordfleet import readers
from wordfleet.cli.output import print_status
from wordfleet.data.inspection import inspect_corpus
from wordfleet.data.tokenizer import tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet_client.data.dataset import LocalDataset

_MEMORY_LIMIT_BYTES = 300 << 20
# The child prints its own peak, because the one that the kernel reports includes the parent's.
_REPORT_PEAK_SCRIPT = """
import atexit, json, sys
read_peak_kilobytes = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(read_peak_kilobytes(), file=sys.stderr))
"""
_INSPECT_SCRIPT = """
from wordfleet.cli import main
sys.argv[1:] = "inspect", sys.argv[1], "--json"
main()
"""
_SPLIT_SCRIPT = """
from pathlib import Path
from wordfleet import readers
from wordfleet.data import splits
with splits.SplitCorpus(readers.read_corpus(Path(sys.argv[1])), allow_author_split=True) as corpus:
    print(json.dumps({"messages": len(corpus.word_counts)}))
"""


def measure_words_per_second(path: Path) -> int:
    """Measure the words that are read and tokenized per CPU second."""
    start_time = time.process_time()
    for message in readers.read_corpus(path):
        tokenize(message.text)
    cpu_seconds = time.process_time() - start_time
    word_count: int = inspect_corpus(path, readers.EVERYONE)["words"]
    return round(word_count / cpu_seconds)


def measure_in_subprocess(code: str, path: Path, limit_memory: bool = False) -> dict[str, Any]:
    limit_code = (
        f"import resource; resource.setrlimit(resource.RLIMIT_AS, [{_MEMORY_LIMIT_BYTES}] * 2)\n"
    )
    command = [
        sys.executable,
        "-c",
        _REPORT_PEAK_SCRIPT + limit_code * limit_memory + code,
        str(path),
    ]
    usage_before = resource.getrusage(resource.RUSAGE_CHILDREN)
    completed_process = subprocess.run(command, capture_output=True, text=True, check=False)
    usage_after = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = json.loads(completed_process.stdout)
    return {
        "seconds": round(
            usage_after.ru_utime
            + usage_after.ru_stime
            - usage_before.ru_utime
            - usage_before.ru_stime,
            2,
        ),
        "peak_megabytes": round(int(completed_process.stderr.split()[-1]) * 1024 / 1e6),
        **{key: output[key] for key in ("messages", "words", "error") if key in output},
    }


def measure_leaf_reddit(temporary_directory: Path, megabytes: int) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name, size in (("tenth", megabytes * 10**5), ("whole", megabytes * 10**6)):
        print_status(f"LEAF Reddit, {size / 1e6:.0f} MB")
        path = text_samples.write_leaf_reddit(temporary_directory / "reddit.json", size)
        results[name] = {
            "megabytes": path.stat().st_size // 10**6,
            **measure_in_subprocess(_INSPECT_SCRIPT, path),
        }
    results["split_for_training"] = measure_in_subprocess(_SPLIT_SCRIPT, path)
    path.unlink()
    return results | {
        "time_ratio": round(results["whole"]["seconds"] / results["tenth"]["seconds"], 1)
    }


def measure_rejections(temporary_directory: Path) -> dict[str, Any]:
    """Inspect malformed files under a memory limit that parsing any of them fully would exceed."""
    leaf_header, repeat_count = b'{"users": ["a"], "user_data": {"a": {"x": ', 1 << 25
    contents = {
        "endless_line.txt": b"word " * repeat_count,
        "endless_string.json": leaf_header + b'["' + b"a" * 4 * repeat_count,
        "endless_attribute.xml": b'<posts><row Body="' + b"a" * 4 * repeat_count,
        "deep.json": leaf_header + b"[" * repeat_count,
        "deep.jsonl": b'{"text": ' + b"[" * (repeat_count // 8),
        "deep.xml": b"<posts>" + b"<a>" * repeat_count,
        "bomb.txt.gz": gzip.compress(b"a\n" * (repeat_count // 2)) * 300,
        "bomb.txt.zst": zstandard.compress(b"a\n" * (repeat_count // 2)) * 300,
    }
    results = {}
    for name, content in contents.items():
        (path := temporary_directory / name).write_bytes(content)
        results[name] = measure_in_subprocess(_INSPECT_SCRIPT, path, limit_memory=True)
        path.unlink()
    return results


def measure_dataset_updates(temporary_directory: Path, message_count: int) -> dict[str, Any]:
    """Time each change to a device's files, including encoding the training split again."""
    (text_directory := temporary_directory / "device").mkdir()
    text_file = text_samples.write_sample_file(text_directory / "text.txt", message_count)
    note_file = text_directory / "note.txt"
    start_time = time.process_time()
    dataset = LocalDataset(text_directory, temporary_directory / "cache")
    vocabulary = Vocabulary(["the"])
    dataset.encode_split("train", vocabulary)
    results = {
        "words": sum(dataset.words_by_split.values()),
        "start_ms": _compute_cpu_milliseconds(start_time),
    }

    def append_line() -> None:
        with text_file.open("a") as file:
            file.write("One more line was typed just now.\n")

    steps: dict[str, Callable[[], object]] = {
        "unchanged_ms": lambda: None,
        "line_added_ms": append_line,
        "file_added_ms": lambda: note_file.write_text("A note in a file of its own.\n"),
        "file_removed_ms": note_file.unlink,
    }
    for name, step in steps.items():
        step()
        start_time, revision = time.process_time(), dataset.revision
        dataset.sync_files()
        if dataset.revision != revision:
            dataset.encode_split("train", vocabulary)
        results[name] = _compute_cpu_milliseconds(start_time)
    return results


def _compute_cpu_milliseconds(start_time: float) -> float:
    return round(1000 * (time.process_time() - start_time), 1)


def main(
    corpora: Annotated[list[Path] | None, typer.Argument(help="More files to time.")] = None,
    megabytes: Annotated[int, typer.Option(help="The size of the LEAF file; 0 for none.")] = 1600,
    messages: Annotated[int, typer.Option(help="Messages in each sample file.")] = 20_000,
) -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        files = [
            text_samples.write_sample_file(temporary_directory / name, messages)
            for name in text_samples.FILE_TEMPLATES
        ]
        print_status("Throughput, dataset updates and rejections")
        results = {
            "words_a_second": {
                path.stem: measure_words_per_second(path) for path in [*files, *(corpora or ())]
            },
            "device": measure_dataset_updates(temporary_directory, 4 * messages),
            "refusals": measure_rejections(temporary_directory),
            "leaf_reddit": measure_leaf_reddit(temporary_directory, megabytes)
            if megabytes
            else None,
        }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    typer.run(main)
