"""A deletion is the removal of training text that a run has read, and nothing else."""

import hashlib
import shutil

import pytest

from tests.support import ROOT, write_corpus
from wordfleet.data import partitioning
from wordfleet_client.data import files
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_client.data.deletion_tracker import DeletionTracker

SECRET = "The locker opens with zebrafinch"
NOTES = "".join(f"We bought {count} bags of rope today\n" for count in range(200))


class Device:
    def __init__(self, text_path, state_directory):
        self.text_path, self.state_directory = text_path, state_directory
        self.restart_device()

    def restart_device(self):
        cache_directory = self.state_directory / "cache"
        self.tracker = DeletionTracker(self.state_directory, cache_directory)
        self.dataset = LocalDataset(self.text_path, cache_directory, deletion_tracker=self.tracker)

    def count_deletions(self, restart=False):
        self.restart_device() if restart else self.dataset.sync_files()
        return self.tracker.deletion_count

    def stores_digest(self, text):
        digest = hashlib.sha256(text.casefold().encode()).digest()[:8]
        paths = (path for path in self.state_directory.rglob("*") if path.is_file())
        return any(digest in path.read_bytes() for path in paths)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "text" / "a.txt").parent.mkdir()
    path.write_text(f"{SECRET}\n{NOTES}")
    return path


@pytest.fixture
def device(path, tmp_path):
    device = Device(path.parent, tmp_path / "state")
    device.dataset.record_training_read()
    return device


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("apply_change", "expected_count"),
    [
        pytest.param(lambda path: path.unlink(), 1, id="delete"),
        pytest.param(lambda path: shutil.rmtree(path.parent), 1, id="delete directory"),
        pytest.param(lambda path: path.write_text(NOTES), 1, id="remove a line"),
        pytest.param(lambda path: path.write_text(f"The locker\n{NOTES}"), 1, id="edit a line"),
        pytest.param(lambda path: path.rename(path.with_name("b.txt")), 0, id="rename"),
        pytest.param(lambda path: path.write_text(f"New\n{SECRET}\n{NOTES}"), 0, id="insert"),
        pytest.param(lambda path: path.write_text(f"{SECRET}\n{NOTES}New\n"), 0, id="append"),
    ],
)
def test_only_a_removal_counts_and_only_once(device, path, apply_change, expected_count, restart):
    apply_change(path)
    assert device.count_deletions(restart) == expected_count
    assert device.stores_digest(SECRET) == (not expected_count)
    assert device.count_deletions(restart=True) == expected_count


def test_text_is_tracked_only_after_a_run_reads_it(device, path):
    for is_read in (False, True):
        path.with_name("b.txt").write_text("This line is new\n")
        device.dataset.sync_files()
        if is_read:
            device.dataset.record_training_read()
        path.with_name("b.txt").unlink()
        assert device.count_deletions() == is_read
    path.unlink()  # The runs that read this text are already revoked.
    assert device.count_deletions() == 1


@pytest.mark.parametrize("restart", [False, True])
def test_digests_are_erased_before_a_parse_and_a_crash_there_counts(
    device, path, monkeypatch, restart
):
    def raise_error(*_):
        assert not device.stores_digest(SECRET)
        raise KeyboardInterrupt

    path.write_text(NOTES)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(files, "iter_file_readers", raise_error)
        device.count_deletions(restart)
    assert device.count_deletions(restart=True) == 1


def test_replacing_an_experiments_partition_is_not_a_deletion(tmp_path):
    def write_partition(seed):
        shutil.rmtree(tmp_path / "text", ignore_errors=True)
        corpus = write_corpus(tmp_path / "corpus.jsonl", 3, 20, seed)
        partitioning.partition_corpus(corpus, [tmp_path / "text"])

    write_partition(0)
    (device := Device(tmp_path / "text", tmp_path / "state")).dataset.record_training_read()
    write_partition(0)
    assert device.count_deletions() == 0
    write_partition(1)
    assert device.count_deletions() == 0


@pytest.mark.parametrize("is_deleted_before_upgrade", [False, True])
def test_text_that_version_0_1_indexed_counts_as_read(tmp_path, is_deleted_before_upgrade):
    directory = shutil.copytree(ROOT / "tests/stored/0.1/device", tmp_path / "state")
    path = shutil.copy(ROOT / "tests/stored/0.1/text.jsonl", tmp_path / "text.jsonl")
    if not is_deleted_before_upgrade:
        assert Device(path, directory).count_deletions(restart=True) == 0
    path.write_text(path.read_text().partition("\n")[2])
    assert Device(path, directory).count_deletions() == 1
