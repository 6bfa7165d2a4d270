import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.text_strategies import chats, quick_settings
from wordfleet import WordfleetError, readers


def build_entry(text, name="Ann", **overrides):
    fields = {"date": "2024-01-31T21:05:33", "from": name, "from_id": "user1", "text": text}
    return {"id": 1, "type": "message", **fields, **overrides}


def build_chat(*entries):
    return {"name": "Bob", "type": "personal_chat", "id": 2, "messages": entries}


@quick_settings
@given(chats, st.sampled_from([None, 1]), st.booleans(), st.booleans())
def test_messages_round_trip(module_corpus_files, messages, indent, sort_keys, account):
    export = build_chat(*(build_entry(text, name) for name, text in messages))
    if account:
        export = {
            "about": "x",
            "contacts": {"list": [{}]},
            "chats": {"list": [build_chat(), export]},
        }
    content = json.dumps(export, indent=indent, sort_keys=sort_keys)
    assert module_corpus_files.read_authors_and_texts("result.json", content) == messages


def test_only_authored_text_is_extracted(corpus_files):
    entities = [
        {"type": "blockquote", "text": "his words"},
        "See ",
        {"type": "text_link", "text": "this", "href": "https://example.org"},
        {"type": "bold", "text": " now"},
        {"type": "pre", "text": "x = 1"},
    ]
    export = build_chat(
        {"type": "service", "actor": "Ann", "action": "edit_group_title", "text": "x"},
        build_entry(entities, text_entities=[{"type": "plain", "text": "twice"}]),
        build_entry("a channel's post", forwarded_from="News"),
        build_entry("a hidden sender's", forwarded_from=None),
        build_entry("a cat", via_bot="@gif"),
        build_entry("", media_type="sticker", sticker_emoji="👍"),
        build_entry("a caption", None, photo="photos/1.jpg"),
    )
    content = json.dumps({"chats": {"about": "x", "list": []}, "left_chats": {"list": [export]}})
    assert corpus_files.read_authors_and_texts("result.json", content) == [
        ("Ann", "See this now"),
        ("user1", "a caption"),
    ]
    assert corpus_files.inspect_file("result.json", content)["skipped"]["forwarded messages"] == 2


def test_account_export_with_long_leading_contact_list(corpus_files):
    contacts = {"about": "x", "list": [{"first_name": "Bob"}] * 4000}
    export = {
        "about": "x",
        "contacts": contacts,
        "chats": {"list": [build_chat(build_entry("mine"))]},
    }
    assert corpus_files.read_texts("result.json", json.dumps(export, indent=1)) == ["mine"]


def test_owner_matches_by_name_or_id_and_attachments_are_skipped(corpus_files):
    content = json.dumps(
        build_chat(build_entry("mine"), build_entry("his", "Bob", from_id="user2"))
    )
    corpus_files.write_file("files/essay.txt", "his essay")
    assert corpus_files.read_texts("result.json", content, owner=("user1",)) == ["mine"]
    assert [
        message.text
        for message in readers.read_corpus(corpus_files.directory, readers.Selection(("ann",)))
    ] == ["mine"]
    with pytest.raises(WordfleetError, match="no owner is set"):
        corpus_files.read_messages("result.json", content, everyone=False)
