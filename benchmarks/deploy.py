"""Measures a deploy after a one-line change, a deploy with no change, and a check of 50 hosts.

It runs an installed wheel against the tests' virtual hosts, so it needs root and Docker. Linux
only.
"""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from tests.support import ROOT
from tests.support.fleet_project import FleetProject, generate_text
from tests.support.ssh_hosts import VirtualHost, VirtualNetwork
from wordfleet.cli.output import print_status

_BATCH_SIZE, _RESPONSIVE_HOST_COUNT, _UNRESPONSIVE_HOST_COUNT, _TIMEOUT_SECONDS = 5, 40, 10, 10


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.monotonic()
    function()
    return round(time.monotonic() - start_time, 2)


def measure_deploys() -> dict[str, Any]:
    """Deploy to one full batch of Pis, which alternate between Docker's two image stores."""
    with VirtualNetwork() as network:
        pis = [
            VirtualHost(network, f"pi{index}", containerd=bool(index % 2))
            for index in range(_BATCH_SIZE)
        ]
        for seed, pi in enumerate(pis):
            pi.write_file("/home/pi/text/notes.txt", generate_text(seed))
        project = FleetProject(
            network, hosts=[pi.alias for pi in pis], text="text", batch=_BATCH_SIZE
        )
        wheel_directory = network.directory / "wheel"
        install_arguments = [
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--compile-bytecode",
            "--link-mode=copy",
        ]
        subprocess.run(
            [ROOT / ".tools/bin/uv", *install_arguments, "--target", wheel_directory, ROOT],
            check=True,
            cwd=ROOT,
        )
        project.environment["PYTHONPATH"] = str(wheel_directory)

        def run_deploy(expected_result: str) -> None:
            assert set(project.collect_host_results("deploy").values()) == {expected_result}

        def measure_step(step: Callable[[], object]) -> dict[str, Any]:
            initial_bytes = [pi.read_received_bytes() for pi in pis]
            elapsed_seconds = measure_seconds(step)
            received_bytes = [
                pi.read_received_bytes() - initial
                for pi, initial in zip(pis, initial_bytes, strict=True)
            ]
            return {"seconds": elapsed_seconds, "most_bytes_to_a_pi": max(received_bytes)}

        print_status("Deploying to bare hosts")
        results: dict[str, Any] = {"first": measure_step(lambda: run_deploy("updated"))}
        project.wait_for_result("001")
        print_status("Deploying no change")
        durations = [measure_seconds(lambda: run_deploy("unchanged")) for _ in range(5)]
        results["no_change"] = {"median_seconds": statistics.median(durations), "all": durations}
        print_status("Deploying a one-line change")
        with (wheel_directory / "wordfleet_client/training/trainer.py").open("a") as source:
            source.write(f"CHANGED = {network.name!r}\n")
        results["one_line"] = measure_step(lambda: run_deploy("updated"))

        print_status("Sending the same image with docker save")
        image = project.run_fleet_command("status")["hosts"]["pi0"]["image"]
        pipeline = 'docker save "$0" | ssh -F "$1" pi0 sudo docker load >&2'
        command = ["sh", "-c", pipeline, image, network.ssh_config]
        results["docker_save"] = measure_step(lambda: subprocess.run(command, check=True))
    docker_save_bytes, deploy_bytes = (
        results[key]["most_bytes_to_a_pi"] for key in ("docker_save", "one_line")
    )
    return results | {"times_fewer_bytes": round(docker_save_bytes / deploy_bytes)}


def measure_check() -> dict[str, Any]:
    print_status(f"Checking {_RESPONSIVE_HOST_COUNT + _UNRESPONSIVE_HOST_COUNT} hosts")
    with VirtualNetwork() as network:
        names = [
            VirtualHost(network, f"pi{index}").alias for index in range(_RESPONSIVE_HOST_COUNT)
        ]
        names += [
            f"127.0.0.1:{network.open_unresponsive_port()}" for _ in range(_UNRESPONSIVE_HOST_COUNT)
        ]
        project = FleetProject(network, hosts=names, text="/etc/hosts", timeout=_TIMEOUT_SECONDS)
        checks_by_host: dict[str, Any] = {}
        elapsed_seconds = measure_seconds(
            lambda: checks_by_host.update(
                project.run_fleet_command("check", expected_status=1)["hosts"]
            )
        )
    blocked_hosts = [
        name
        for name, checks in checks_by_host.items()
        if any(problem["blocks"] for problem in checks.values())
    ]
    assert blocked_hosts == names[_RESPONSIVE_HOST_COUNT:]
    return {
        "hosts": len(names),
        "silent": len(blocked_hosts),
        "timeout": _TIMEOUT_SECONDS,
        "seconds": elapsed_seconds,
    }


if __name__ == "__main__":
    print(json.dumps(measure_deploys() | {"check": measure_check()}, indent=1))
