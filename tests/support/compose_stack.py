"""An isolated emulated fleet, driven through the CLI, and assertions about it."""

import contextlib
import json
import os
import time
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

from tests.support import docker_images, find_free_port, run_wordfleet, wait_until
from tests.support.docker_images import run_docker
from wordfleet_monitoring.configuration import list_panel_queries


class ComposeStack:
    def __init__(self, directory, **variables):
        self.directory, self.port = directory, find_free_port()
        self.name = f"wordfleet-test-{uuid4().hex[:8]}"
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith("WORDFLEET_")
        }
        overrides = {"COMPOSE_PROJECT_NAME": self.name, "WORDFLEET_PORT": str(self.port)}
        self.variables = inherited | docker_images.build_image_environment() | overrides | variables

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.run_compose("logs", "--tail=25"))
        self.run_compose("down", "--volumes", "--remove-orphans", "--timeout=0")
        for volume in self.list_volumes():
            run_docker("volume", "rm", volume)
        for image in run_docker("images", "--format={{.Repository}}", f"{self.name}-*").split():
            run_docker("rmi", "--no-prune", image)

    def run_compose(self, *arguments):
        return run_docker("compose", *arguments, cwd=self.directory, env=self.variables)

    def run_wordfleet(self, *arguments, **options):
        return run_wordfleet(
            "compose", *arguments, cwd=self.directory, env=self.variables, **options
        )

    def list_volumes(self):
        label = f"--filter=label=com.docker.compose.project={self.name}"
        return run_docker("volume", "ls", "--quiet", label).split()

    def inspect_containers(self):
        containers = json.loads(
            run_docker("inspect", *self.run_compose("ps", "--all", "--quiet").split())
        )
        return {
            container["Config"]["Labels"]["com.docker.compose.service"]: container
            for container in containers
        }

    def get_json(self, path):
        opener = build_opener(ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=20) as response:
            return json.load(response)

    def request_suggestions(self, pi_name, text):
        """Query the suggestion port from inside the Pi's container. Return None if it is closed."""
        url = f"http://127.0.0.1:8765/suggest?{urlencode({'text': text})}"
        script = f"""
import contextlib, urllib.request
with contextlib.suppress(OSError):
    print(urllib.request.urlopen({url!r}).read().decode())
"""
        output = self.run_compose("exec", "-T", pi_name, "python", "-c", script)
        return json.loads(output)["suggestions"] if output else None

    def query_prometheus(self, expression):
        """Query the real Prometheus, through the data source URL provisioned in Grafana."""
        return self.get_json(f"/api/v1/query?{urlencode({'query': expression})}")["data"]["result"]

    def wait_for_metric(self, expression, timeout_seconds=180):
        """Wait until `expression` has a sample, and return the first value."""

        def poll_query():
            with contextlib.suppress(OSError):
                if samples := self.query_prometheus(expression):
                    return samples
            return time.sleep(1)

        return float(wait_until(poll_query, timeout_seconds)[0]["value"][1])


def assert_panels_have_data(stack):
    queries = list_panel_queries("pi2")
    assert {query.dashboard for query in queries} == {"fleet", "pi"}
    deadline = time.monotonic() + 120
    while True:
        # Queries that may be empty still run, so that an invalid one raises.
        empty_queries = [
            query
            for query in queries
            if not stack.query_prometheus(query.expr) and not query.empty_when_healthy
        ]
        if not empty_queries or time.monotonic() > deadline:
            break
        time.sleep(3)
    assert not empty_queries


def assert_killed_pi_alerts_and_reconnects(stack):
    stack.wait_for_metric('wordfleet_device_connected{device="pi2"} == 1')
    assert not stack.query_prometheus('ALERTS{alertname="PiDown", alertstate="firing"}')
    stack.run_compose("kill", "pi2", "pi2-exporter")
    stack.wait_for_metric('up{job="pi", device="pi2"} == 0')
    stack.wait_for_metric('wordfleet_device_connected{device="pi2"} == 0')
    stack.wait_for_metric('ALERTS{alertname="PiDown", alertstate="firing", device="pi2"}')
    assert len(stack.query_prometheus('ALERTS{alertname="PiDown"}')) == 1
    stack.wait_for_metric(f"wordfleet_run_round > {stack.wait_for_metric('wordfleet_run_round')}")
    assert read_last_round(stack)["by_device"].keys() == {"pi1", "pi3"}

    stack.run_compose("start", "pi2", "pi2-exporter")
    stack.wait_for_metric('wordfleet_device_connected{device="pi2"} == 1')
    stack.wait_for_metric('absent(ALERTS{alertname="PiDown"})')
    wait_until(lambda: read_last_round(stack)["devices"] == 3)


def assert_run_fits_pi_zero2_memory(stack, pi_count):
    stack.wait_for_metric("wordfleet_run_finished == 1", 400)
    containers = stack.inspect_containers()
    for pi_number in range(1, pi_count + 1):
        pair = containers[f"pi{pi_number}"], containers[f"pi{pi_number}-exporter"]
        assert sum(container["HostConfig"]["MemorySwap"] for container in pair) == 300_000_000
        for container in pair:
            assert container["State"]["Running"]
            assert (container["State"]["OOMKilled"], container["RestartCount"]) == (False, 0)
            assert _count_oom_kills(container) == 0


def read_last_round(stack):
    lines = stack.run_compose(
        "exec", "-T", "aggregator", "tail", "-n2", "/runs/latest/rounds.jsonl"
    )
    return json.loads(lines.splitlines()[0])


def _count_oom_kills(container):
    """Read the cgroup's OOM kill counter, which includes killed health checks."""
    script = "cd /sys/fs/cgroup; cat memory.events || cat memory/memory.oom_control"
    fields = run_docker("exec", container["Id"], "sh", "-c", script).split()
    return int(fields[fields.index("oom_kill") + 1])
