"""Tests of `LocalDataset`: synchronization, deduplication and splits."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wait_until, write_corpus
from wordfleet.data import partitioning
from wordfleet.data.splits import SPLITS
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, UNKNOWN_ID, Vocabulary
from wordfleet.readers import Selection, archives
from wordfleet_client.data import dataset
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_client.data.token_store import TokenStore

WORDS = ["".join(letters) for letters in product("bcdfghjklmnpqrst", repeat=3)]
VOCABULARY = Vocabulary(WORDS)


def generate_lines(start_index, end_index):
    return "".join(f"I wrote of {word} today\n" for word in WORDS[start_index:end_index])


def get_indices_by_split(local_dataset):
    """Return the indices into `WORDS` that occur in each split, in order."""
    ids_by_split = {split: local_dataset.encode_split(split, VOCABULARY) for split in SPLITS}
    return {
        split: (token_ids[token_ids >= FIRST_WORD_ID] - FIRST_WORD_ID).tolist()
        for split, token_ids in ids_by_split.items()
    }


def read_messages(local_dataset, cursor=None):
    with local_dataset.read_messages(cursor) as messages:
        return messages._replace(texts=list(messages.texts))


def raise_system_exit(*_):
    raise SystemExit


def append_text(path, content):
    with path.open("a") as file:
        file.write(content)


@pytest.fixture
def text_directory(tmp_path):
    (tmp_path / "text").mkdir()
    return tmp_path / "text"


@pytest.fixture
def load_dataset(text_directory):
    return lambda selection=None: LocalDataset(
        text_directory, text_directory.parent / "cache", selection
    )


def test_word_counts_cover_only_training_text_and_public_words(text_directory, load_dataset):
    messages = [f"cat xyzzy {index}" for index in range(8)] + ["dog xyzzy 8", "eel xyzzy 9"]
    (text_directory / "notes.txt").write_text("\n".join(messages))
    local_dataset = load_dataset()
    assert local_dataset.words_by_split == {"train": 16, "validation": 2, "test": 2}
    assert local_dataset.get_word_counts(["dog", "cat", "eel", "fox"]).tolist() == [0, 8, 0, 0]
    encoded = local_dataset.encode_split("validation", Vocabulary(["dog"]))
    assert encoded.tolist()[:3] == [START_ID, FIRST_WORD_ID, UNKNOWN_ID]


def test_added_text_is_trained_on_and_only_changed_files_are_read(
    text_directory, load_dataset, monkeypatch
):
    (text_directory / "a.txt").write_text(generate_lines(0, 4000))
    local_dataset, read_names, read_blocks = load_dataset(), [], archives.read_blocks
    initial_splits, initial_token_ids, revision = (
        get_indices_by_split(local_dataset),
        local_dataset.encode_split("train", VOCABULARY),
        local_dataset.revision,
    )
    token_ids_copy = initial_token_ids.copy()
    monkeypatch.setattr(
        archives, "read_blocks", lambda path: read_names.append(path.name) or read_blocks(path)
    )
    local_dataset.sync_files()
    assert (local_dataset.revision, read_names) == (revision, [])

    append_text(text_directory / "a.txt", generate_lines(4000, 4001))
    (text_directory / "b.txt").write_text(generate_lines(4001, 4002))
    local_dataset.sync_files()
    assert (local_dataset.revision, set(read_names)) == (revision + 1, {"a.txt", "b.txt"})
    read_names.clear()
    assert get_indices_by_split(local_dataset) == initial_splits | {
        "train": [*initial_splits["train"], 4000, 4001]
    }

    (text_directory / "b.txt").unlink()
    local_dataset.sync_files()
    assert (get_indices_by_split(local_dataset)["train"][-1], read_names) == (4000, [])
    assert np.array_equal(initial_token_ids, token_ids_copy)

    append_text(text_directory / "a.txt", "\xa0\0\n")
    local_dataset.sync_files()
    assert (get_indices_by_split(local_dataset)["train"][-1], len(local_dataset.problems)) == (
        4000,
        1,
    )


def generate_rows(user, start_index, end_index):
    return "".join(
        f'{{"user": "{user}", "text": "{word}"}}\n' for word in WORDS[start_index:end_index]
    )


def test_log_is_excluded_once_it_has_a_second_author(text_directory, load_dataset):
    (log_path := text_directory / "a.jsonl").write_text(generate_rows("ann", 0, 3000))
    local_dataset = load_dataset()
    for author, expected_word_count in (("ann", 3001), ("bob", 0), ("ann", 0)):
        append_text(log_path, generate_rows(author, 3000, 3001))
        local_dataset.sync_files()
        assert sum(local_dataset.words_by_split.values()) == expected_word_count
    assert "no owner is set" in local_dataset.problems[0]


def test_growing_chat_adds_only_the_owners_new_lines(text_directory, load_dataset):
    (log_path := text_directory / "a.jsonl").write_text(
        generate_rows("ann", 0, 1) + generate_rows("bob", 1, 3000)
    )
    local_dataset = load_dataset(Selection(("ann",)))
    append_text(
        log_path,
        '{"text": "whose?"}\n'
        + generate_rows("bob", 3000, 3001)
        + generate_rows("ann", 3001, 3002),
    )
    local_dataset.sync_files()
    assert read_messages(local_dataset).texts == [WORDS[0], WORDS[3001]]


def test_grown_file_gives_the_same_messages_as_a_first_read(text_directory, load_dataset, tmp_path):
    (notes_path := text_directory / "notes.txt").write_text(generate_lines(0, 4000))
    local_dataset = load_dataset()
    for index in range(40):
        append_text(
            notes_path, f"[21:{index:02}] <{('ann', 'bob')[index % 2]}> we said {WORDS[index]}\n"
        )
    local_dataset.sync_files()
    expected = LocalDataset(text_directory, tmp_path / "other cache")
    assert read_messages(local_dataset).texts == read_messages(expected).texts
    assert local_dataset.problems == expected.problems


def test_deleting_one_casing_of_a_message_keeps_only_the_other(text_directory, load_dataset):
    (text_directory / "a.txt").write_text("Open SeSaMe\n")
    (text_directory / "b.txt").write_text("open sesame\n")
    local_dataset = load_dataset()
    (text_directory / "a.txt").unlink()
    local_dataset.sync_files()
    assert (read_messages(local_dataset).texts, sum(local_dataset.words_by_split.values())) == (
        ["open sesame"],
        2,
    )


def test_edit_that_keeps_the_file_signature_is_detected(text_directory, load_dataset, monkeypatch):
    (text_directory / "a.txt").write_text("first secret\n")
    local_dataset, scan = load_dataset(), dataset.scan_source(text_directory)
    monkeypatch.setattr(dataset, "scan_source", lambda _: scan)
    (text_directory / "a.txt").write_text("other phrase\n")
    wait_until(
        lambda: (
            local_dataset.sync_files() or read_messages(local_dataset).texts == ["other phrase"]
        ),
        30,
    )


@pytest.mark.parametrize("restart", [False, True])
def test_reworded_training_message_does_not_refill_a_held_out_split(
    text_directory, load_dataset, restart
):
    (text_directory / "a.txt").write_text(generate_lines(0, 100))
    local_dataset = load_dataset()
    reworded_line = generate_lines(0, 1).replace("wrote", "sang")
    (text_directory / "a.txt").write_text(
        reworded_line + generate_lines(1, 81) + generate_lines(99, 100)
    )
    local_dataset = load_dataset() if restart else local_dataset
    local_dataset.sync_files()
    assert 0 in get_indices_by_split(local_dataset)["train"]


@pytest.mark.parametrize("restart", [False, True])
def test_interrupted_parse_never_holds_out_trained_text(
    text_directory, load_dataset, monkeypatch, restart
):
    (text_directory / "a.txt").write_text(generate_lines(0, 100))
    local_dataset = load_dataset()
    trained_indices = set(get_indices_by_split(local_dataset)["train"])
    (text_directory / "a.txt").write_text(generate_lines(80, 100) + generate_lines(0, 80))
    with monkeypatch.context() as patch:
        patch.setattr(dataset.FileTracker, "read_changed_files", raise_system_exit)
        with pytest.raises(SystemExit):
            (load_dataset if restart else local_dataset.sync_files)()
    local_dataset = load_dataset()
    assert trained_indices <= set(get_indices_by_split(local_dataset)["train"])
    append_text(text_directory / "a.txt", generate_lines(100, 200))
    local_dataset.sync_files()
    assert all(get_indices_by_split(local_dataset).values())


def test_unchanged_file_keeps_its_splits_after_an_interrupted_start(
    text_directory, load_dataset, monkeypatch
):
    (text_directory / "a.txt").write_text(generate_lines(0, 100))
    os.utime(text_directory / "a.txt", (1, 1))
    (text_directory / "b.txt").write_text(generate_lines(100, 200))
    splits = get_indices_by_split(load_dataset())
    expected = {split: [word for word in words if word < 100] for split, words in splits.items()}
    assert all(expected.values())
    (text_directory / "b.txt").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(dataset.FileTracker, "read_changed_files", raise_system_exit)
        with pytest.raises(SystemExit):
            load_dataset()
    assert get_indices_by_split(load_dataset()) == expected


@pytest.mark.parametrize("is_file_deleted", [False, True])
def test_interrupted_upgrade_keeps_the_splits_only_of_unchanged_text(
    text_directory, load_dataset, monkeypatch, is_file_deleted
):
    (text_directory / "a.txt").write_text(generate_lines(0, 100))
    load_dataset()
    append_text(text_directory / "a.txt", generate_lines(100, 110))
    (deleted_path := text_directory / "diary" / "b.txt").parent.mkdir()
    deleted_path.write_text(generate_lines(110, 111))
    expected, index_path = (
        get_indices_by_split(load_dataset()),
        text_directory.parent / "cache" / "splits.v1",
    )
    for path in set(index_path.parent.iterdir()) - {index_path}:  # Version 0.1 lacks these files.
        path.unlink()
    change_time_ns = max(path.stat().st_ctime_ns for path in text_directory.rglob("*"))
    wait_until(lambda: index_path.touch() or index_path.stat().st_mtime_ns > change_time_ns)
    if is_file_deleted:
        deleted_path.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(dataset.FileTracker, "read_changed_files", raise_system_exit)
        with pytest.raises(SystemExit):
            load_dataset()
    assert index_path.exists() != is_file_deleted
    assert (get_indices_by_split(load_dataset()) == expected) != is_file_deleted


line_spans = st.tuples(st.integers(0, 60), st.integers(0, 40))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wadr"), line_spans), max_size=8))
@settings(derandomize=True, max_examples=40, deadline=None)
def test_each_message_counts_once_and_keeps_its_split_after_any_changes(tmp_path_factory, changes):
    text_directory, cache = tmp_path_factory.mktemp("text"), tmp_path_factory.mktemp("cache")
    local_dataset, splits, learned_texts, cursor = LocalDataset(text_directory, cache), {}, [], None
    for name, action, (first_index, line_count) in changes:
        if action == "r":
            local_dataset = LocalDataset(text_directory, cache)
            existing_indices = {
                word for words in get_indices_by_split(local_dataset).values() for word in words
            }
            splits = {word: split for word, split in splits.items() if word in existing_indices}
        if action in "wd":
            (text_directory / f"{name}.txt").unlink(missing_ok=True)
        if action in "wa":
            append_text(
                text_directory / f"{name}.txt",
                generate_lines(first_index, first_index + line_count),
            )
        local_dataset.sync_files()
        expected_lines = {
            line for path in text_directory.iterdir() for line in path.read_text().splitlines()
        }
        current_splits = [
            (word, split)
            for split, words in get_indices_by_split(local_dataset).items()
            for word in words
        ]
        assert sorted(
            generate_lines(word, word + 1).strip() for word, _ in current_splits
        ) == sorted(expected_lines)
        assert all(splits.setdefault(word, split) == split for word, split in current_splits)
        assert sum(local_dataset.words_by_split.values()) == 5 * len(expected_lines)
        new_messages = read_messages(local_dataset, cursor)
        learned_texts, cursor = (
            [*([] if new_messages.is_complete else learned_texts), *new_messages.texts],
            new_messages.cursor,
        )
        assert set(learned_texts) == expected_lines


def test_incrementally_appended_text_fills_every_split(text_directory, load_dataset):
    local_dataset = load_dataset()
    for index in range(60):
        append_text(text_directory / "a.txt", generate_lines(index, index + 1))
        local_dataset.sync_files()
    assert [len(words) for words in get_indices_by_split(local_dataset).values()] == [54, 3, 3]


def test_edited_training_message_is_not_held_out(text_directory, load_dataset):
    (text_directory / "a.txt").write_text(generate_lines(0, 10))
    local_dataset = load_dataset()
    (text_directory / "a.txt").write_text(
        generate_lines(100, 110) + generate_lines(0, 8).replace("\n", ". Yes!\n")
    )
    local_dataset.sync_files()
    assert set(range(8)) <= set(get_indices_by_split(local_dataset)["train"])


def test_repeated_sentence_counts_once_while_any_file_contains_it(text_directory, load_dataset):
    (text_directory / "0.txt").write_text(generate_lines(0, 100))
    local_dataset = load_dataset()
    for name in "abc":
        (text_directory / f"{name}.txt").write_text(f"Hello {name}. My locker opens with Blue.\n")
        local_dataset.sync_files()
    for name, greeting_count in zip("abc", (3, 2, 1), strict=True):
        assert local_dataset.get_word_counts(["hello", "locker"]).tolist() == [greeting_count, 1]
        assert local_dataset.get_casing_counts(["blue"]).sum() == 1
        (text_directory / f"{name}.txt").unlink()
        local_dataset.sync_files()
    assert local_dataset.get_word_counts(["hello", "locker"]).tolist() == [0, 0]
    assert all(
        b"locker" not in file.read_bytes() for file in (text_directory.parent / "cache").iterdir()
    )


def test_read_messages_returns_the_owners_raw_text_after_the_cursor(text_directory, load_dataset):
    chat = "1/2/24, 10:00 - Ann: OK Zoë\n1/2/24, 10:01 - Bob: his\n1/2/24, 10:02 - Ann: OK Zoë\n"
    (text_directory / "chat.txt").write_text(chat)
    local_dataset = load_dataset(Selection(("ann",)))
    initial_messages = read_messages(local_dataset)
    assert list(initial_messages.texts) == ["OK Zoë", "OK Zoë"]
    (text_directory / "newer export.txt").write_text(chat + "1/2/24, 10:03 - Ann: See you\n")
    local_dataset.sync_files()
    new_messages = read_messages(local_dataset, initial_messages.cursor)
    assert (new_messages.is_complete, list(new_messages.texts)) == (False, ["See you"])
    assert list(read_messages(local_dataset, new_messages.cursor).texts) == []


def test_partition_keeps_its_splits_and_accepts_added_files(text_directory, load_dataset):
    partitioning.partition_corpus(write_corpus(text_directory.parent / "c.jsonl"), [text_directory])
    local_dataset = load_dataset(Selection(("someone else",)))
    for split in SPLITS:
        expected_message_count = sum(
            name == split for name, _ in partitioning.read_partition(text_directory)
        )
        assert (
            np.count_nonzero(local_dataset.encode_split(split, VOCABULARY) == START_ID)
            == expected_message_count
        )
    (text_directory / "mine.txt").write_text(generate_lines(0, 1))
    local_dataset.sync_files()
    assert (get_indices_by_split(local_dataset)["train"], local_dataset.problems) == ([0], [])


def test_full_disk_during_sync_loses_no_data(text_directory, load_dataset, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (text_directory / "a.txt").write_text(generate_lines(0, 10))
    local_dataset = load_dataset()
    append_text(text_directory / "a.txt", generate_lines(10, 11))
    with monkeypatch.context() as patch:
        patch.setattr(TokenStore, "flush", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            local_dataset.sync_files()
    local_dataset.sync_files()
    assert get_indices_by_split(local_dataset) == {
        "train": [*range(8), 10],
        "validation": [8],
        "test": [9],
    }


def test_concurrent_syncs_lose_no_message(text_directory, load_dataset):
    local_dataset = load_dataset()

    def write_and_sync(first_index):
        for index in range(first_index, first_index + 15):
            (text_directory / f"{index}.txt").write_text(generate_lines(index, index + 1))
            local_dataset.sync_files()
            get_indices_by_split(local_dataset)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_and_sync, [0, 15]))
    assert sorted(
        word for words in get_indices_by_split(local_dataset).values() for word in words
    ) == list(range(30))
