"""Runs a simulation on two real Ray nodes, and kills one of them mid-run.

Run it as a script, inside `benchmarks.support.network_isolation`. Its arguments are the output
directory, the round after which to kill the node, and the options of `wordfleet simulate`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support import network_isolation
from tests.support import COMMAND, ROOT, skip_or_fail, wait_until
from wordfleet.storage.run_directory import RunDirectory

_NODE_OPTIONS = {"num_cpus": 1, "include_dashboard": False, "node_ip_address": "127.0.0.1"}


def simulate_with_node_failure(output_directory, after_round, *options):
    if not network_isolation.is_isolation_available():
        skip_or_fail("Ray runs in a network namespace, which needs `unshare` and `ip`")
    command = network_isolation.build_isolated_command(
        sys.executable, "-m", __name__, output_directory, after_round, *options
    )
    with tempfile.TemporaryDirectory(prefix="wf-", dir="/tmp") as temporary_directory:
        environment = network_isolation.build_isolated_environment(Path(temporary_directory))
        completed_process = subprocess.run(
            command, env=environment, cwd=ROOT, capture_output=True, text=True
        )
    assert completed_process.returncode == 0, completed_process.stderr
    return json.loads(completed_process.stdout)


def main(output_directory, after_round, *options):
    from ray.cluster_utils import Cluster

    cluster, run_directory = (
        Cluster(initialize_head=True, head_node_args=_NODE_OPTIONS),
        RunDirectory(Path(output_directory)),
    )
    second_node = cluster.add_node(**_NODE_OPTIONS)
    command = [
        *COMMAND,
        "simulate",
        "--out",
        output_directory,
        "--ray",
        cluster.address,
        "--json",
        *options,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as driver:
        wait_until(
            lambda: (
                driver.poll() is not None or len(run_directory.read_records()) >= int(after_round)
            ),
            900,
        )
        actors = cluster.global_state.actor_table(None).values()
        node_ids = [actor["Address"]["NodeID"] for actor in actors if actor["State"] == "ALIVE"]
        cluster.remove_node(second_node, allow_graceful=False)
        failure_round = len(run_directory.read_records())
        result = json.loads(driver.stdout.read())
    cluster.shutdown()
    assert driver.returncode == 0, result
    print(
        json.dumps(
            {
                "result": result,
                "active_node_count": len(set(node_ids)),
                "failure_round": failure_round,
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
