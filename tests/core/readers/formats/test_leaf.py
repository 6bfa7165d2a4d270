"""The shapes are those of LEAF's own preprocessing scripts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.text_strategies import lines, quick_settings
from wordfleet import WordfleetError
from wordfleet.data.tokenizer import tokenize


def build_leaf_json(indent=None, **users):
    data = {user: {"x": x, "y": y} for user, (x, y) in users.items()}
    root = {"users": list(users), "num_samples": [1] * len(users), "user_data": data}
    return json.dumps(root, indent=indent)


def split_into_sequences(comment):
    tokens = ["<BOS>", *comment.split(), "<EOS>"]
    tokens += ["<PAD>"] * (-len(tokens) % 10)
    return [tokens[offset : offset + 10] for offset in range(0, len(tokens), 10)]


@quick_settings
@given(st.lists(lines.map(lambda line: f"{line} {line}"), min_size=1, max_size=4), st.booleans())
def test_reddit_sequences_are_joined_without_targets(module_corpus_files, comments, is_indented):
    labels = [
        {"created_utc": 1, "target_tokens": split_into_sequences(comment)} for comment in comments
    ]
    content = build_leaf_json(
        is_indented or None, ann=([*map(split_into_sequences, comments)], labels), bob=([], [])
    )
    assert module_corpus_files.read_authors_and_texts("a.json", content) == [
        ("ann", comment) for comment in comments
    ]


def test_unsegmented_reddit_and_its_placeholders(corpus_files):
    (text,) = corpus_files.read_texts(
        "a.json", build_leaf_json(ann=(["ask <user> in <subreddit> , <url>"], [{}]))
    )
    assert tokenize(text) == ["ask", "<handle>", "in", "<handle>", ",", "<link>"]


@quick_settings
@given(st.lists(lines, min_size=12, max_size=20))
def test_shakespeare_windows_are_merged_without_overlap(module_corpus_files, sentences):
    passage = " ".join(f"{sentence}." for sentence in sentences)
    starts = range(len(passage) - 80)
    role = (
        [passage[offset : offset + 80] for offset in starts],
        [passage[offset + 80] for offset in starts],
    )
    assert module_corpus_files.read_texts("a.json", build_leaf_json(KING=role)) == [
        f"{sentence}." for sentence in sentences
    ]


@pytest.mark.parametrize("extra_fields", [[], ["training"]])
def test_sent140_gives_only_the_tweet(corpus_files, extra_fields):
    sample = ["1467810369", "Mon Apr 06 22:19:45 PDT 2009", "NO_QUERY", "ann", "tea &amp; cake "]
    assert corpus_files.read_authors_and_texts(
        "a.json", build_leaf_json(ann=([sample + extra_fields], [1]))
    ) == [("ann", "tea & cake")]


def test_a_long_list_of_users_may_come_first(corpus_files):
    users = {f"user number {index}": ([f"said {index}"], [0]) for index in range(5000)}
    assert len(corpus_files.read_messages("a.json", build_leaf_json(**users))) == 5000


def test_image_data_and_truncated_file_are_reported(corpus_files):
    with pytest.raises(WordfleetError, match="numbers, not text"):
        corpus_files.read_messages("femnist.json", build_leaf_json(ann=([[0.5] * 784], [1])))
    with pytest.raises(WordfleetError, match="truncated or invalid"):
        corpus_files.read_messages("a.json", build_leaf_json(ann=(["hi"], [1]))[:-5])
