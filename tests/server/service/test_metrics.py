import json
import math
from types import SimpleNamespace

from prometheus_client import generate_latest

from tests.support.prometheus import parse_samples
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION, RunDirectory
from wordfleet_monitoring.targets import compute_pi_id
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.service.metrics import AggregatorMetrics

SCORES = {"top1": 0.25, "top3": 0.5, "perplexity": math.e}
BASE_RECORD = {
    "devices": 1,
    "loss": 3,
    "seconds": 2,
    "bytes_up": 10,
    "bytes_down": 30,
    "by_device": {},
}
RECORDS = [
    BASE_RECORD
    | SCORES
    | {"round": 1, "faults": {"b": "late"}, "by_device": {"a": {"validation": SCORES}}},
    BASE_RECORD | {"round": 2, "faults": {"b": "late", "a": "malformed", "removed": "late"}},
]


def test_metrics_restored_from_records_match_live_metrics(authority, tmp_path):
    authority.issue_device_identity("a"), authority.issue_device_identity("b")
    dispatcher = SimpleNamespace(get_clients=lambda: [ConnectedClient("a", 1, "")])
    live_metrics, restarted_metrics = (
        AggregatorMetrics(authority.issue_aggregator_identity(), dispatcher) for _ in range(2)
    )
    run_directory = RunDirectory(tmp_path)
    write_json(
        run_directory.metadata_file,
        FORMAT_VERSION,
        {"recipe": {"rounds": 9, "deadline_seconds": 60}},
    )
    live_metrics.on_run_opened(run_directory)
    for record in RECORDS:
        live_metrics.on_round_end(record, 9, 14)
    run_directory.rounds_file.write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    restarted_metrics.on_run_opened(run_directory)

    live_samples, restored_samples = (
        parse_samples(generate_latest(metrics).decode())
        for metrics in (live_metrics, restarted_metrics)
    )
    assert live_samples.pop("run_remaining_seconds") == 14
    del live_samples["run_quiet_seconds"], restored_samples["run_quiet_seconds"]
    assert live_samples == restored_samples
    labels_a, labels_b = (f"{name},{compute_pi_id(name)}" for name in "ab")
    expected = {
        "run_round": 2,
        "run_finished": 0,
        "run_bytes_total{down}": 60,
        "run_top1_ratio{validation}": 0.25,
        "run_loss{train}": 3,
        f"device_loss{{{labels_a},validation}}": 1,
        f"device_connected{{{labels_a}}}": 1,
        f"device_connected{{{labels_b}}}": 0,
        f"device_late_total{{{labels_b}}}": 2,
        f"device_dropped_total{{{labels_a}}}": 1,
        f"device_dropped_total{{{labels_b}}}": 0,
        f"device_refused_total{{{labels_a},malformed}}": 1,
        f"device_refused_total{{{labels_a},absurd}}": 0,
    }
    assert {name: live_samples[name] for name in expected} == expected
    assert not any(
        "removed" in name or name.startswith("device_top1_ratio{b") for name in live_samples
    )
