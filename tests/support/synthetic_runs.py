"""Writes run directories with synthetic data, so that reports can be tested without training."""

import json
import math
import random

from wordfleet.recipe import Recipe
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION, RunDirectory


def build_scores(top1):
    return {
        "top1": top1,
        "top3": 1.7 * top1,
        "perplexity": 20 / top1,
        "coverage": 0.95,
        "words": 900,
    }


def write_run(
    path, validation_top1=0.15, test_top1=0.16, rounds=20, kind="simulate",
    device_names=(), finished=True,
    corpus="chat.jsonl", telemetry=None, **settings,
):  # fmt: skip
    """Write a run whose validation top-1 increases to `validation_top1` in its last round."""
    rng, records = random.Random(path.name), []
    for round_number in range(1, rounds + 1):
        top1 = validation_top1 * (round_number / rounds) ** 0.25
        record = {
            "round": round_number,
            "seconds": 2,
            "elapsed": 2 * round_number,
            "devices": len(device_names),
        }
        record |= {"bytes_up": 100_000, "bytes_down": 400_000, "faults": {}}
        record["loss"] = math.log(18 / top1) + rng.gauss(0, 0.03)
        device_telemetry = {"words": 600, "train_seconds": 2} | (telemetry or {})
        record["by_device"] = {name: dict(device_telemetry) for name in device_names}
        if round_number % 5 == 0 or round_number == rounds:
            record |= {"split": "validation", **build_scores(top1)}
            for device_record in record["by_device"].values():
                device_record["validation"] = build_scores(top1 * rng.uniform(0.8, 1.2))
        records.append(record)
    result = {"split": "test", **build_scores(test_top1), "stopped": "last round"}
    result |= {"best_round": rounds} if rounds else {"validation": build_scores(validation_top1)}
    metadata = {"kind": kind, "corpus": {"path": f"/text/{corpus}", "fingerprint": corpus}}
    metadata |= {"recipe": Recipe.load().with_overrides(**settings).model_dump()}
    return write_run_files(path, metadata | {"result": result if finished else None}, records)


def write_run_files(path, metadata, records):
    path.mkdir(parents=True, exist_ok=True)
    run_directory = RunDirectory(path)
    write_json(run_directory.metadata_file, FORMAT_VERSION, metadata)
    if records:
        run_directory.rounds_file.write_text(
            "".join(json.dumps(record) + "\n" for record in records)
        )
    return path


def write_private_run(path):
    withheld = dict.fromkeys(("seconds", "elapsed", "devices", "bytes_up", "bytes_down"))
    records = [
        {"round": round_number, "epsilon": round_number / 2, "by_device": {}} | withheld
        for round_number in (1, 2, 3)
    ]
    metadata = {"recipe": Recipe.load().model_dump(), "result": {"split": "test", "best_round": 3}}
    return write_run_files(path, metadata, records)
