"""A project directory with a fleet.toml for test hosts, and helpers that inspect its deploys."""

import json
import os
import random
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import (
    COMMAND,
    ROOT,
    TINY_SETTINGS,
    docker_images,
    find_free_port,
    generate_sentence,
    wait_until,
)
from tests.support.docker_images import run_docker
from wordfleet_deploy.session import Session

DEVICE_DATA_DIRECTORY = "/var/lib/wordfleet/device"
SHELL_UNSAFE_NAME = "it's \"Zoë's\" $(touch pwned) `id` ${HOME}: a,b 名"


def generate_text(seed, line_count=400):
    rng = random.Random(seed)
    return "".join(f"{generate_sentence(rng)}\n" for _ in range(line_count))


def _format_toml_value(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{key} = {_format_toml_value(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class FleetProject:
    """An operator's project. Its directory name has shell metacharacters, to test quoting."""

    def __init__(self, network, **settings):
        self.directory = Path(tempfile.mkdtemp(prefix=SHELL_UNSAFE_NAME, dir=network.directory))
        self.runs_directory = self.directory / ".wordfleet/aggregator/runs"
        self.command = COMMAND
        self.environment = os.environ | docker_images.build_image_environment()
        self.settings = {
            "ssh_config": str(network.ssh_config),
            "set": dict(setting.split("=") for setting in TINY_SETTINGS),
            "aggregator": {"port": find_free_port(), "dashboard_port": find_free_port()},
        }
        self.update_settings(**settings)
        network.exit_stack.callback(self._remove_containers)

    def update_settings(self, **settings):
        """Merge `settings` into fleet.toml. A value of None removes the setting."""
        self.settings = {
            key: value for key, value in (self.settings | settings).items() if value is not None
        }
        lines = (f"{key} = {_format_toml_value(value)}\n" for key, value in self.settings.items())
        (self.directory / "fleet.toml").write_text("".join(lines))

    def run_fleet_command(self, *arguments, expected_status=0):
        """Return the command's JSON output, with its standard error under the key `stderr`."""
        with self.start_fleet_command(
            *map(str, arguments), "--json", stdout=subprocess.PIPE
        ) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == expected_status, stderr + stdout
        return json.loads(stdout) | {"stderr": stderr}

    def run_make_target(self, target):
        """Like `run_fleet_command`, but through the checkout's Makefile."""
        environment = self.environment | {"WORDFLEET_FILE": str(self.directory / "fleet.toml")}
        command = ["make", "--silent", "--no-print-directory", target, "ARGS=--json"]
        completed_process = subprocess.run(
            command, cwd=ROOT, env=environment, input="", capture_output=True, text=True
        )
        assert completed_process.returncode == 0, completed_process.stderr
        return json.loads(completed_process.stdout) | {"stderr": completed_process.stderr}

    def collect_host_results(self, *arguments, expected_status=0):
        hosts = self.run_fleet_command(*arguments, expected_status=expected_status)["hosts"]
        return {name: outcome["result"] for name, outcome in hosts.items()}

    def start_fleet_command(self, *arguments, stdout=subprocess.DEVNULL):
        return subprocess.Popen(
            [*self.command, "fleet", *arguments],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            process_group=0,
            stderr=subprocess.PIPE,
            text=True,
        )

    def read_fleet_status(self):
        return json.loads((self.runs_directory / "status.json").read_text())

    def count_rounds(self, run_name):
        rounds_file = self.runs_directory / run_name / "rounds.jsonl"
        return rounds_file.read_text().count("\n") if rounds_file.exists() else 0

    def wait_for_result(self, run_name):
        """Wait until the run has finished, and return its metadata."""
        metadata_file = self.runs_directory / run_name / "run.json"
        wait_until(
            lambda: metadata_file.exists() and json.loads(metadata_file.read_text()).get("result"),
            240,
        )
        wait_until(lambda: self.read_fleet_status()["stage"].startswith("Idle"))
        return json.loads(metadata_file.read_text())

    def request_prometheus(self, path, **parameters):
        """Send a request to the Prometheus API through the dashboard's port."""
        url = f"http://127.0.0.1:{self.settings['aggregator']['dashboard_port']}/api/v1/{path}"
        return httpx.get(url, params=parameters, trust_env=False).json()["data"]

    def query_prometheus(self, expression):
        rows = self.request_prometheus("query", query=expression)["result"]
        return {row["metric"]["device"]: float(row["value"][1]) for row in rows}

    def list_containers(self):
        """Return the IDs of this project's local containers, by service."""
        label = '{{.Label "com.docker.compose.%s"}}'
        fields = "\t".join((label % "service", "{{.ID}}", label % "project.working_dir"))
        rows = (
            line.split("\t") for line in run_docker("ps", "-a", "--format", fields).splitlines()
        )
        return {row[0]: row[1] for row in rows if row[-1].startswith(str(self.directory))}

    def _remove_containers(self):
        if container_ids := self.list_containers().values():
            label = '{{index .Config.Labels "com.docker.compose.project"}}'
            project = run_docker("inspect", "--format", label, *container_ids).split()[0]
            run_docker("compose", "--project-name", project, "down", "--timeout", "1", cwd="/")


@contextmanager
def connect_host(network, host="a", **settings):
    project = FleetProject(network, hosts=host, corpus="built-in", **settings)
    with Session(project.directory / "fleet.toml") as session:
        session.connect_hosts(pis := session.get_pi_hosts())
        yield pis[0]


def build_image_variant(network, base_image, path, content):
    """Build `base_image` with an executable file of `content` at `path`, and return its tag."""
    context_directory = Path(tempfile.mkdtemp(dir=network.directory))
    (context_directory / "file").write_text(content)
    (context_directory / "file").chmod(0o755)
    (context_directory / "Dockerfile").write_text(f"FROM {base_image}\nCOPY file {path}\n")
    tag = f"wordfleet-test-variant:{network.name}{context_directory.name}"
    run_docker("buildx", "build", "--load", "--tag", tag, context_directory)
    network.exit_stack.callback(run_docker, "rmi", tag)
    return tag


def read_container_start_times(host):
    """Return text that changes whenever a container on `host` is created or started."""
    return host.run_script(
        "docker inspect --format '{{.Id}} {{.State.StartedAt}}' $(docker ps -aq)"
    )


def list_images(host):
    return set(host.run_script("docker images --format '{{.Repository}}:{{.Tag}}'").split())
