"""The JSON exports of chat programs, records in a nested list, and accounts that share a name."""

import json
import shutil

import pytest

from tests.support.local_errors import assert_raises_local_message
from wordfleet import WordfleetError, readers
from wordfleet.readers import Selection


def read_texts(path, *owner):
    return [message.text for message in readers.read_corpus(path, Selection(owner))]


def write_slack_export(files, other_name):
    users = [
        {"id": "U1", "name": "ida", "profile": {"real_name": "Ida Roos"}},
        {"id": "U2", "name": "other", "profile": {"real_name": other_name}},
    ]
    files.write_file("export/users.json", json.dumps(users))
    files.write_file(
        "export/channels.json", json.dumps([{"name": "bees", "topic": {"value": "x"}}])
    )
    days = [
        [
            {"user": "U1", "text": "mine", "attachments": [{"text": "shared"}]},
            {"user": "U1", "text": "renamed the channel", "subtype": "channel_name"},
        ],
        [{"user": "U2", "text": "theirs"}],
    ]
    for day, records in enumerate(days, 1):
        content = json.dumps([{"type": "message", "ts": "1.5"} | record for record in records])
        files.write_file(f"export/bees/2025-05-0{day}.json", content)
    directory = files.directory / "export"
    return directory, files.directory / shutil.make_archive(directory, "zip", directory)


def test_slack_names_come_from_the_users_file(corpus_files):
    for path in write_slack_export(corpus_files, "Max"):
        assert read_texts(path, "Ida Roos") == read_texts(path, "U1") == ["mine"]
        with assert_raises_local_message("no owner is set"):
            read_texts(path)


def test_slack_same_name_accounts_in_different_files_are_not_merged(corpus_files):
    for path in write_slack_export(corpus_files, "Ida Roos"):
        with assert_raises_local_message("U1, U2"):
            read_texts(path, "Ida Roos")
        assert read_texts(path, "Ida Roos", "U1") == ["mine"]


def test_slack_names_come_from_a_later_user_profile(corpus_files):
    records = [{"text": "first"}, {"text": "second", "user_profile": {"real_name": "Ida Roos"}}]
    content = json.dumps(
        [{"type": "message", "user": "U1", "ts": "1.5"} | record for record in records]
    )
    assert corpus_files.read_texts("a.json", content, owner=("Ida Roos",)) == ["first", "second"]


@pytest.mark.parametrize("indent", [None, 2])
def test_discord_chat_exporter(corpus_files, indent):
    owner_profile = {"id": "1", "name": "ida_r", "nickname": "Ida", "isBot": False, "roles": []}
    records = [
        {"type": kind, "timestampEdited": None, "content": text, "author": author}
        | {"embeds": [{"description": "x"}], "reactions": [{"users": [owner_profile]}]}
        for kind, text, author in [
            ("Default", "mine", owner_profile),
            ("Reply", "theirs", {"id": "2", "name": "max"}),
            ("ThreadCreated", "a thread's title", owner_profile),
        ]
    ]
    export = {"guild": {"name": "g"}, "channel": {"topic": "t"}, "messages": records}
    assert corpus_files.read_texts("a.json", json.dumps(export, indent=indent), owner=("Ida",)) == [
        "mine"
    ]


def test_discord_data_package(corpus_files, caplog):
    record = {"ID": 1, "Timestamp": "2025-05-01 10:00:00", "Contents": "mine", "Attachments": ""}
    corpus_files.write_file("README.txt", "Welcome to the package")
    corpus_files.write_file("Account/user.json", '{"notes": "a program wrote this"}')
    corpus_files.write_file("Messages/index.json", '{"1": "Direct Message with max"}')
    corpus_files.write_file("Messages/c1/channel.json", '{"id": "1"}')
    corpus_files.write_file("Messages/c1/messages.json", json.dumps([record]))
    assert read_texts(corpus_files.directory) == ["mine"]
    assert not caplog.messages


def test_messenger_is_decoded_without_notices_or_shared_items(corpus_files):
    def encode_mojibake(text):
        return text.encode().decode("latin-1")

    records = [
        {
            "content": encode_mojibake("à bientôt 🐝"),
            "reactions": [{"reaction": "x", "actor": "Max"}],
        },
        {
            "content": encode_mojibake("Inès a envoyé une pièce jointe."),
            "share": {"share_text": "x"},
        },
        {"content": "The call ended.", "call_duration": 3},
        {"content": "You named the group Bees."},
        {"content": "Liked a message"},
        {"photos": [{"uri": "a.jpg"}]},
        {"content": "theirs", "sender_name": "Max"},
    ]
    records = [
        {"sender_name": encode_mojibake("Inès Roy"), "timestamp_ms": 2e12} | record
        for record in records
    ]
    content = json.dumps({"participants": [{"name": "Max"}], "messages": records})
    (message,) = corpus_files.read_messages("message_1.json", content, owner=("Inès Roy",))
    assert message[:3] == ("Inès Roy", "à bientôt 🐝", 2e9)


def test_signal_exports(corpus_files):
    records = [
        {"type": "outgoing", "body": "mine", "quote": {"text": "theirs"}},
        {"type": "incoming", "body": "theirs", "sourceServiceId": "a-1"},
        {"type": "keychange"},
    ]
    sigtop = json.dumps([{"conversationId": "c", "sent_at": 5} | record for record in records])
    assert corpus_files.read_texts("a.json", sigtop, owner=("You",)) == ["mine"]
    assert corpus_files.read_texts("a.json", sigtop, owner=("outgoing",), author_column="type") == [
        "mine"
    ]
    signal_export = "\n".join(
        json.dumps({"sender": sender, "body": body, "quote": "> x", "reactions": [["Max", "x"]]})
        for sender, body in [("Me", "mine"), ("Max", "theirs")]
    )
    assert corpus_files.read_texts("data.json", signal_export, owner=("Me",)) == ["mine"]


RECORDS = [
    {"from": {"user": {"displayName": "Ida"}}, "body": {"content": "mine"}},
    {"from": {"user": {"displayName": "Max"}}, "body": {"content": "theirs"}},
]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "export",
    [
        {"people": [{"name": "Ida"}] * 200, "anything": RECORDS, "count": 2},
        {"message": "ok", "data": {"items": RECORDS}},
        [{"title": "a", "messages": RECORDS[:1]}, {"title": "b", "messages": RECORDS[1:]}],
        [
            {"user": "Ida", "messages": [{"text": "mine"}]},
            {"user": "Max", "messages": [{"text": "x"}]},
        ],
    ],
)
def test_records_in_a_nested_list(corpus_files, export, indent):
    assert corpus_files.read_texts("a.json", json.dumps(export, indent=indent), owner=("Ida",)) == [
        "mine"
    ]


@pytest.mark.parametrize(
    "export",
    [
        {"participants": ["Ida", "Max"], "messages": [{"text": "unknown author"}]},
        {"Ida": [{"text": "mine"}], "Max": [{"text": "theirs"}]},
    ],
)
def test_a_nested_conversation_without_authors_is_skipped(corpus_files, export):
    with pytest.raises(WordfleetError, match="--author-column"):
        next(
            readers.read_corpus(corpus_files.write_file("a.json", json.dumps(export)), Selection())
        )


SAME_NAME_MESSAGES = [("id1", "mine")] * 300 + [("id2", "theirs")]
SAME_NAME_FILES = {
    "a.csv": "AuthorID,Author,Content\n"
    + "".join(f"{id_},Ida,{text}\n" for id_, text in SAME_NAME_MESSAGES),
    "a.jsonl": "\n".join(
        json.dumps({"author": {"id": id_, "name": "Ida"}, "text": text})
        for id_, text in SAME_NAME_MESSAGES
    ),
    "result.json": json.dumps(
        {
            "messages": [
                {"from": "Ida", "from_id": id_, "text": text} for id_, text in SAME_NAME_MESSAGES
            ]
        }
    ),
    "Comments.xml": "<comments>{}</comments>".format(
        "".join(
            f'<row UserId="{id_}" UserDisplayName="Ida" Text="{text}"/>'
            for id_, text in SAME_NAME_MESSAGES
        )
    ),
}


@pytest.mark.parametrize("name", SAME_NAME_FILES)
def test_two_accounts_with_one_name_are_not_merged(corpus_files, name):
    path = corpus_files.write_file(name, SAME_NAME_FILES[name])
    with assert_raises_local_message("id1, id2") as raised:
        next(readers.read_corpus(path, Selection(("Ida",))))
    assert "id1" not in str(raised.value)
    with assert_raises_local_message("no owner is set"):
        next(readers.read_corpus(path, Selection()))
    assert read_texts(path, "id1") == read_texts(path, "Ida", "id1") == ["mine"] * 300
