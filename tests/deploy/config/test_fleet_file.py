"""Parsing and validating fleet.toml."""

import re

import pytest

from tests.support import ROOT, run_wordfleet
from wordfleet import WordfleetError
from wordfleet_deploy.config import FleetFile
from wordfleet_deploy.config.hosts import Destination, expand_host_range
from wordfleet_deploy.config.schema import TABLES, FleetSettings


def load_fleet_file(tmp_path, text):
    (tmp_path / "fleet.toml").write_bytes(text.encode())
    return FleetFile.load(tmp_path / "fleet.toml")


@pytest.mark.parametrize(
    ("specification", "destination", "name"),
    [
        ("pi@kitchen.local", Destination("kitchen.local", "pi"), "kitchen"),
        (" shed:2222 ", Destination("shed", None, 2222), "shed:2222"),
        ("ssh://me@uni.edu@shed:22", Destination("shed", "me@uni.edu", 22), "shed:22"),
        ("ssh pi@shed -p 2222", Destination("shed", "pi", 2222), "shed:2222"),
        ("pi@[::1]:2222", Destination("::1", "pi", 2222), "::1:2222"),
        ("küche", Destination("küche"), "küche"),
    ],
)
def test_destination_parses_each_supported_format(specification, destination, name):
    assert Destination.from_string(specification) == destination
    assert Destination.from_string(str(destination)) == destination
    assert destination.name == name


@pytest.mark.parametrize(
    "specification", ["-oProxyCommand=id", "a b", "a, b", "$(id)", "a:0", "a:99999"]
)
def test_invalid_destination_is_rejected(specification):
    with pytest.raises(WordfleetError, match="is not a host"):
        Destination.from_string(specification)


def test_host_ranges_keep_zero_padding_and_form_a_product():
    assert expand_host_range("pi[08-10].local") == ["pi08.local", "pi09.local", "pi10.local"]
    assert expand_host_range("r[1:2]p[9..10]") == ["r1p9", "r1p10", "r2p9", "r2p10"]
    for specification in ("pi[5-1]", "pi[1-999999999]", "[1-400][1-400][1-400]"):
        with pytest.raises(WordfleetError, match="at most 500"):
            expand_host_range(specification)


def test_pi_inherits_fleet_defaults_unless_overridden(tmp_path):
    fleet = load_fleet_file(
        tmp_path,
        '\ufeffhosts = "pi[1-2].local"\r\nuser = "pi"\r\nupload = "texts/{name}"\r\n'
        'jump = "gate"\r\naggregator = "me@server"\r\n'
        '[[pi]]\r\nhost = "ann@study"\r\ntext = "notes"\r\n',
    )
    assert [(pi.name, str(pi.destination), pi.jump, pi.text, pi.upload) for pi in fleet.pis] == [
        ("pi1", "pi@pi1.local", "gate", None, tmp_path / "texts/pi1"),
        ("pi2", "pi@pi2.local", "gate", None, tmp_path / "texts/pi2"),
        ("study", "ann@study", "gate", "notes", None),
    ]
    assert fleet.aggregator.destination == Destination("server", "me")
    machines = fleet.find_machines(["pi[1-2]", "ann@study", "pi1.local"])
    assert [machine.name for machine in machines] == ["pi1", "pi2", "study"]
    with pytest.raises(WordfleetError, match="Did you mean study"):
        fleet.find_machines(["stduy"])


def test_owner_columns_and_secure_only_are_per_pi(tmp_path):
    fleet = load_fleet_file(
        tmp_path,
        'hosts = "a"\ntext = "t"\nowner = ["Ann", "-a b"]\ntext_column = "b"\nsecure_only = true\n'
        '[[pi]]\nhost = "b"\neveryone = true\nauthor_column = "who"\nsecure_only = false\n'
        '[[pi]]\nhost = "c"\nowner = "Cy"\ntext_column = "said"\nsuggest_port = 0\n',
    )
    assert [(pi.selection_arguments, pi.secure_only, pi.suggest_port) for pi in fleet.pis] == [
        (["--owner=Ann", "--owner=-a b", "--text-column=b"], True, None),
        (["--everyone", "--author-column=who", "--text-column=b"], False, None),
        (["--owner=Cy", "--text-column=said"], True, 0),
    ]


def test_recipe_and_word_list_paths_are_relative_to_the_fleet_file(tmp_path):
    (tmp_path / "small.toml").write_text("hidden = 64\nrounds = 5")
    text = (
        'hosts = ["a"]\ntext = "t"\nrecipe = "small.toml"\n[set]\nrounds = 7\nword_list = "w.txt"'
    )
    recipe = load_fleet_file(tmp_path, text).load_recipe()
    assert (recipe.hidden, recipe.rounds, recipe.word_list) == (64, 7, str(tmp_path / "w.txt"))


_VALID_PREFIX = '# Comment\nhosts = [\n  "a",\n]\ntext = "t"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '# host = 1\n\nhost = [\n"a",\n]',
            "line 3: There is no setting 'host'. Did you mean hosts?",
        ),
        (
            _VALID_PREFIX + '[[pi]]\nhost = "b"\n[[pi]]\nhots = "c"',
            "line 9: There is no setting 'hots'. Did you mean host?",
        ),
        (
            _VALID_PREFIX + "[agregator]\nport = 1",
            "line 6: There is no setting 'agregator'. Did you mean aggregator?",
        ),
        (
            _VALID_PREFIX + "[set]\nrouns = 1",
            "line 7: There is no setting 'rouns'. Did you mean rounds?",
        ),
        (
            _VALID_PREFIX + "[set]\nseed = 1\nrounds = 0\nsteps = 5",
            "line 8: The setting rounds can't be 0",
        ),
        (_VALID_PREFIX + "[set]\nrounds = 'x'\nhidden = -1", "line 8: The setting hidden"),
        (
            _VALID_PREFIX + "[set]\nseed = 1\nsampled_words = 10\nrounds = 9",
            "line 8: sampled_words is",
        ),
        (_VALID_PREFIX + 'recipe = "nope"', "line 6: There is no recipe 'nope'"),
        (
            _VALID_PREFIX + "[aggregator]\nbatch = 2",
            "line 7: batch is inside [aggregator]. Move it",
        ),
        (_VALID_PREFIX + "batch = 0", "line 6: batch can't be 0."),
        (_VALID_PREFIX + '[[pi]]\nname = "b"', "line 6: This table has no host."),
        (_VALID_PREFIX + '[[pi]]\nhost = "pi@A"\nname = "b"', "line 7: b is listed twice."),
        (_VALID_PREFIX + '[[pi]]\nhost = "b"\nname = "x\\ny"', "line 8: name can't be"),
        (_VALID_PREFIX + '[[pi]]\nhost = "aggregator"', "can't be named aggregator"),
        (_VALID_PREFIX + 'corpus = "c"', "text and corpus can't be used together"),
        (
            _VALID_PREFIX + '[[pi]]\nhost = "b"\nowner = "B"\neveryone = true',
            "line 6: owner and everyone",
        ),
        (_VALID_PREFIX + "suggest_port = 80", "line 6: Ports below 1024"),
        ('hosts = ["a"]', "line 1: a has no text."),
        ("hosts = [“a”]", "at line 1"),
        (_VALID_PREFIX + "rounds = 5", "line 6: rounds is a setting of the recipe"),
        (_VALID_PREFIX + '[[pi]]\nhost = "b"\nuser = "ann"', "line 8: Write the user in the host"),
        (_VALID_PREFIX + '[[pi]]\nhost = "a:22"', "a:22 is listed twice"),
        (_VALID_PREFIX + 'deal = "most-prolific"', "deal needs a corpus"),
        ("", "lists 0 Pis"),
    ],
)
def test_validation_error_has_line_number_and_fix(tmp_path, text, message):
    for newline in ("\n", "\r\n"):
        with pytest.raises(WordfleetError, match=re.escape(message)):
            load_fleet_file(tmp_path, text.replace("\n", newline)).load_recipe()


def test_example_file_loads_and_documents_every_setting():
    example = ROOT / "fleet.example.toml"
    assert [pi.name for pi in FleetFile.load(example).pis] == ["pi01", "pi02", "pi03"]
    documented_keys = set(
        re.findall(r"^(?:# )?\[*(\w+)(?: =|\])", example.read_text(), re.MULTILINE)
    )
    assert documented_keys >= {
        key for table in (FleetSettings, *TABLES.values()) for key in table.model_fields
    }


def test_missing_file_error_suggests_init_and_init_never_overwrites(tmp_path):
    assert (
        "wordfleet fleet init"
        in run_wordfleet("fleet", "deploy", expected_status=1, cwd=tmp_path).stderr
    )
    run_wordfleet("fleet", "init", cwd=tmp_path)
    assert len(FleetFile.load(tmp_path / "fleet.toml").pis) == 3
    assert (
        "exists already" in run_wordfleet("fleet", "init", expected_status=1, cwd=tmp_path).stderr
    )
