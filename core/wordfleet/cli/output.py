"""Prints results to standard output, and status messages to standard error."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wordfleet.base_model import resolve_run_path
from wordfleet.errors import escape_control_characters

RunArgument = Annotated[
    Path,
    Argument(
        help="A run's directory, or `built-in` for the base model.",
        callback=lambda run: resolve_run_path(run),
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]


def print_result(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else text)


def print_status(text: str) -> None:
    print("\n".join(map(escape_control_characters, text.split("\n"))), file=sys.stderr)


def format_scores(scores: Mapping[str, Any]) -> str:
    line = (
        f"On {scores['split']} text ({scores['words']:,} words): top-1 {scores['top1']:.1%}, "
        f"top-3 {scores['top3']:.1%}, perplexity {scores['perplexity']:.1f} "
        f"over the {scores['coverage']:.1%} in the vocabulary."
    )
    if "keystrokes_saved" in scores:
        line += f" Three suggestions save {scores['keystrokes_saved']:.1%} of keystrokes."
    if personalized := scores.get("personalised"):
        line += (
            f"\nLearning each author: top-1 {personalized['top1']:.1%}, "
            f"top-3 {personalized['top3']:.1%}, "
            f"{personalized['keystrokes_saved']:.1%} of keystrokes saved."
        )
    return line
