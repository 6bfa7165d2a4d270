"""Fetches, parses and checks Prometheus metrics."""

import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support import require_programs


def parse_samples(text):
    """Map `name` or `name{label_value,...}` to its value.

    The `wordfleet_` prefix is removed, and label values are sorted by label name.
    """
    samples = {}
    for metric in text_string_to_metric_families(text):
        for sample in metric.samples:
            labels = ",".join(value for _, value in sorted(sample.labels.items()))
            name = sample.name.removeprefix("wordfleet_")
            samples[f"{name}{{{labels}}}" if labels else name] = sample.value
    return samples


def fetch_metrics(context, port, role, path="/metrics"):
    with httpx.Client(verify=context, trust_env=False) as client:
        return client.get(f"https://127.0.0.1:{port}{path}", extensions={"sni_hostname": role})


def run_promtool(*arguments, **options):
    require_programs("promtool")
    completed_process = subprocess.run(
        ["promtool", *arguments], capture_output=True, text=True, **options
    )
    assert completed_process.returncode == 0, completed_process.stdout + completed_process.stderr
