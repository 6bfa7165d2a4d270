import pytest

from tests.support import TINY_ARGUMENTS, find_free_port, run_wordfleet
from tests.support.ray_cluster import simulate_with_node_failure
from wordfleet.model.artifact import Model


def test_ray_run_matches_a_local_run_despite_a_node_failure(corpus, tmp_path):
    options = [corpus, *TINY_ARGUMENTS, "--rounds=60", "--set=patience=0", "--set=keep=last"]
    local_result = run_wordfleet("simulate", *options, "--out", tmp_path / "local", "--json").json
    ray_result = simulate_with_node_failure(tmp_path / "ray", 3, *options)
    assert ray_result["active_node_count"] == 2
    assert 3 <= ray_result["failure_round"] < 50
    assert ray_result["result"]["perplexity"] == local_result["perplexity"]
    assert (Model.load(tmp_path / "ray").weights == Model.load(tmp_path / "local").weights).all()


@pytest.mark.parametrize(
    ("address", "message"),
    [("local", "is not a Ray address"), ("127.0.0.1:{port}", "No Ray cluster responds")],
)
def test_invalid_or_unreachable_address_is_rejected_immediately(corpus, tmp_path, address, message):
    options = ["--out", tmp_path / "run", "--ray", address.format(port=find_free_port())]
    assert message in run_wordfleet("simulate", corpus, *options, expected_status=1).stderr
    assert not (tmp_path / "run").exists()
