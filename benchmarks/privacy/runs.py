"""Builds corpora of a few equally sized authors, and runs the commands that train and score."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wordfleet import readers

COMMAND = [sys.executable, "-m", "wordfleet"]
# A private run with a negligible step, which scores the public model that all runs start from.
UNTRAINED_SETTINGS = ("dp_epsilon=8", "dp_anyway=true", "rounds=1", "cohort=1", "step_size=1e-9")


def select_top_authors(corpus: Path, author_count: int, max_words: int) -> dict[str, list[str]]:
    """Return the `author_count` most prolific authors' messages, up to `max_words` words each."""
    messages_by_author: dict[str, list[str]] = defaultdict(list)
    word_counts: dict[str, int] = defaultdict(int)
    for message in readers.read_corpus(corpus):
        words = message.text.split()
        if (remaining_words := max_words - word_counts[message.author]) > 0:
            text = (
                message.text if len(words) <= remaining_words else " ".join(words[:remaining_words])
            )
            messages_by_author[message.author].append(text)
        word_counts[message.author] += len(words)
    return {
        name: messages_by_author[name]
        for name in sorted(word_counts, key=lambda name: -word_counts[name])[:author_count]
    }


def write_corpus(path: Path, messages_by_author: Mapping[str, list[str]]) -> Path:
    rows = (
        {"user": name, "text": text} for name, texts in messages_by_author.items() for text in texts
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_wordfleet(*arguments: object) -> dict[str, Any]:
    """Return the `--json` output or, on failure, the last line of stderr under `refused`."""
    command = [*COMMAND, *map(str, arguments), "--json"]
    completed_process = subprocess.run(command, capture_output=True, text=True, check=False)
    if completed_process.returncode:
        return {"refused": completed_process.stderr.strip().splitlines()[-1]}
    return dict(json.loads(completed_process.stdout))


def run_simulation(
    corpus: Path, run_directory: Path, *settings: str, recipe: str = "default"
) -> dict[str, Any]:
    """Simulate from the built-in model. A private run withholds scores, so it is evaluated."""
    options = [
        f"--recipe={recipe}",
        "--init=built-in",
        *(f"--set={setting}" for setting in settings),
    ]
    summary = run_wordfleet("simulate", corpus, f"--out={run_directory}", *options)
    if "epsilon" in summary:
        summary |= run_wordfleet("evaluate", run_directory)
    return {
        key: summary[key]
        for key in ("refused", "epsilon", "rounds", "top1", "perplexity")
        if key in summary
    }
