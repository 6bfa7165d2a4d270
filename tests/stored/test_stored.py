"""Files that an earlier version stored open in this version without loss."""

import hashlib
import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import COMMAND, find_free_port, run_wordfleet, wait_until
from wordfleet import Predictor
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_server.privacy.accountant import PrivacyCost
from wordfleet_server.privacy.ledger import PrivacyLedger

FIXTURE_DIRECTORIES = sorted(file.parent for file in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(params=FIXTURE_DIRECTORIES, ids=lambda directory: directory.name)
def stored_fixture(request, tmp_path):
    directory = shutil.copytree(request.param, tmp_path / "stored")
    return directory, json.loads((directory / "expected.json").read_text())


def test_fixture_directories_exist():
    assert FIXTURE_DIRECTORIES


@pytest.mark.parametrize("name", ["run", "ngram"])
def test_stored_model_gives_the_same_suggestions_and_scores(stored_fixture, name):
    directory, expected = stored_fixture
    predictor = Predictor.load(directory / name)
    for prompt, suggestions in expected[name]["suggestions"].items():
        assert predictor.suggest(prompt) == suggestions
    scores = run_wordfleet("evaluate", name, "--json", cwd=directory).json
    assert "keystrokes_saved" in scores  # This key proves that the text was scored again.
    assert scores["top1"] == pytest.approx(expected[name]["top1"])


def test_stored_run_resumes_from_its_checkpoint(stored_fixture):
    run_directory = RunDirectory(stored_fixture[0] / "run")
    stored_records = run_directory.read_records()
    run_wordfleet(
        "emulate",
        "--out",
        "run",
        "--resume",
        "--rounds",
        len(stored_records) + 2,
        cwd=stored_fixture[0],
    )
    *retained_records, resumed_record, _ = run_directory.read_records()
    assert retained_records == stored_records
    assert resumed_record["loss"] < 1.1 * stored_records[-1]["loss"] < stored_records[0]["loss"]


def test_a_device_keeps_its_splits_and_its_model(stored_fixture, tmp_path):
    directory, expected = stored_fixture
    assert (
        LocalDataset(directory / "text.jsonl", directory / "device" / "cache").words_by_split
        == expected["words"]
    )
    assert (
        LocalDataset(directory / "text.jsonl", tmp_path / "fresh").words_by_split
        != expected["words"]
    )
    assert Predictor.load(directory / "device").suggest("") == expected["run"]["suggestions"][""]


def test_device_state_keeps_surviving_splits_and_purges_the_rest(stored_fixture):
    path, cache = stored_fixture[0] / "text.jsonl", stored_fixture[0] / "device" / "cache"

    def read_ledger():
        content = (cache / "splits.v1").read_bytes()
        return {
            content[offset : offset + 8]: content[offset + 8]
            for offset in range(0, len(content), 9)
        }

    def compute_digests(lines):
        messages = [json.loads(line)["text"].casefold() for line in lines]
        sentences = [message.replace(",", "").replace(".", "") for message in messages]
        return {hashlib.sha256(text.encode()).digest()[:8] for text in messages + sentences}

    lines, old_ledger = path.read_text().splitlines(keepends=True), read_ledger()
    # The fixture omits the copies of the text that version 0.1 made at each start.
    for name in ("messages", "messages.draft", "sentences", "train.ids", "test.tokens"):
        (cache / name).write_text(lines[0])
    path.write_text("".join(lines[1::2]))
    LocalDataset(path, cache)
    surviving = compute_digests(lines[1::2])
    expected = {digest: split for digest, split in old_ledger.items() if digest in surviving}
    assert set(expected.values()) == {0, 1, 2}
    assert len(expected) < len(old_ledger)
    assert read_ledger() == expected
    (backup,) = cache.glob("file-splits.v1.*")
    assert {file.name for file in cache.iterdir()} == {backup.name, "fingerprint.v1", "splits.v1"}
    records = backup.read_bytes()
    backup_splits = {
        records[offset : offset + 8]: records[offset + 8] for offset in range(0, len(records), 9)
    }
    assert backup_splits.items() <= expected.items()


def test_stored_ledger_keeps_its_privacy_costs(stored_fixture):
    assert PrivacyLedger.from_fleet(stored_fixture[0]).read_costs() == {
        "stored": PrivacyCost(2.0, 1.0, 1)
    }


def test_fleet_trains_with_stored_keys_job_and_device_state(stored_fixture):
    directory, port = stored_fixture[0], find_free_port()
    keys = {file: file.read_bytes() for file in directory.glob("keys/**/key.pem")}
    # Issuing the identities renews their certificates, as a deploy would.
    authority = CertificateAuthority(directory / "keys")
    aggregator_arguments = [
        "aggregator",
        f"--keys={authority.issue_aggregator_identity().directory}",
        "--order=order.json",
    ]
    aggregator_arguments += ["--runs=fleet", "--host=127.0.0.1", f"--port={port}"]
    device_arguments = [
        "device",
        f"--keys={authority.issue_device_identity('pi').directory}",
        "--text=text.jsonl",
    ]
    device_arguments += ["--state=device", f"--aggregator=127.0.0.1:{port}"]
    assert {file: file.read_bytes() for file in directory.glob("keys/**/key.pem")} == keys
    with ExitStack() as stack:
        for command in (
            [*aggregator_arguments, f"--metrics-port={find_free_port()}"],
            device_arguments,
        ):
            process = stack.enter_context(subprocess.Popen([*COMMAND, *command], cwd=directory))
            stack.callback(process.terminate)
        run_directory = RunDirectory(directory / "fleet" / "latest")
        assert wait_until(run_directory.read_records)[0]["by_device"].keys() == {"pi"}
        assert run_directory.read_metadata()["recipe"]["hidden"] == 16
