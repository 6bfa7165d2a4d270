"""Fixtures that the tests of all packages share."""

import os

import pytest
from hypothesis import settings

from tests.support import TINY_ARGUMENTS, run_wordfleet, write_corpus

pytest_plugins = ["tests.support.monitoring_fixtures", "tests.support.scheduling"]

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_directories(tmp_path_factory):
    """Redirect the XDG directories. WORDFLEET_TEST_CACHE names a cache that outlives the run."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share one graph cache.
        base_directory = base_directory.parent
    persistent_cache = os.environ.get("WORDFLEET_TEST_CACHE")
    os.environ["XDG_CACHE_HOME"] = persistent_cache or str(base_directory / "cache")
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "chat.jsonl")


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, corpus):
    """The directory of a finished run with two devices, and its `emulate --json` output."""
    run_directory = tmp_path_factory.mktemp("trained") / "run"
    completed_process = run_wordfleet(
        "emulate", corpus, "--devices", 2, "--out", run_directory, "--json", *TINY_ARGUMENTS
    )
    return run_directory, completed_process.json


@pytest.fixture
def fleet_grid(authority):
    """A listening `FleetGrid` whose identity is issued by the `authority` fixture."""
    from wordfleet_server.transport.grid import FleetGrid

    with FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", 0) as grid:
        yield grid
