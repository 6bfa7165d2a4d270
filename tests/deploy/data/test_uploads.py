"""Filtering of uploads, and the text summaries that a deploy reports."""

import json
import subprocess
import sys
import zipfile
from dataclasses import asdict

import pytest

from tests.support.fleet_project import generate_text
from wordfleet.data import partitioning
from wordfleet.data.splits import SPLITS
from wordfleet.readers import Selection
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_deploy.commands import CommandReport
from wordfleet_deploy.commands.check import add_text_summaries
from wordfleet_deploy.config import FleetFile
from wordfleet_deploy.data.distribution import TextDistributor
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.shell import LocalShell, ScriptError
from wordfleet_deploy.state import DeployState

CHAT = "".join(
    f"12/03/2024, 09:{minute:02} - {author}: We {verb} on day {minute}\n"
    for minute in range(40)
    for author, verb in (("Ann", "zorbled"), ("Bartholomew", "quuxed"))
)


def load_fleet(directory, settings):
    (directory / "fleet.toml").write_text(f'hosts = "pi"\n{settings}')
    return FleetFile.load(directory / "fleet.toml")


@pytest.fixture
def source(tmp_path):
    (source := tmp_path / "text").mkdir()
    (source / "WhatsApp Chat with Bartholomew.txt").write_text(CHAT)
    # A second pass through a table's reader would decode or drop these lines.
    verbatim = "Type &amp;lt; for a bracket\nIt ends with </p>\n[deleted]\nRT @ann: my own line\n"
    (source / "diary.txt").write_text(generate_text(1, 60) + verbatim + "See you soon\n" * 3)
    with zipfile.ZipFile(source / "old.zip", "w") as archive:
        archive.writestr("a.txt", generate_text(2, 30) + "See you soon\n")
        archive.writestr("b.txt", generate_text(3, 30))
        archive.writestr("scan.pdf", "%PDF-1.7")
    # Times descend, so the splits depend on them and not on the order of rows.
    rows = (
        f"{author},{verb} in row {index},{1_700_000_000 - index}\n"
        for index in range(60)
        for author, verb in (("Ann", "zorbled"), ("Bartholomew", "quuxed"))
    )
    (source / "rows.csv").write_text("x,y,time\n" + "".join(rows))
    return source


def read_as_device(source, cache, selection):
    """Return the messages in order, and the count of each word in the training split."""
    dataset = LocalDataset(source, cache, selection)
    vocabulary = ["zorbled", "quuxed", "farmer", "soon", *map(str, range(100))]
    entries = [(split, dataset.words_by_split[split]) for split in SPLITS]
    with dataset.read_messages() as new_messages:
        messages = list(new_messages.texts)
    return messages, entries, dataset.get_word_counts(vocabulary).tolist()


@pytest.mark.parametrize(
    "settings",
    [
        "",
        'owner = "Ann"',
        'owner = "Ann"\nauthor_column = "x"\ntext_column = "y"',
        'everyone = true\nauthor_column = "x"\ntext_column = "y"',
    ],
)
def test_pi_learns_the_same_from_the_filtered_upload(tmp_path, source, settings):
    fleet = load_fleet(tmp_path, f'upload = "text"\n{settings}')
    (pi,) = fleet.pis
    files = TextDistributor(fleet, DeployState(tmp_path)).list_upload_files(pi)
    payload = "".join(name + path.read_text(errors="replace") for name, path in files.items())
    assert "Bartholomew" not in payload
    assert ("quuxed" in payload) == pi.selection.everyone
    assert ("zorbled" in payload) == bool(settings)

    assert pi.selection_arguments == ["--everyone"]
    uploaded = next(iter(files.values())).parent
    actual = read_as_device(uploaded, tmp_path / "actual", Selection(everyone=True))
    assert actual == read_as_device(source, tmp_path / "expected", pi.selection)


def test_partition_has_only_the_owners_words_and_is_deleted_with_its_corpus(tmp_path):
    (tmp_path / "chat.txt").write_text(CHAT)
    fleet = load_fleet(tmp_path, 'corpus = "chat.txt"\nowner = "Ann"')
    (distributor := TextDistributor(fleet, DeployState(tmp_path))).partition_corpus()
    directory = distributor.list_upload_files(fleet.pis[0])["share.json"].parent
    assert {message.split()[1] for _, message in partitioning.read_partition(directory)} == {
        "zorbled"
    }
    TextDistributor(
        load_fleet(tmp_path, 'text = "~/text"'), DeployState(tmp_path)
    ).partition_corpus()
    assert not list((tmp_path / ".wordfleet").rglob("*.jsonl"))


@pytest.mark.parametrize("setting", ["upload", "corpus"])
def test_report_lists_every_file_of_an_unsupported_format(tmp_path, source, setting):
    names = ["letter.doc", *(f"essay {index}.pdf" for index in range(8))]
    for name in names:
        (source / name).write_bytes(b"\0binary")
    fleet = load_fleet(tmp_path, f'{setting} = "text"')
    hosts = [Host(fleet.pis[0], "", "")]
    for unchanged_hosts in ([], hosts):
        report = add_text_summaries(CommandReport(True, {}, ""), fleet, hosts, unchanged_hosts)
        assert [name for name in (*names, "old.zip/scan.pdf") if name not in report.text] == []


def test_summary_that_leaves_a_pi_has_no_author_or_cell(tmp_path):
    (tmp_path / "chat.txt").write_text(CHAT)
    (tmp_path / "rows.csv").write_text("quuxed,Bartholomew\nquuxed,Bartholomew\n")
    for selection, message_count in ((Selection(), 0), (Selection(everyone=True), 80)):
        command = [sys.executable, "-m", "wordfleet.data.summary", tmp_path]
        output = subprocess.check_output([*command, json.dumps(asdict(selection))], text=True)
        assert json.loads(output)["messages"] == message_count
        assert "rows.csv" in output
        assert "Bartholomew" not in output
        assert "quuxed" not in output


def test_host_output_is_printed_with_control_characters_escaped(capsys):
    with pytest.raises(ScriptError, match=r"^\\x1b\[2J$"):
        LocalShell().run_script(r"printf '\033[2J' >&2; exit 1")
    ProgressDisplay().print_text("first\n\x1b]0;title\x07")
    assert capsys.readouterr().err == "first\n\\x1b]0;title\\x07\n"
