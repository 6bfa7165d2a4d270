"""Two devices of ten send their updates sign-flipped and scaled, under each aggregation rule."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.faults.device_threads import MessageHandler, PacketRecord, transform_responses
from benchmarks.faults.harness import SMALL_MODEL_SETTINGS, create_harness
from wordfleet.cli.output import print_status
from wordfleet.model.artifact import Model
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory

_ROBUST_AGGREGATORS = ("median", "trimmed_mean", "krum", "multi_krum")
# Each case's factor for the poisoned updates, and its settings.
CASES = {
    "fault-free": (1, []),
    "default": (-100, []),
    "unclipped": (-100, ["update_clip=0"]),
    **{name: (-100, [f"combine={name}"]) for name in _ROBUST_AGGREGATORS},
    # The worst case for the default: the largest norm that is not clipped.
    "default at -3": (-3, []),
    "multi_krum at -3": (-3, ["combine=multi_krum"]),
}


def scale_updates(
    app: MessageHandler, factor: float, run_directory: RunDirectory
) -> MessageHandler:
    get_layout = cache(lambda: Model.load(run_directory.path).layout)

    def scale_delta(record: PacketRecord) -> PacketRecord:
        delta = ModelDelta.decode(record["encoded_delta"], get_layout())
        return record | {"encoded_delta": replace(delta, values=delta.values * factor).encode()}

    return transform_responses(app, scale_delta)


def measure_poisoning(corpus: Path, recipe: Recipe, factor: float) -> dict[str, Any]:
    with create_harness(corpus, 10) as harness:
        harness.start_aggregator(recipe)
        for index, name in enumerate(harness.names):
            app = harness.create_device_app(name)
            harness.start_device_thread(
                name, scale_updates(app, factor, harness.run_directory) if index < 2 else app
            )
        top1 = harness.wait_for_result()["top1"]
        failures = (
            f"{name} {failure}"
            for record in harness.run_directory.read_records()
            for name, failure in record["faults"].items()
        )
        return {"top1": top1, "faults": dict(Counter(failures))}


def main(
    corpus: Path,
    rounds: int = 120,
    seed: int = 0,
    case: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None,
) -> None:
    results = {}
    for name in case or CASES:
        factor, settings = CASES[name]
        recipe = Recipe.load().with_overrides(
            [*SMALL_MODEL_SETTINGS, *settings], rounds=rounds, patience=0, seed=seed
        )
        results[name] = measure_poisoning(corpus, recipe, factor)
        print_status(f"{name}: top-1 {results[name]['top1']:.2%}")
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
