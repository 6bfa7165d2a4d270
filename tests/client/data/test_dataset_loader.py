"""Tests of how `DatasetLoader` reports errors."""

import pytest

from tests.support import write_corpus
from wordfleet_client.data.dataset_loader import DatasetError, DatasetLoader
from wordfleet_client.data.message_store import MessageStore
from wordfleet_monitoring.status import TrainerStatus


def test_invalid_file_is_logged_once_and_other_files_are_used(tmp_path, caplog):
    directory, status = (
        write_corpus(tmp_path / "text" / "chat.jsonl", author_count=1).parent,
        TrainerStatus(),
    )
    loader = DatasetLoader(directory, tmp_path / "cache", status)
    local_dataset = loader.refresh_dataset()
    word_counts, revision = local_dataset.words_by_split, local_dataset.revision

    (invalid_path := directory / "diary.txt").write_bytes(b"my secret \xff")
    assert (
        loader.refresh_dataset()
        is loader.refresh_dataset()
        is loader.get_dataset()
        is local_dataset
    )
    assert (local_dataset.words_by_split, local_dataset.revision, status.dataset_error) == (
        word_counts,
        revision,
        None,
    )
    assert caplog.messages == [f"Skipped: {invalid_path} is not UTF-8 text. Save it as UTF-8."]

    invalid_path.write_text("my mended diary")
    assert loader.refresh_dataset().words_by_split["train"] == word_counts["train"] + 3


def test_no_usable_text_is_an_error_whose_status_names_no_author(tmp_path, caplog):
    (directory := tmp_path / "text").mkdir()
    (directory / "chat.txt").write_text("1/2/24, 10:00 - Zoë: hello\n")
    loader = DatasetLoader(directory, tmp_path / "cache", status := TrainerStatus())
    with pytest.raises(DatasetError, match="no owner is set"):
        loader.refresh_dataset()
    assert ("Zoë" in caplog.text, "Zoë" in status.dataset_error) == (True, False)

    (directory / "notes.txt").write_text("my notes")
    assert (loader.get_dataset().words_by_split["train"], status.dataset_error) == (2, None)


def test_missing_directory_is_reloaded_when_restored(tmp_path):
    directory = write_corpus(tmp_path / "text" / "chat.jsonl", author_count=1).parent
    loader = DatasetLoader(directory, tmp_path / "cache", TrainerStatus())
    local_dataset = loader.refresh_dataset()
    word_counts = local_dataset.words_by_split
    directory.rename(tmp_path / "away")
    with pytest.raises(DatasetError, match="There is no file or"):
        loader.refresh_dataset()
    assert not any(local_dataset.words_by_split.values())
    (tmp_path / "away").rename(directory)
    assert loader.refresh_dataset().words_by_split == word_counts


def test_empty_directory_logs_a_warning_but_is_not_an_error(tmp_path, caplog):
    (directory := tmp_path / "text").mkdir()
    assert (
        DatasetLoader(directory, tmp_path / "cache", status := TrainerStatus())
        .refresh_dataset()
        .words_by_split["train"]
        == 0
    )
    assert ("There is no text" in caplog.text, status.dataset_error) == (True, None)


def test_files_of_other_formats_are_reported(tmp_path, caplog):
    (directory := tmp_path / "text").mkdir()
    (directory / "essay.pdf").write_bytes(b"%PDF-1.7")
    loader = DatasetLoader(directory, tmp_path / "cache", status := TrainerStatus())
    with pytest.raises(DatasetError, match=r"\.pdf: 1"):
        loader.refresh_dataset()
    (directory / "notes.txt").write_text("my notes")
    (directory / "thesis.pdf").write_bytes(b"%PDF-1.7")
    loader.refresh_dataset()
    assert (".pdf: 2" in caplog.text, status.dataset_error) == (True, None)


def test_unexpected_exception_is_reported_by_type_only(tmp_path, caplog, monkeypatch):
    def raise_key_error(_, messages):
        for message in messages:
            raise KeyError(message.text)

    monkeypatch.setattr(MessageStore, "add_messages", raise_key_error)
    (path := tmp_path / "notes.txt").write_text("my zebrafinch")
    with pytest.raises(DatasetError, match="KeyError"):
        DatasetLoader(path, tmp_path / "cache", status := TrainerStatus()).refresh_dataset()
    assert "zebrafinch" not in status.dataset_error + caplog.text
