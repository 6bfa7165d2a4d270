import pytest

from wordfleet import WordfleetError
from wordfleet_server.sweep.parameter_grid import GridPoint, ParameterGrid, parse_assignments


def expand_grid(*assignments, **options):
    return ParameterGrid(
        values_by_setting=parse_assignments(assignments), **options
    ).expand_points()


def test_every_setting_is_tried_before_the_next_seed():
    labels = [point.label for point in expand_grid("hidden=8,16", "rounds=3", "seed=0,1")]
    assert labels == ["hidden=8 seed=0", "hidden=16 seed=0", "hidden=8 seed=1", "hidden=16 seed=1"]


@pytest.mark.parametrize(
    "assignments",
    [
        ["Device-Rate = 1, 2,"],
        ["device_rate=[1, 2]"],
        ["device_rate=1", "device_rate=2"],
        ["device_rate=1,1.0,2"],
    ],
)
def test_equivalent_assignment_syntaxes_give_the_same_grid(assignments):
    assert [point.key for point in expand_grid(*assignments)] == [
        point.key for point in expand_grid("device_rate=1,2")
    ]


def test_point_key_depends_on_its_recipe_and_not_on_the_rest_of_the_grid(tmp_path):
    assert expand_grid("hidden=8")[0].key == expand_grid("hidden=8,16", "seed=0,1")[0].key
    keys = set()
    for hidden in (8, 16):
        (tmp_path / "mine.toml").write_text(f"hidden = {hidden}")
        keys |= {point.key for point in expand_grid(recipes=[str(tmp_path / "mine.toml")])}
    assert len(keys) == 2


def test_directory_name_prevents_path_traversal():
    assert GridPoint("../../a /b", "1f", []).directory_name == "a_b.1f"


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["hidden=8,none"], "In the run with hidden=none: The setting hidden"),
        (["hiden=8"], "Did you mean hidden"),
        (["hidden"], "Write key=value,value"),
        ([f"{key}={list(range(1, 99))}" for key in ("hidden", "steps", "seed")], "limit is 10,000"),
    ],
)
def test_invalid_grid_raises_a_specific_error(assignments, message):
    with pytest.raises(WordfleetError, match=message):
        expand_grid(*assignments)


def test_resolved_grid_is_independent_of_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text("hidden = 8")
    (tmp_path / "words.txt").write_text("tea jam")
    monkeypatch.chdir(tmp_path)
    grid = ParameterGrid(
        "simulate", ["mine.toml", "plain"], parse_assignments(["word_list=words.txt,corpus"])
    )
    keys, resolved_grid = [point.key for point in grid.expand_points()], grid.resolve_paths()
    monkeypatch.chdir(tmp_path.parent)
    assert [point.key for point in resolved_grid.expand_points()] == keys
