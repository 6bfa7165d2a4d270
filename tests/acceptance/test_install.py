"""Installing wordfleet outside the checkout, from a wheel or from a git URL.

The git URL installs the last commit. Libraries come from the package index, unlocked.
"""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, TINY_ARGUMENTS, find_free_port
from tests.support.fleet_project import FleetProject, generate_text
from tests.support.ssh_hosts import VirtualHost, VirtualNetwork

pytestmark = pytest.mark.acceptance

UV = [sys.executable, "-m", "uv"]
INPUT_TEXT = "the farmer walked to "


class Installation:
    """A new virtual environment. pip installs wordfleet; uv, which is faster, its dependencies."""

    def __init__(self, directory, source, extra=""):
        self.directory, self.python = directory, directory / "venv/bin/python"
        self.command = [directory / "venv/bin/wordfleet"]
        requirement = f"wordfleet{f'[{extra}]' if extra else ''} @ {source}"
        self.run_command(*UV, "venv", "--seed", "--python", sys.executable, "venv")
        self.run_command(*UV, "pip", "install", "--python", self.python, requirement)
        self.run_command(
            self.python, "-m", "pip", "install", "--force-reinstall", "--no-deps", requirement
        )

    def run_command(self, *command, expected_status=0):
        completed_process = subprocess.run(
            list(map(str, command)), cwd=self.directory, input="", capture_output=True, text=True
        )
        assert completed_process.returncode == expected_status, completed_process.stderr
        return completed_process.stderr if expected_status else completed_process.stdout

    def run_wordfleet_json(self, *arguments):
        return json.loads(self.run_command(*self.command, *arguments, "--json"))

    def get_install_command(self, extra, *arguments):
        """Run a command that needs the missing `extra`, and return the command in its error."""
        error = self.run_command(*self.command, *arguments, expected_status=1)
        assert f"needs the {extra} extra: " in error
        return shlex.split(error.partition(" extra: ")[2])


@pytest.fixture(autouse=True)
def _isolate_from_checkout(trained_run, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Install URLs by source. uv builds the wheel from the sdist, which tests that too."""
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--quiet", "--out-dir", directory], cwd=ROOT, check=True)
    subprocess.run(["git", "clone", "--quiet", ROOT, directory / "clone"], check=True)
    return {
        "wheel": next(directory.glob("*.whl")).as_uri(),
        "git": f"git+{directory.as_uri()}/clone",
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_suggests_and_deploys(source, sources, corpus, tmp_path):
    installation = Installation(tmp_path, sources[source], "server")
    module_path = installation.run_command(
        installation.python, "-c", "import wordfleet; print(wordfleet.__file__)"
    )
    assert module_path.startswith(str(tmp_path))
    installation.run_wordfleet_json(
        "emulate", corpus, "--devices", 2, "--out", "run", *TINY_ARGUMENTS
    )
    assert installation.run_wordfleet_json("suggest", "run", INPUT_TEXT)["suggestions"][0] == "the"

    installation.run_command(*installation.get_install_command("deploy", "fleet", "status"))
    with VirtualNetwork() as network:
        (pi := VirtualHost(network, "pi1")).write_file("/home/pi/text/notes.txt", generate_text(1))
        project = FleetProject(network, hosts="pi1", text="~/text")
        project.command = installation.command
        assert project.collect_host_results("deploy") == {"aggregator": "updated", "pi1": "updated"}
        project.wait_for_result("001")
        assert pi.run_script(f"wordfleet-suggest '{INPUT_TEXT}'").split()[0] == "the"


def test_base_install_uses_a_run_and_other_commands_name_their_extra(
    sources, corpus, trained_run, tmp_path
):
    installation = Installation(tmp_path, sources["wheel"])
    assert installation.run_wordfleet_json("inspect", corpus)["authors"]
    assert (
        installation.run_wordfleet_json("suggest", trained_run[0], INPUT_TEXT)["suggestions"][0]
        == "the"
    )
    assert installation.run_wordfleet_json("evaluate", trained_run[0])["top1"] > 0.3
    for extra, command in {
        "server": "emulate --out run",
        "client": "device --aggregator 127.0.0.1 --keys keys --text text --state state",
        "deploy": "fleet status",
    }.items():
        install_command = installation.get_install_command(extra, *command.split())
        assert install_command[-1] == f"wordfleet[{extra}] @ {sources['wheel']}"
    assert [path.name for path in tmp_path.iterdir()] == ["venv"]


@pytest.mark.parametrize(
    ("extra", "packages"),
    [
        ("client", ["wordfleet", "wordfleet_client"]),
        ("deploy", ["wordfleet_deploy"]),
        ("server", ["wordfleet_server"]),
    ],
)
def test_each_extra_provides_all_imports_of_its_packages(
    extra, packages, sources, corpus, tmp_path
):
    installation = Installation(tmp_path, sources["wheel"], extra)
    missing_modules = installation.run_command(
        installation.python, ROOT / "tests/deploy/containers/import_all.py", *packages
    )
    assert set(missing_modules.split()) <= {"ray"}
    if extra == "server":
        ray_arguments = (
            "simulate",
            corpus,
            "--ray",
            f"127.0.0.1:{find_free_port()}",
            "--out",
            "run",
        )
        installation.run_command(*installation.get_install_command("ray", *ray_arguments))
        assert "No Ray cluster responds" in installation.run_command(
            *installation.command, *ray_arguments, expected_status=1
        )
