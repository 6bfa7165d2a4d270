import pytest

from wordfleet import WordfleetError
from wordfleet.recipe import Recipe


def test_recipe_file_overrides_only_its_own_settings(tmp_path):
    (file := tmp_path / "mine.toml").write_text("\ufeffhidden = 64\r\n")
    assert Recipe.load(str(file)) == Recipe.load().with_overrides(["hidden=64"]) != Recipe.load()


def test_later_overrides_take_precedence_and_are_normalized():
    recipe = Recipe.load().with_overrides(["Device-Rate = 1e-1", "rounds=5", "pacing=no"], rounds=7)
    assert (recipe.device_rate, recipe.rounds, recipe.pacing) == (0.1, 7, False)


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("hiden=3", "no setting 'hiden'. Did you mean hidden"),
        ("rounds", "key=value"),
        ("rounds=0", "rounds can't be '0'.*greater than or equal to 1"),
        ("dropout=0,1", "dropout can't be '0,1'"),
        ("hidden=64,128", "valid integer, with no comma .*sweep"),
        ("device_rate=nan", "device_rate can't be"),
        ("vocabulary=70000", "65535"),
        ("sampled_words=100", "384 or more"),
    ],
)
def test_invalid_setting_raises_actionable_error(setting, expected_message):
    with pytest.raises(WordfleetError, match=expected_message):
        Recipe.load().with_overrides([setting])


def test_invalid_recipe_file_raises_actionable_error(tmp_path):
    with pytest.raises(WordfleetError, match="one of: central, default"):
        Recipe.load("best")
    (file := tmp_path / "bad.toml").write_text("rounds: 5")
    with pytest.raises(WordfleetError, match="line 1"):
        Recipe.load(str(file))
    file.write_text("[training]\nrounds = 5")
    with pytest.raises(WordfleetError, match=r"\[training\]. Delete that heading"):
        Recipe.load(str(file))
    file.write_text("pacing = 80")
    with pytest.raises(WordfleetError, match="pacing can't be 80"):
        Recipe.load(str(file))
    with pytest.raises(WordfleetError, match="no recipe '~mine"):
        Recipe.load("~mine.toml")


def test_recipe_file_keys_are_normalized_and_base_may_be_default(tmp_path):
    (file := tmp_path / "mine.toml").write_text('base = "Default"\nDP-epsilon = 2')
    assert Recipe.load(str(file)) == Recipe.load("private").with_overrides(dp_epsilon=2)
