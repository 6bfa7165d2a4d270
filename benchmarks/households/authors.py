"""Assigns a corpus's authors to disjoint groups: test, validation, and all the others."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks import DATA_DIRECTORY
from wordfleet import readers

Split = Literal["test", "validation"]
DEFAULT_CORPORA = [
    DATA_DIRECTORY / "corpora" / f"{name}.jsonl.gz" for name in ("onstartups", "ubuntu_irc")
]
HOUSEHOLD_SIZE, MAX_HOUSEHOLDS = 4, 2
HISTORY_WORDS, TEST_WORDS = 5000, 1000
_MAX_MESSAGE_CHARACTERS = 600


@dataclass(frozen=True)
class Author:
    """`history` is learned and trained on. `test_messages` follow it, and are typed."""

    history: list[str]
    test_messages: list[str]


@dataclass(frozen=True)
class AuthorGroups:
    """`new_authors` have no history and are in no fleet.

    `other_messages` has all the messages of each author who is in neither split, most words first.
    They fill the larger fleets, and train the reranker.
    """

    households: dict[Split, list[list[Author]]]
    new_authors: dict[Split, list[Author]]
    other_messages: list[list[str]]


def load_author_groups(corpus: Path) -> AuthorGroups:
    """The authors with the most words form the test households, and the next the validation ones.

    A test author has the full history. A validation author has at least `TEST_WORDS` of history.
    New authors are those with the fewest words, among those with `TEST_WORDS`.
    """
    remaining = read_messages_by_author(corpus)
    households: dict[Split, list[list[Author]]] = {"test": [], "validation": []}
    min_history_words: dict[Split, int] = {"test": HISTORY_WORDS, "validation": TEST_WORDS}
    for split, split_households in households.items():
        while len(split_households) < MAX_HOUSEHOLDS and len(remaining) >= HOUSEHOLD_SIZE:
            if count_words(remaining[HOUSEHOLD_SIZE - 1]) < min_history_words[split] + TEST_WORDS:
                break
            split_households.append(list(map(_split_messages, remaining[:HOUSEHOLD_SIZE])))
            del remaining[:HOUSEHOLD_SIZE]
    new_authors: dict[Split, list[Author]] = {}
    for split in households:
        end = sum(count_words(messages) >= TEST_WORDS for messages in remaining)
        selection = slice(max(0, end - HOUSEHOLD_SIZE), end)
        new_authors[split] = [
            Author([], take_words(messages, TEST_WORDS)) for messages in remaining[selection]
        ]
        del remaining[selection]
    return AuthorGroups(households, new_authors, remaining)


def read_messages_by_author(corpus: Path) -> list[list[str]]:
    """Return each author's distinct, truncated messages in time order, most words first."""
    timed_texts: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for message in readers.read_corpus(corpus):
        timed_texts[message.author].append(
            (message.time or 0, message.text[:_MAX_MESSAGE_CHARACTERS])
        )
    authors = [
        list(dict.fromkeys(text for _, text in sorted(pairs, key=lambda pair: pair[0])))
        for pairs in timed_texts.values()
    ]
    return sorted(authors, key=count_words, reverse=True)


def count_words(messages: list[str]) -> int:
    return sum(len(message.split()) for message in messages)


def take_words(messages: list[str], word_count: int) -> list[str]:
    """Return the fewest leading `messages` that have `word_count` words, or all of them."""
    for index, message in enumerate(messages):
        if word_count <= 0:
            return messages[:index]
        word_count -= len(message.split())
    return messages


def _split_messages(messages: list[str]) -> Author:
    history = take_words(messages, min(HISTORY_WORDS, count_words(messages) - TEST_WORDS))
    return Author(history, take_words(messages[len(history) :], TEST_WORDS))
