import random
import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import write_corpus
from wordfleet import WordfleetError
from wordfleet.data import partitioning, spool
from wordfleet.data.splits import DUPLICATE, TRAIN, SplitCorpus
from wordfleet.data.spool import MessageSpool
from wordfleet.readers.message import Message


def split_messages(inputs, allow_author_split=True):
    with SplitCorpus(inputs, allow_author_split) as corpus:
        return corpus.split_by, {text: split_name for split_name, text in corpus.iter_messages()}


def create_messages(author_count, messages_per_author):
    return [
        Message(f"a{author}", f"a{author} said {number}", number)
        for author in range(author_count)
        for number in range(messages_per_author)
    ]


def test_twenty_authors_are_split_by_author_in_any_order():
    inputs = create_messages(20, 5)
    split_by, splits = split_messages(inputs)
    assert split_by == "author"
    assert Counter(splits.values()) == {"train": 80, "validation": 10, "test": 10}
    assert len({(text.split()[0], name) for text, name in splits.items()}) == 20
    random.Random(0).shuffle(inputs)
    assert split_messages(inputs)[1] == splits


@pytest.mark.parametrize(("author_count", "allow_author_split"), [(19, True), (25, False)])
def test_time_split_holds_out_each_authors_newest_text(author_count, allow_author_split):
    split_by, splits = split_messages(
        reversed(create_messages(author_count, 10)), allow_author_split
    )
    assert split_by == "time"
    for author in range(author_count):
        in_order = [splits[f"a{author} said {number}"] for number in range(10)]
        assert in_order == ["train"] * 8 + ["validation", "test"]


def test_a_repeated_message_cannot_leak_into_the_test_text():
    inputs = [
        *create_messages(1, 10),
        Message("a0", "A0  said 0", 99),
        Message("b", "a0 said 1", 99),
    ]
    assert split_messages(inputs) == split_messages(create_messages(1, 10))


def test_a_text_with_no_line_breaks_is_still_split():
    _, splits = split_messages([Message("a", " ".join(map(str, range(2000))))])
    assert list(splits.values()) == ["train"] * 16 + ["validation"] * 2 + ["test"] * 2


def test_few_messages_per_author_still_fill_every_split():
    assert Counter(split_messages(create_messages(15, 4))[1].values()) == {
        "train": 48,
        "validation": 6,
        "test": 6,
    }


@pytest.mark.parametrize("name", ["ann", "eva", "joe", "kim"])
@pytest.mark.parametrize(("messages_per_author", "split_by"), [(2, "time"), (20, "author")])
def test_one_prolific_author_never_unbalances_the_splits(name, messages_per_author, split_by):
    prolific = [Message(name, f"{name} wrote {number}", number) for number in range(1000)]
    actual_split_by, splits = split_messages(prolific + create_messages(24, messages_per_author))
    sizes = Counter(splits.values())
    assert actual_split_by == split_by
    assert 0.07 < sizes["test"] / len(splits) < 0.13
    assert 0.07 < sizes["validation"] / len(splits) < 0.13


@pytest.mark.parametrize("author_count", [1, 5, 30])
def test_partitions_are_balanced_and_contain_every_message_once(tmp_path, author_count):
    corpus = write_corpus(tmp_path / "c.jsonl", author_count, 600 // author_count)
    single_directory, directories = [tmp_path / "all"], [tmp_path / name for name in "abc"]
    assert partitioning.partition_corpus(corpus, single_directory) == partitioning.partition_corpus(
        corpus, directories
    )
    partitions = [list(partitioning.read_partition(directory)) for directory in directories]
    assert sorted(message for partition in partitions for message in partition) == sorted(
        partitioning.read_partition(single_directory[0])
    )
    assert max(map(len, partitions)) <= 2.1 * min(map(len, partitions))


def test_more_devices_than_messages_is_rejected(tmp_path):
    corpus = write_corpus(tmp_path / "c.jsonl", 1, 2)
    with pytest.raises(WordfleetError, match="too little text for 3 devices"):
        partitioning.partition_corpus(corpus, [tmp_path / name for name in "abc"])


SECRET = "My locker opens with blue seven."


def test_a_sentence_that_an_author_repeats_is_trained_on_once():
    templates = [
        f"Hello there. {SECRET} See you.",
        f"Hello there. {SECRET.upper()}\nBye {{}}",
        SECRET,
    ]
    inputs = [
        Message(f"a{author}", text.format(author)) for author in range(30) for text in templates
    ]
    with SplitCorpus(inputs, allow_author_split=True) as corpus:
        texts = list(corpus.iter_texts())
        assert corpus.word_counts.tolist() == [len(text.split()) for text in texts]
        for author in range(30):
            actual = texts[3 * author : 3 * author + 3]
            if corpus.splits[3 * author] == TRAIN:
                assert actual == [templates[0], f"Hello there. Bye {author}", ""]
                assert corpus.splits[3 * author + 2] == DUPLICATE
            else:
                assert actual == [text.format(author) for text in templates]


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=4), min_size=1, max_size=30))
@settings(derandomize=True, max_examples=50, deadline=None)
def test_each_sentence_is_kept_just_once_across_blocks(numbers):
    inputs = [
        Message("a", " ".join(f"This is number {number}." for number in message_numbers))
        for message_numbers in numbers
    ]
    with mock.patch.object(spool, "_BLOCK_MESSAGES", 4), MessageSpool(inputs) as message_spool:
        deduplicated_texts = dict(message_spool.find_duplicates(np.ones(len(inputs), bool)))
    actual = " ".join(
        deduplicated_texts.get(index, message.text) for index, message in enumerate(inputs)
    )
    expected = dict.fromkeys(number for message_numbers in numbers for number in message_numbers)
    assert [int(number) for number in re.findall(r"\d", actual)] == list(expected)
