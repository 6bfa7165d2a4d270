"""The emulated fleet with default settings: the built-in corpus and the default model."""

import time

import pytest

from tests.support import ROOT, run_wordfleet, wait_until
from tests.support.compose_stack import (
    ComposeStack,
    assert_killed_pi_alerts_and_reconnects,
    assert_panels_have_data,
    assert_run_fits_pi_zero2_memory,
)
from tests.support.docker_images import run_docker
from wordfleet.storage.run_directory import RunDirectory

pytestmark = pytest.mark.acceptance


def test_checkout_trains_with_defaults_and_survives_a_killed_pi():
    with ComposeStack(ROOT, COMPOSE_FILE="docker-compose.yml") as stack:
        stack.run_compose("build")
        start_time = time.monotonic()
        stack.run_compose("up", "--detach")
        suggestions = wait_until(lambda: stack.request_suggestions("pi1", "Let me "))
        print(f"\n{suggestions} came {time.monotonic() - start_time:.0f} s after up (goal: 30 s)")
        assert "know" in suggestions
        stack.wait_for_metric("wordfleet_run_round > 3", 300)
        assert_killed_pi_alerts_and_reconnects(stack)
        assert_panels_have_data(stack)
        assert stack.run_compose("exec", "-T", "aggregator", "wordfleet", "suggest", "/runs/latest")


def test_default_model_finishes_training_within_pi_zero2_memory(tmp_path):
    """Two Pis, so that each holds a million words. Memory doesn't grow with the rounds."""
    run_wordfleet("compose", "init", tmp_path / "fleet")
    with ComposeStack(tmp_path / "fleet", WORDFLEET_SET="rounds=30") as stack:
        stack.run_wordfleet("override", "--pis", 2, "--board", "pi-zero2")
        stack.run_compose("up", "--detach")
        assert_run_fits_pi_zero2_memory(stack, 2)
        containers = stack.inspect_containers()
        assert "pi3" not in containers
        peak_script = "cd /sys/fs/cgroup; cat memory.peak || cat memory/memory.max_usage_in_bytes"
        for name in ("pi1", "pi1-exporter", "pi2", "pi2-exporter"):
            peak_bytes = int(run_docker("exec", containers[name]["Id"], "sh", "-c", peak_script))
            print(f"{name} peaked at {peak_bytes / 1e6:.0f} MB")
        stack.run_wordfleet("model", tmp_path / "run")
    records = RunDirectory(tmp_path / "run").read_records()
    assert [record["devices"] for record in records] == [2] * 30
