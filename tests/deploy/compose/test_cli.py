"""`wordfleet compose`, judged by what Compose itself makes of the files."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.containers.stand_ins import require_docker, run_docker
from tests.support import ROOT, run_wordfleet
from wordfleet_deploy.compose import project
from wordfleet_deploy.containers import build_context


@pytest.fixture
def folder(tmp_path):
    project.create_project(tmp_path / "fleet")
    return tmp_path / "fleet"


def overridden(folder, *options):
    require_docker()
    run_wordfleet("compose", "override", *options, cwd=folder)
    return json.loads(run_docker("compose", "config", "--format=json", cwd=folder))


@pytest.mark.parametrize("pis", [1, 3, 100])
def test_the_override_gives_that_many_pis_each_with_its_own_volumes(folder, pis):
    services = overridden(folder, "--pis", pis)["services"]
    names = [f"pi{number + 1}" for number in range(pis)]
    assert {name for name in services if name.startswith("pi")} == {
        name + role for name in names for role in ("", "-exporter")
    }
    assert services["setup"]["environment"]["WORDFLEET_PIS"] == str(pis)
    filled = {volume["source"] for volume in services["setup"]["volumes"]}
    for name in names:
        mounted = {volume["source"] for volume in services[name]["volumes"]}
        assert mounted == {f"{name}-{part}" for part in ("keys", "text", "state", "status")}
        assert {f"{name}-keys", f"{name}-text"} <= filled
        assert services[name]["read_only"]


def test_each_folder_is_a_fleet_of_its_own(folder):
    settings = overridden(folder)
    assert settings["volumes"]["runs"]["name"] == "fleet_runs"
    assert settings["services"]["pi1"]["image"] == "fleet-client"


def test_pis_take_the_boards_in_turn(folder):
    services = overridden(folder, "--board", "pi5", "--board", "Pi-Zero2")["services"]
    assert [services[name]["cpus"] for name in ("pi1", "pi2", "pi3")] == [2, 0.4, 2]
    assert sum(int(services[name]["mem_limit"]) for name in ("pi2", "pi2-exporter")) == 300e6


def test_a_users_own_override_file_is_kept(folder):
    (path := folder / "docker-compose.override.yml").write_text("services: {}\n")
    assert (
        "your own file"
        in run_wordfleet("compose", "override", cwd=folder, expected_status=1).stderr
    )
    assert path.read_text() == "services: {}\n"


def test_mistakes_get_their_fix(folder):
    def refused(*arguments, cwd=folder):
        return run_wordfleet("compose", *arguments, cwd=cwd, expected_status=1).stderr

    assert "pi-zero2, pi3, pi4, pi5" in refused("override", "--board", "pi2")
    assert "wordfleet compose init" in refused("override", cwd=folder.parent)
    assert "not an empty folder" in refused("init", folder)
    assert "not an empty folder" in refused("model", folder)


def test_there_is_no_model_before_the_first_start(folder):
    require_docker()
    variables = os.environ | {"COMPOSE_PROJECT_NAME": "wordfleet-test-never-started"}
    done = run_wordfleet("compose", "model", "run", cwd=folder, env=variables, expected_status=1)
    assert "never started" in done.stderr
    assert not (folder / "run").exists()


def test_an_installed_wheel_writes_what_a_checkout_does(folder, tmp_path):
    build = [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    (tmp_path / "installed" / "wordfleet" / "from-the-wheel.txt").touch()
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    run_wordfleet("compose", "init", "copy", cwd=tmp_path, env=variables)
    (tmp_path / "copy/core/wordfleet/from-the-wheel.txt").unlink()

    def contents(top):
        return {p.relative_to(top): p.read_bytes() for p in top.rglob("*") if p.is_file()}

    assert contents(tmp_path / "copy") == contents(folder)
    assert len(contents(folder)) > len(build_context.list_context_files("server")) > 100
