"""After a deletion or an edit, no file of a device holds the text or a digest of it."""

import hashlib
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import COMMAND, ROOT, TINY_SETTINGS, find_free_port, wait_until, write_corpus
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.protocol.messages import SetupRequest, TrainRequest
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.readers import Selection, archives
from wordfleet.readers.file_reader import FileReader
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client import client as client_module
from wordfleet_client.data import dataset, files
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_client.model_replica import ModelReplica
from wordfleet_monitoring import health

SECRET = "The locker opens with zebrafinch, I think."
REPLACEMENT = SECRET.replace("zebrafinch", "woodpecker")
NOTES = "".join(f"We bought {count} bags of rope today\n" for count in range(200))
ALL_TRACES = {"text", "message digest", "sentence digest"}


def list_device_files(directories, pid):
    """Return the files in `directories`, and the unnamed ones that process `pid` has open there."""
    paths = [path for directory in directories for path in directory.rglob("*")]
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if any(map(descriptor.readlink().is_relative_to, directories)):
                paths.append(descriptor)
    return paths


def read_device_files(directories, pid):
    contents = []
    for path in list_device_files(directories, pid):
        with suppress(FileNotFoundError):
            contents += [path.read_bytes()] if path.is_file() else []
    return contents


def find_traces(directories, pid, message=SECRET):
    sentence = message.casefold().replace(",", "").replace(".", "")
    patterns = {
        "text": message.encode(),
        "message digest": hashlib.sha256(message.casefold().encode()).digest()[:8],
        "sentence digest": hashlib.sha256(sentence.encode()).digest()[:8],
    }
    contents = read_device_files(directories, pid)
    return {
        name
        for name, pattern in patterns.items()
        if any(pattern in content for content in contents)
    }


def count_stored_messages(directory, pid, token_count):
    """Decode the token files, where index 0 starts a message. Count messages of this length."""
    message_count = 0
    for content in read_device_files([directory], pid):
        if content.startswith(bytes(4)) and len(content) % 4 == 0:
            start_indices = np.flatnonzero(np.frombuffer(content, np.uint32) == 0)
            message_count += np.sum(
                np.diff(start_indices, append=len(content) // 4) == token_count + 1
            )
    return message_count


@contextmanager
def run_process(*arguments, **options):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def run_device(directory, port, **options):
    keys = CertificateAuthority(directory / "keys").issue_device_identity("pi").directory
    paths = [f"--{name}={directory / name}" for name in ("text", "state", "status")]
    return run_process(
        "device", f"--keys={keys}", f"--aggregator=127.0.0.1:{port}", *paths, **options
    )


def overwrite_in_place(path):
    with path.open("r+") as file:
        content = file.read().replace(SECRET, REPLACEMENT)
        file.seek(0)
        file.write(content)


def overwrite_and_grow(path):
    path.write_text(path.read_text().replace(SECRET, REPLACEMENT) + "One more line\n")


def replace_by_rename(path):
    temporary_path = path.with_name(".swap")
    temporary_path.write_text(path.read_text().replace(SECRET, REPLACEMENT))
    temporary_path.replace(path)


def delete_directory(path):
    shutil.rmtree(path.parent)


CHANGES = [overwrite_in_place, overwrite_and_grow, replace_by_rename, Path.unlink, delete_directory]


@pytest.mark.parametrize("is_connected", [False, True], ids=["aggregator down", "aggregator up"])
def test_running_device_purges_deleted_and_edited_text(tmp_path, is_connected):
    path = write_corpus(
        tmp_path / "text" / "log.jsonl", author_count=1, messages_per_author=300
    ).with_name("a.txt")
    directories, port = [tmp_path / "state", tmp_path / "status"], find_free_port()
    (authority := CertificateAuthority(tmp_path / "keys")).issue_device_identity("pi")
    with ExitStack() as stack:
        if is_connected:
            recipe = Recipe.load().with_overrides([*TINY_SETTINGS, "rounds=100000", "patience=0"])
            TrainingJob("long", recipe).save(tmp_path / "order.json")
            options = [
                f"--keys={authority.issue_aggregator_identity().directory}",
                "--order=order.json",
            ]
            options += ["--runs=runs", "--host=127.0.0.1", f"--port={port}"]
            options += [f"--metrics-port={find_free_port()}"]
            stack.enter_context(run_process("aggregator", *options, cwd=tmp_path))
        pid = stack.enter_context(run_device(tmp_path, port)).pid
        if is_connected:
            wait_until(RunDirectory(tmp_path / "runs" / "latest").read_records, 300)
        for apply_change in CHANGES:
            path.write_text(f"{SECRET}\n{NOTES}")
            wait_until(lambda: find_traces(directories, pid) == ALL_TRACES)
            wait_until(lambda: count_stored_messages(directories[0], pid, 9) == 1)
            apply_change(path)
            wait_until(lambda: not find_traces(directories, pid), 30)
        wait_until(lambda: count_stored_messages(directories[0], pid, 9) == 0, 30)
        assert not list(directories[0].rglob("*.ids"))
        private_paths = [*directories, tmp_path / "status/trainer.json"]
        private_paths += [tmp_path / "state/cache", tmp_path / "state/cache/splits.v1"]
        assert [path for path in private_paths if path.stat().st_mode & 0o077] == []


def test_device_purges_text_deleted_while_it_was_off(tmp_path):
    (path := tmp_path / "text").write_text(f"{SECRET}\n{NOTES}")
    directories = [tmp_path / "state"]
    with run_device(tmp_path, find_free_port()) as device:
        wait_until(lambda: find_traces(directories, device.pid) == ALL_TRACES)
        device.kill()
    assert find_traces(directories, os.getpid()) == ALL_TRACES - {"text"}
    path.unlink()
    with run_device(tmp_path, find_free_port()) as device:
        wait_until(lambda: not find_traces(directories, device.pid))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("apply_edit", CHANGES[:3])
def test_purge_precedes_parsing_of_the_edited_file(tmp_path, monkeypatch, apply_edit, restart):
    padding = "".join(f"Line {index} of a long diary\n" for index in range(3000))
    (path := tmp_path / "a.txt").write_text(f"{padding}{SECRET}\n{padding.upper()}{NOTES * 20}")
    local_dataset, traces, iter_file_readers = (
        LocalDataset(path, cache_directory := tmp_path / "cache"),
        [],
        files.iter_file_readers,
    )
    assert "message digest" in find_traces([cache_directory], os.getpid())
    monkeypatch.setattr(
        files,
        "iter_file_readers",
        lambda *arguments: (
            traces.append(find_traces([cache_directory], os.getpid()))
            or iter_file_readers(*arguments)
        ),
    )
    apply_edit(path)
    if restart:
        del local_dataset
        local_dataset = LocalDataset(path, cache_directory)
    local_dataset.sync_files()
    assert traces == [set()]
    assert "text" in find_traces([cache_directory], os.getpid(), REPLACEMENT)


def test_unlinked_file_that_is_still_mounted_counts_as_deleted(tmp_path):
    (path := tmp_path / "a.txt").write_text(f"{SECRET}\n{NOTES}")
    with path.open() as file:  # Like a bind mount, a descriptor keeps the inode reachable.
        local_dataset = LocalDataset(
            Path(f"/proc/self/fd/{file.fileno()}"), cache_directory := tmp_path / "cache"
        )
        assert find_traces([cache_directory], os.getpid()) == ALL_TRACES
        path.unlink()
        local_dataset.sync_files()
    assert "deleted or replaced" in local_dataset.source_error
    assert not find_traces([cache_directory], os.getpid())


def test_deletion_stops_a_round_in_progress(tmp_path, monkeypatch):
    path = write_corpus(tmp_path / "text" / "log.jsonl", author_count=1, messages_per_author=300)
    local_dataset, model = (
        LocalDataset(path.parent, tmp_path / "cache"),
        Model.load(ROOT / "tests/stored/0.1/run"),
    )
    steps = []

    def record_step(*arguments):
        steps.append(arguments)
        if len(steps) == 3:
            path.unlink()
            local_dataset.sync_files()
        return SimpleNamespace(token_ids=[0], word_count=1, loss_sum=1.0)

    trainer = SimpleNamespace(train_step=record_step, reset_state=lambda: None)
    monkeypatch.setattr(client_module, "Trainer", lambda *_: trainer)
    monkeypatch.setattr(ModelReplica, "apply_sync", lambda *_: None)
    setup = SetupRequest.model_construct(
        config=ClientConfig.from_recipe(Recipe.load().with_overrides(TINY_SETTINGS)),
        spellings=model.vocabulary.spellings,
        layout=model.layout,
        frozen_layout={},
        frozen_weights=b"",
        frequencies=model.frequencies.tobytes(),
        **dict.fromkeys(["train_graph", "score_graph", "predict_graph"], b""),
    )
    client = client_module.FederatedClient(setup, local_dataset, "pi", 1)
    updates = [
        client.train_round(
            TrainRequest.model_construct(round_number=index, train_limit_seconds=600)
        )
        for index in (1, 2)
    ]
    assert [update.word_count for update in updates] == [3, 0]
    assert len(local_dataset.encode_split("train", Vocabulary(["the"]))) == 0


def test_headerless_table_is_quoted_in_no_status_or_log(tmp_path):
    (tmp_path / "text").mkdir()
    rows = (f"zebrafinch {index} is here,quokka {index} is there\n" for index in range(5))
    (tmp_path / "text" / "rows.csv").write_text("".join(rows))
    with (tmp_path / "log").open("w") as log, run_device(tmp_path, find_free_port(), stderr=log):
        assert "rows.csv" in wait_until(
            lambda: health.check_trainer(tmp_path / "status")["text_fault"]
        )
        output = f"{health.check_trainer(tmp_path / 'status')} {(tmp_path / 'log').read_text()}"
        output += (tmp_path / "status" / "trainer.json").read_text()
    assert "zebrafinch" not in output
    assert "quokka" not in output


@pytest.mark.parametrize("apply_change", CHANGES)
@pytest.mark.parametrize(
    ("secret_name", "is_first_load"),
    [("a.txt", False), ("a.txt", True), ("b.txt", False), ("b.txt", True), ("c.txt", True)],
)
def test_change_during_a_parse_is_purged_at_the_next_poll(
    tmp_path, monkeypatch, apply_change, secret_name, is_first_load
):
    """b.txt is being parsed. In a first load, a.txt has been parsed and c.txt has not."""
    (directory := tmp_path / "text").mkdir()
    (secret_path := directory / secret_name).write_text(f"{SECRET}\n{NOTES}")
    (parsed_path := directory / "b.txt").touch()
    local_dataset = LocalDataset(directory, cache_directory := tmp_path / "cache")
    with parsed_path.open("a") as file:
        file.write(NOTES.replace("rope", "sand"))
    if is_first_load:
        local_dataset.sync_files()
        local_dataset = LocalDataset(directory, cache_directory, load=False)
    traces, iter_messages = [], FileReader.__iter__

    def iter_and_apply_change(reader):
        for message in iter_messages(reader):
            if len(traces) == 1:
                traces.append(find_traces([cache_directory], os.getpid()))
            elif not traces and reader.document.name == str(parsed_path):
                traces.append(find_traces([cache_directory], os.getpid()))
                apply_change(secret_path)
            yield message

    monkeypatch.setattr(dataset, "_REMOVAL_POLL_SECONDS", 0)
    monkeypatch.setattr(FileReader, "__iter__", iter_and_apply_change)
    local_dataset.sync_files()
    assert "message digest" in traces[0]
    assert not any(traces[1:])
    assert not find_traces([cache_directory], os.getpid())
    expected = LocalDataset(directory, tmp_path / "other cache")
    assert sum(local_dataset.words_by_split.values()) == sum(expected.words_by_split.values())


def test_append_during_a_parse_does_not_restart_it(tmp_path, monkeypatch):
    (directory := tmp_path / "text").mkdir()
    paths = [directory / "a.txt", directory / "b.txt"]
    for path in paths:
        path.write_text(NOTES)
    parsed_paths, iter_file_readers = [], files.iter_file_readers

    def append_and_parse(parsed_path, *arguments):
        parsed_paths.append(parsed_path)
        for path in paths if len(parsed_paths) == 1 else ():
            with path.open("a") as file:
                file.write("One more line\n")
        return iter_file_readers(parsed_path, *arguments)

    monkeypatch.setattr(dataset, "_REMOVAL_POLL_SECONDS", 0)
    monkeypatch.setattr(files, "iter_file_readers", append_and_parse)
    LocalDataset(directory, tmp_path / "cache")
    assert parsed_paths == paths


def test_deletion_is_purged_during_a_pass_that_yields_no_message(tmp_path, monkeypatch):
    (directory := tmp_path / "text").mkdir()
    (secret_path := directory / "a.txt").write_text(f"{SECRET}\n{NOTES}")
    local_dataset = LocalDataset(directory, cache := tmp_path / "cache", Selection(("ann",)))
    row = b'{"user": "bob", "text": "not by the owner"}\n'
    (directory / "b.jsonl").write_bytes(row * 3)
    traces, read_blocks = [], archives.read_blocks

    def delete_and_yield_blocks():
        for _ in range(3):
            traces.append(find_traces([cache], os.getpid()))
            secret_path.unlink(missing_ok=True)
            yield row

    monkeypatch.setattr(dataset, "_REMOVAL_POLL_SECONDS", 0)
    monkeypatch.setattr(
        archives,
        "read_blocks",
        lambda path: read_blocks(path) if path == secret_path else delete_and_yield_blocks(),
    )
    local_dataset.sync_files()
    assert traces[0] == ALL_TRACES
    assert len(traces) > 3
    assert not any(traces[1:])
