import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.text_strategies import chats, quick_settings
from wordfleet import readers

TIMESTAMP_FORMATS = [
    "1/31/24, 9:05\u202fPM - ",
    "31/01/2024, 21:05 - ",
    "31/01/2024 21:05 - ",
    "31.01.24, 9:05 nachm. - ",
    "31-01-2024 21:05 - ",
    "31/1/24, 9:05 p.\u00a0m. - ",
    "2024-01-31, 9:05 p.m. - ",
    "31/01/2024 à 21:05 - ",
    "31/01/24 21.05 - ",
    "31.1.2024 klo 21.05 - ",
    "31.01.24 г., 21:05 ч. - ",
    "2024. 01. 31. 21:05 - ",
    "2024. 1. 31. 오후 9:05 - ",
    "2024/1/31 下午9:05 - ",
    "2024-01-31 21 h 05 - ",
    "31/01/24, 9:05 da tarde - ",
    "٣١\u200f/١\u200f/٢٠٢٤، ٩:٠٥ م - ",
    "21:05, 31/01/2024 - ",
    "31 Jan 2024, 21:05 - ",
    "Jan 31, 2024, 9:05 PM - ",
    "31/01/24, 21:05:33: ",
    "[31/01/2024, 21:05:33] ",
    "[1/31/24, 9:05:33\u202fPM] ",
    "\u200f[31.1.2024, 21:05:33] ",
    "[2024-01-31 21.05.33] ",
    "[21:05, 31/01/2024] ",
]


def format_chat(timestamp_format, *entries):
    return "".join(f"{timestamp_format}{entry}\n" for entry in entries)


@pytest.mark.parametrize("timestamp_format", TIMESTAMP_FORMATS)
def test_every_timestamp_format_is_recognized(corpus_files, timestamp_format):
    content = format_chat(
        timestamp_format, "Ann joined", "Ann: at 10:30: tea\n\nor later", "Bob: ok"
    )
    assert corpus_files.read_authors_and_texts("a.txt", content) == [
        ("Ann", "at 10:30: tea\n\nor later"),
        ("Bob", "ok"),
    ]


@quick_settings
@given(chats, st.sampled_from(TIMESTAMP_FORMATS), st.sampled_from(["\n", "\r\n"]))
def test_messages_round_trip(module_corpus_files, messages, timestamp_format, line_ending):
    content = format_chat(timestamp_format, *(f"{name}: {text}" for name, text in messages))
    assert (
        module_corpus_files.read_authors_and_texts("a.txt", content.replace("\n", line_ending))
        == messages
    )


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("Ann: <Media omitted>", None),
        ("Ann: <Без медиафайлов>", None),
        ("Ann: <Médias omis>\nle chat", "le chat"),
        ("Ann: IMG-20240131-WA0001.jpg (archivo adjunto)\nmira esto", "mira esto"),
        ("Ann: Plan.pdf (file attached)\nPlan.pdf", None),
        ("Ann: see example.com (maybe)", "see example.com (maybe)"),
        ("Ann: This message was deleted", None),
        ("Ann: Eliminaste este mensaje.", None),
        ("Ann: Missed voice call", None),
        ("Ann: video call tonight?", "video call tonight?"),
        ("Ann: null", None),
        ("Ann: ", None),
        ("Ann: ubicación: https://maps.google.com/?q=1,2", None),
        ("Ann: POLL:\nLunch?\nOPTION: Soup (2 votes)", None),
        ("Ann: EVENT: Party\nEvent Start time: 1706\nEvent Cancelled: false", None),
        ("Ann: soon <This message was edited>", "soon"),
        ("Ann: i <3 you >_<", "i <3 you >_<"),
        ("Ann: *very* *_good_*, a_b_c", "very good, a_b_c"),
        ("Ann: hi @\u2068Bob Lee\u2069", "hi @someone"),
        ("Ann: > his words\nmy words", "my words"),
        ("Ann: look\n[30/01, 10:00] Bob: a secret\nof his", "look"),
        ("Ann: plan\n01.02.2024 10:00 - dentist", "plan\n01.02.2024 10:00 - dentist"),
        ('Ann changed the group name from "a" to "Plan: B"', None),
        ("Ann hat den Betreff zu „Plan: B“ geändert", None),
        ("Ann changed the group description\nto many\nlines", None),
    ],
)
def test_android_export_yields_only_authored_text(corpus_files, entry, expected):
    content = format_chat(TIMESTAMP_FORMATS[1], "Bob: first", entry, "Bob: last")
    assert corpus_files.read_texts("a.txt", content) == [
        "first",
        *([expected] if expected else []),
        "last",
    ]


def test_iphone_system_text_is_detected_in_any_language(corpus_files):
    content = format_chat(
        "[31.1.2024, 21.05.33] ",
        "Perhe: \u200eViestit ja puhelut on salattu.",
        "~\u202fAnn: hei",
        "Ann: \u200eei kuvaa",
        "Ann: katso \u200eei kuvaa",
        "Ann: Lasku.pdf • \u200e3 sivua \u200edokumentti puuttuu",
        "Ann: tässä \u200e<liite: 00000012-PHOTO.jpg>",
        "Ann: pian \u200e<Tätä viestiä on muokattu>",
        "\u202a+358\u00a040\u00a01234567\u202c: \u200eAnn lisäsi sinut",
    )
    assert corpus_files.read_authors_and_texts("_chat.txt", content) == [
        ("Ann", text) for text in ("hei", "katso", "tässä", "pian")
    ]


def test_titled_chat_is_detected_and_dated_diary_is_not(corpus_files):
    assert corpus_files.read_authors_and_texts(
        "a.txt", "Our chat\n\n" + format_chat(TIMESTAMP_FORMATS[0], "Ann: hi")
    ) == [("Ann", "hi")]
    diary = format_chat(TIMESTAMP_FORMATS[1], "Woke early", "Went to town")
    assert corpus_files.inspect_file("diary.txt", diary)["format"] == "text"


def write_export(corpus_files, files, is_zipped):
    if not is_zipped:
        for name, content in files.items():
            corpus_files.write_file(f"renamed/{name}", content)
        return corpus_files.directory / "renamed"
    with zipfile.ZipFile(path := corpus_files.directory / "renamed.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def read_owner_texts(path, owner):
    return [message.text for message in readers.read_corpus(path, readers.Selection((owner,)))]


@pytest.mark.parametrize("is_zipped", [True, False])
@pytest.mark.parametrize("reference", ["Will.txt (Datei angehängt)", "\u200e<attached: Will.txt>"])
def test_attachment_of_a_renamed_export_is_not_read(corpus_files, reference, is_zipped):
    files = {
        "saved.txt": format_chat(TIMESTAMP_FORMATS[1], "Ann: send it over", f"Bob: {reference}"),
        "Will.txt": "I leave the boat to my niece.\n",
    }
    assert read_owner_texts(write_export(corpus_files, files, is_zipped), "Ann") == ["send it over"]


@pytest.mark.parametrize("is_zipped", [True, False])
def test_whatsapp_web_export_gives_each_typed_message_once(corpus_files, is_zipped):
    entries = [
        "Bob: a private matter",
        "You: [Forwarded] a chain letter",
        "You: <video omitted> our new kitten",
        "You: Contact: BEGIN:VCARD\nFN:Cy Lee\nEND:VCARD",
        "You: Location: 48.1, 11.5 - https://maps.google.com/?q=48.1,11.5",
        "You: Poll: Film?\n    - yes",
    ]
    files = {
        "chat.txt": format_chat("[9/14/26, 9:00:00 AM] ", *entries),
        "chat.md": "[9:00 AM] **You:** [Video] our new kitten\n",
        "media/letter.txt": "Bob wrote this.\n",
    }
    assert read_owner_texts(write_export(corpus_files, files, is_zipped), "You") == [
        "our new kitten"
    ]


def test_right_to_left_export_has_no_system_lines(corpus_files):
    content = format_chat(
        "[31.1.2024, 21:05:33] ",
        "דנה: \u200fקוד האבטחה השתנה",
        "דנה: נתראה בשש",
        "דנה: \u200fהתמונה הושמטה",
    )
    assert corpus_files.read_texts("_chat.txt", content) == ["נתראה בשש"]
