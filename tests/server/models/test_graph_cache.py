import psutil

from tests.support import TINY_SETTINGS
from wordfleet.recipe import Recipe
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture


def test_mispredicted_spec_is_compiled_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    predicted_spec, actual_spec = (
        Architecture.from_recipe(Recipe.load().with_overrides(TINY_SETTINGS), vocabulary_size)
        for vocabulary_size in (900, 60)
    )
    initial_children = set(psutil.Process().children())
    with GraphCache(predicted_spec) as graph_cache:
        assert set(psutil.Process().children()) - initial_children
        graphs = graph_cache.get_graphs(actual_spec)
    with GraphCache(predicted_spec) as graph_cache:
        assert not set(psutil.Process().children()) - initial_children
        assert (
            graph_cache.get_graphs(actual_spec) == graphs != graph_cache.get_graphs(predicted_spec)
        )
