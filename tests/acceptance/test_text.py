"""Checks each reader on real sample files, against a simpler, independent parser."""

import csv
import gzip
import html
import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support import CORPORA, require_real_corpus, run_wordfleet, skip_or_fail
from tests.support.acceptance_runs import run_benchmark
from wordfleet import readers
from wordfleet.data.tokenizer import is_word, tokenize

pytestmark = pytest.mark.acceptance

# Maps each sample file to its format, author count and message count.
SAMPLES = {
    "csv/julius_caesar.csv": ("csv", 51, 2596),
    "csv/macbeth.csv": ("csv", 41, 2384),
    "leaf_shakespeare/test.json": ("leaf", 6, 38),
    "mbox/encoded_name.mbox": ("mbox", 1, 1),
    "mbox/pipermail_thread.mbox": ("mbox", 2, 3),
    "pushshift/comments_2005_2024.jsonl": ("pushshift", 18, 18),
    "stackexchange/onstartups_meta/Comments.xml": ("stackexchange", 80, 524),
    "stackexchange/onstartups_meta/Posts.xml": ("stackexchange", 48, 152),
    "stackexchange/startups_meta/Comments.xml": ("stackexchange", 43, 436),
    "telegram/full_export/result.json": ("telegram", 2, 2),
    "telegram/personal_chat/result.json": ("telegram", 2, 4),
    "whatsapp/android_de_24h.txt": ("whatsapp", 5, 37),
    "whatsapp/android_en_24h.txt": ("whatsapp", 5, 37),
    "whatsapp/android_en_ampm.txt": ("whatsapp", 5, 37),
    "whatsapp/android_en_group.txt": ("whatsapp", 5, 11),
    "whatsapp/ddmmyy_24h.txt": ("whatsapp", 5, 7),
    "whatsapp/dotted_date.txt": ("whatsapp", 8, 18),
    "whatsapp/ios_de_24h.txt": ("whatsapp", 5, 37),
    "whatsapp/ios_en_ampm.txt": ("whatsapp", 5, 37),
    "whatsapp/yyyymmdd_24h.txt": ("whatsapp", 5, 7),
}


def require_sample(name):
    if not (path := CORPORA.parent / "formats" / name).exists():
        skip_or_fail(f"{path} is missing")
    return path


def read_messages(path, selection=readers.EVERYONE):
    return [message[:2] for message in readers.read_corpus(path, selection)]


def extract_words(texts):
    return [token for text in texts for token in tokenize(text) if is_word(token)]


def read_words(path, selection=readers.EVERYONE):
    return extract_words(text for _, text in read_messages(path, selection))


def list_samples(prefix):
    return [name for name in SAMPLES if name.startswith(prefix)]


@pytest.mark.parametrize("name", SAMPLES)
def test_inspect_counts_match_and_encoding_variants_read_the_same(name, tmp_path):
    path = require_sample(name)
    summary = run_wordfleet("inspect", path, "--json").json
    assert (summary["format"], summary["authors"], summary["messages"]) == SAMPLES[name]
    assert summary["words"] == len(read_words(path))
    normalized = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    variants = {
        path.name: b"\xef\xbb\xbf" + normalized.replace(b"\n", b"\r\n"),
        path.name.upper(): normalized.rstrip(),
        f"{path.name}.gz": gzip.compress(normalized + b"\n\n"),
        "renamed.txt": normalized,
    }
    for variant, content in variants.items():
        (tmp_path / variant).write_bytes(content)
        assert read_messages(tmp_path / variant) == read_messages(path), variant


@pytest.mark.parametrize("name", list_samples("csv"))
def test_csv_plays_yield_every_dialogue_line(name):
    rows = csv.DictReader(require_sample(name).read_text().splitlines())
    dialogue = [(row["character"], html.unescape(row["dialogue"]).strip()) for row in rows]
    assert read_messages(require_sample(name)) == [
        line for line in dialogue if line[0] != "[stage direction]"
    ]


def test_leaf_shakespeare_windows_reassemble_into_each_passage():
    path = require_sample("leaf_shakespeare/test.json")
    for role, data in json.loads(path.read_text())["user_data"].items():
        actual_text = " ".join(text for author, text in read_messages(path) if author == role)
        assert actual_text.split() == (data["x"][0] + "".join(data["y"])).split()


def test_mail_has_no_quotation_signature_or_header():
    path = require_sample("mbox/pipermail_thread.mbox")
    assert [author for author, _ in read_messages(path)] == [
        f"{user}@example.com" for user in ("alex", "sam", "alex")
    ]
    counts = Counter(read_words(path))
    assert [counts[word] for word in ("redesign", "deprecated", "great", "planning")] == [1] * 4
    assert not counts.keys() & {"wrote", "gmt", "scrubbed", "presenting", "references"}
    assert "deprecated" not in read_words(path, readers.Selection(("Alex Example",)))
    owner = readers.Selection(("Göran Lastname",))
    assert read_words(require_sample("mbox/encoded_name.mbox"), owner)[:3] == ["hi", "a", "message"]


def test_reddit_comments_lose_only_quotations_and_markup():
    path = require_sample("pushshift/comments_2005_2024.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    bodies = (record["body"] for record in records if record["author"] != "[deleted]")
    assert read_words(path) == extract_words(
        re.sub(r"&gt;.*|\]\([^)]*\)", " ", body) for body in bodies
    )


@pytest.mark.parametrize("name", list_samples("stackexchange"))
def test_stack_exchange_rows_lose_only_markup(name):
    rows = ElementTree.parse(require_sample(name)).getroot()
    markup_pattern = r"(?s)<(blockquote|pre)>.*?</\1>|<[^>]*>|\]\([^)]*\)"
    texts = (" ".join(row.get(key, "") for key in ("Title", "Body", "Text")) for row in rows)
    expected = Counter(
        extract_words(html.unescape(re.sub(markup_pattern, " ", text)) for text in texts)
    )
    actual = Counter(read_words(require_sample(name)))
    assert (actual - expected).total() + (expected - actual).total() < 0.005 * expected.total()
    assert not actual.keys() & {"href", "nofollow", "quot", "amp"}


def test_telegram_exports_yield_authors_and_words():
    chat = read_messages(require_sample("telegram/personal_chat/result.json"))
    assert [author for author, _ in chat] == ["Bob", "Alice", "Bob", "Alice"]
    assert extract_words(text for _, text in chat) == ["hello", "world", "world", "blah", "blah"]
    assert read_words(require_sample("telegram/full_export/result.json")) == [
        "minimal",
        "message",
        "link",
    ]


@pytest.mark.parametrize("name", list_samples("whatsapp"))
def test_whatsapp_yields_every_message_except_placeholders(name):
    content = require_sample(name).read_text().replace("\ufeff", "")
    entries = re.split(r"(?m)^\[?\d+[./]\d+[./]\d+, [\d:]+(?: [AP]M)?(?:\]| -) ", content)
    placeholder_pattern = (
        r"omitted|ausgeschlossen|weggelassen|\.opus|maps\.google|live location|Live-|end-to-end"
    )
    message_texts = (
        entry.partition(":")[2] for entry in entries if not re.search(placeholder_pattern, entry)
    )
    assert read_words(require_sample(name)) == extract_words(message_texts)


@pytest.mark.timeout(1800)
def test_reading_meets_throughput_memory_and_rejection_goals():
    corpora = [require_real_corpus(name) for name in ("onstartups", "ubuntu_irc")]
    results = run_benchmark("reading", *corpora)
    for name in ("jsonl", "onstartups.jsonl", "ubuntu_irc.jsonl"):
        assert results["words_a_second"][name] >= 1_000_000
    leaf = results["leaf_reddit"]
    assert leaf["whole"]["megabytes"] >= 1590
    assert max(leaf[case]["peak_megabytes"] for case in ("whole", "split_for_training")) < 200
    assert leaf["time_ratio"] <= 12
    for rejection in results["refusals"].values():
        assert re.search(
            "is over|nested over|decompresses to over|not a JSON object", rejection["error"]
        )
        assert rejection["seconds"] < 5
