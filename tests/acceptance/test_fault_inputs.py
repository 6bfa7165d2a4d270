"""Every input in the shared `faults` directory that concerns reading gives its expected result."""

import json
import re

import pytest

from tests.support import CORPORA, run_wordfleet, skip_or_fail

pytestmark = pytest.mark.acceptance

FAULTS = CORPORA.parent / "faults"
MAIL_OWNER = ("--owner", "ann@example.org")
REPLY = "That suits me very well."
OWN_MESSAGES = [
    "shall we meet at the library after lunch",
    "I can bring the blue folder",
    "that suits me very well",
    "see you by the front steps",
]
FRENCH = "on se voit à l’école après le déjeuner"
BEANS = "the beans are finally up"
# For each chat: its owner, and the other author.
CHATS = {
    "imessage.txt": ("Me", "+15550100123"),
    "discord_txt.txt": ("ann_l", "bo_b"),
    "whatsapp_copied.txt": ("Ann", "Bo"),
    "pasted_chat.txt": ("Ann Lee", "Bo Berg"),
    "name_line_chat.txt": ("Ann", "Bo"),
    "chat_log.txt": ("Ann", "bo@example.org"),
    "sigtop.txt": ("You", "Bo Berg"),
}
# For each input: the options of `inspect`, and the messages.
EXPECTED = {
    **{name: (("--owner", owner), OWN_MESSAGES) for name, (owner, _) in CHATS.items()},
    "sms_table.csv": (("--author-column", "Type", "--owner", "Sent"), OWN_MESSAGES),
    "samsung_reply.eml": (MAIL_OWNER, [REPLY]),
    "outlook_locale.eml": (MAIL_OWNER, [REPLY]),
    "retweet.csv": (("--as-device",), [BEANS]),
    "slack.json": (("--owner", "U01ANN"), ["sorry to hear it see the notes"]),
    "table_chat.csv": (("--owner", "ann"), [*OWN_MESSAGES, "I hope it goes well"]),
    "joplin.md": (("--as-device",), ["Garden", "sow the beans before the rain"]),
    "mail_charset.eml": (MAIL_OWNER, ["I don’t know, it’s late"]),
    "mojibake.json": (("--owner", "Ann"), [FRENCH, "I don’t know, it’s late 😀"]),
    "mail_header_left.eml": (MAIL_OWNER, [REPLY]),
    "mail_machine.eml": (MAIL_OWNER, []),
    "mail_own_lost.eml": (MAIL_OWNER, [REPLY]),
    "nested_json.json": (("--owner", "Zoé"), [FRENCH]),
    "whatsapp_web.zip": (
        ("--owner", "You"),
        ["i am so sorry to hear that", "look at this view", "see you at six"],
    ),
    "whatsapp_renamed.zip": (("--owner", "Ann"), ["see you at six", "I will read it tonight"]),
    "namesakes.json": (("--owner", "user111"), [BEANS]),
}
TESTED_SEPARATELY = {"logseq.md", "deep_list.md", "headerless.csv", "escape_author.jsonl"}


@pytest.fixture(autouse=True)
def require_fault_inputs():
    if not FAULTS.is_dir():
        skip_or_fail(f"{FAULTS} is missing")


def read_messages(name, *options):
    output = run_wordfleet("inspect", FAULTS / name, "--messages", *options).stdout
    return [json.loads(line)["text"] for line in output.splitlines()]


def read_error(name, *options):
    result = run_wordfleet("inspect", FAULTS / name, "--messages", *options, expected_status=1)
    assert not result.stdout
    return result.stderr


def test_every_reading_input_has_a_test():
    reading_section = (FAULTS / "EXPECTED.md").read_text().partition("\n# Suggestions")[0]
    names = re.findall(r"^### (\S+)", reading_section, re.MULTILINE)
    assert set(names) == EXPECTED.keys() | TESTED_SEPARATELY


@pytest.mark.parametrize("name", EXPECTED)
def test_expected_messages(name):
    options, expected = EXPECTED[name]
    assert read_messages(name, *options) == expected


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_without_an_owner_is_skipped_and_its_authors_listed(name):
    authors = re.search(r"Its authors are: (.*)\. Name yours", read_error(name, "--as-device"))[1]
    assert set(authors.split(", ")) == set(CHATS[name])


def test_an_sms_table_needs_a_named_column():
    assert "--author-column" in read_error("sms_table.csv", "--as-device")


def test_whatsapp_web_without_an_owner_gives_nothing():
    assert "no owner is set" in read_error("whatsapp_web.zip", "--as-device")


def test_namesakes_are_listed_by_id():
    assert "user111, user222" in read_error("namesakes.json", "--owner", "Anna")


def test_logseq_metadata_is_removed():
    texts = [text.removeprefix("DONE ") for text in read_messages("logseq.md", "--as-device")]
    assert texts == ["sow the beans before the rain", "ask Bo for canes", "mend the gate"]


def test_a_deep_list_is_complete():
    items = re.findall(r"^\s*- (.*)", (FAULTS / "deep_list.md").read_text(), re.MULTILINE)
    assert len(items) == 10
    expected = [*items, "Tuesday", "Ask Bo for canes.", "Mend the gate."]
    assert read_messages("deep_list.md") == expected


def test_the_error_that_leaves_a_pi_quotes_no_cell():
    result = run_wordfleet(
        "inspect", FAULTS / "headerless.csv", "--as-device", "--json", expected_status=1
    )
    assert "headerless.csv has no column" in result.json["error"]
    assert not re.search("Berg|scan", result.stdout + result.stderr)


def test_control_characters_are_escaped():
    error = read_error("escape_author.jsonl", "--as-device").removesuffix("\n")
    assert error.isprintable()
    assert r"Cy\nError: forged line" in error
