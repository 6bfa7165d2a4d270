"""Builds the thesis's dataset: a small sample from a corpus's two most prolific authors."""

import json
from collections import Counter
from pathlib import Path

from wordfleet import readers


def write_two_author_corpus(corpus: Path, path: Path, max_words: int) -> Path:
    """Write each author's first messages to `path`, until they reach `max_words` words."""
    word_counts: Counter[str] = Counter()
    for message in readers.read_corpus(corpus):
        word_counts[message.author] += len(message.text.split())
    remaining_words = {author: max_words for author, _ in word_counts.most_common(2)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for message in readers.read_corpus(corpus):
            if remaining_words.get(message.author, 0) > 0:
                remaining_words[message.author] -= len(message.text.split())
                print(json.dumps({"user": message.author, "text": message.text}), file=file)
    return path
