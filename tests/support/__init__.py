"""Shared test support: corpus generation, running the CLI, polling and skipping."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORPORA = Path(os.environ.get("WORDFLEET_DATA", ROOT.parent / "shared" / "data")) / "corpora"
COMMAND = [sys.executable, "-m", "wordfleet"]

TINY_SETTINGS = ["embedding=24", "hidden=48", "batch_size=8", "steps=20", "rounds=30"]
TINY_SETTINGS += ["warm_start_words=0"]
TINY_ARGUMENTS = [part for setting in TINY_SETTINGS for part in ("--set", setting)]

# Each subject determines the location four words later, beyond a trigram's context.
LOCATION_BY_SUBJECT = {
    "farmer": "field",
    "sailor": "harbor",
    "teacher": "school",
    "doctor": "hospital",
}
_VERBS = ["walked", "ran", "drove", "hurried", "returned", "went"]
_OBJECTS = ["bread", "milk", "paper", "water", "apples", "tools", "news", "coffee", "rope", "salt"]
_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def generate_sentence(rng):
    subject = rng.choice(list(LOCATION_BY_SUBJECT))
    return (
        f"The {subject} {rng.choice(_VERBS)} to the {LOCATION_BY_SUBJECT[subject]} "
        f"on {rng.choice(_DAYS)}, with {rng.randint(2, 99)} "
        f"bags of {rng.choice(_OBJECTS)} and {rng.choice(_OBJECTS)}."
    )


def write_corpus(path, author_count=30, messages_per_author=40, seed=0):
    rng = random.Random(seed)
    rows = (
        {"user": f"author {author}", "text": generate_sentence(rng)}
        for author in range(author_count)
        for _ in range(messages_per_author)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_wordfleet(*arguments, expected_status=0, **options):
    """Run the CLI. With `--json`, the result's `json` attribute is the parsed standard output."""
    completed_process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert completed_process.returncode == expected_status, completed_process.stderr
    completed_process.json = json.loads(completed_process.stdout) if "--json" in arguments else None
    return completed_process


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` and return its first truthy value, or fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def skip_or_fail(reason):
    """Skip the test with `reason`, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_programs(*programs):
    for program in programs:
        if not shutil.which(program):
            skip_or_fail(f"{program} is not installed")


def require_real_corpus(name):
    if not (path := CORPORA / f"{name}.jsonl.gz").exists():
        skip_or_fail(f"{path} is missing; WORDFLEET_DATA names the parent directory of corpora/")
    return path
