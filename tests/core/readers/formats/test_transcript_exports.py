"""Layouts of real exporters, a second generator of random layouts, and text that is no chat."""

import pytest
from hypothesis import given, settings

from tests.support import conversation_samples as samples
from tests.support.text_strategies import quick_settings
from wordfleet.readers import Selection
from wordfleet.readers.file_reader import FileReader

OWNER_LINES = ["the kettle is on", "bring a coat"]
NOTES = "".join(f"I oiled hinge {number} and it swings well now.\n\n" for number in range(4000))
# Each has the owner's name, and a chat in which only OWNER_LINES are the owner's.
EXPORTS = {
    "imessage-exporter": (
        "Me",
        "Jun 02, 2025  8:01:02 AM (Read by them after 9 seconds)\nMe\nthe kettle is on\n"
        "Tapbacks:\nLiked by +15550100777\n    Jun 02, 2025  8:02:00 AM\n    +15550100777\n"
        "    zinc\n\nJun 02, 2025  8:02:00 AM\n+15550100777\nzinc\n"
        "This message responded to an earlier message.\n\nJun 02, 2025  8:03:00 AM\nMe\n"
        "/Users/t/Library/Messages/Attachments/a/IMG_1.heic\nbring a coat\nSent with Confetti\n\n"
        "Jun 02, 2025  8:04:00 AM\nMe\nhttps://example.org/a\nzinc prices\nall about zinc\n\n"
        "Jun 02, 2025  8:05:00 AM You renamed the conversation to zinc\n\n",
    ),
    "DiscordChatExporter": (
        "tam",
        f"{'=' * 62}\nGuild: zinc\nChannel: zinc\nTopic: zinc on whatsapp\n{'=' * 62}\n\n"
        "[6/2/2025 8:01 AM] tam (pinned)\nthe kettle is on\n\n{Embed}\nzinc news\n\n\n"
        "[6/2/2025 8:02 AM] orl\nzinc\n\n{Reactions}\n👍 (2)\n\n"
        "[6/2/2025 8:03 AM] tam\n\n\n{Forwarded Message}\nzinc\n\n"
        "[6/2/2025 8:03 AM] tam\nPinned a message.\n\n\n"
        f"[6/2/2025 8:04 AM] tam\n> zinc\nbring a coat\n\n\n{'=' * 62}\nExported 5 message(s)\n",
    ),
    "sigtop": (
        "You",
        "Conversation: Orl (+15550100777)\n\nFrom: You\nType: outgoing\n"
        "Sent: Mon, 2 Jun 2025 08:01:00 +0200\nReaction: 👍 from Orl (+15550100777)\n\n"
        "the kettle is on\n\nType: keychange\nReceived: Mon, 2 Jun 2025 08:01:30 +0200\n\n"
        "From: Orl (+15550100777)\nType: incoming\nSent: Mon, 2 Jun 2025 08:02:00 +0200\n"
        "Received: Mon, 2 Jun 2025 08:02:01 +0200\n\n"
        "> From: You\n> Sent: Mon, 2 Jun 2025 08:01:00 +0200\n>\n> the kettle is on\n\nzinc\n\n"
        "From: You\nType: outgoing\nSent: Mon, 2 Jun 2025 08:03:00 +0200\n\n"
        "> From: Orl (+15550100777)\n> Sent: Mon, 2 Jun 2025 08:02:00 +0200\n>\n> zinc\n\n"
        "bring a coat\n",
    ),
    "signal-export.md": (
        "Me",
        "[2025-06-02 08:01:00] Me: the kettle is on\n(- Orl: 👍 -)\n"
        "[2025-06-02 08:02:00] Orl: zinc\n"
        "[2025-06-02 08:03:00] Me: \n\n> zinc\n\nbring a coat![a.jpg](./media/a.jpg)  \n",
    ),
    "Slack": (
        "Tam Roe",
        "Tam Roe\n  8:01 AM\nthe kettle is on (edited)\n:tada:\n2 replies\n\n"
        "Orl Vance\n  8:02 AM\nzinc\n8:03\nmore zinc\n\nTam Roe\n  8:04 AM\nbring a coat\n",
    ),
    "Telegram": (
        "Tam",
        "Tam, [02.06.2025 08:01]\nthe kettle is on\n\nOrl, [02.06.2025 08:02]\nzinc\n\n"
        "Tam, [02.06.2025 08:03]\n[Forwarded from Cy]\nzinc\n\n"
        "Tam, [02.06.2025 08:04]\n[In reply to Orl]\nbring a coat\n",
    ),
    "LINE": (
        "花子",
        "[LINE] 太郎とのトーク履歴\n保存日時：2025/06/03 09:00\n\n2025/06/02(月)\n"
        "08:01\t花子\tthe kettle is on\n08:02\t太郎\tzinc\n08:03\t花子\t[スタンプ]\n"
        "08:04\t花子\tbring a coat\n",
    ),
    "KakaoTalk": (
        "민수",
        "--------------- 2025년 6월 2일 월요일 ---------------\n"
        "[민수] [오전 8:01] the kettle is on\n"
        "[지영] [오전 8:02] zinc\n[민수] [오전 8:03] bring a coat\n지영님이 나갔습니다.\n",
    ),
    "KakaoTalk mobile": (
        "민수",
        "2025. 6. 2. 오전 8:01, 민수 : the kettle is on\n2025. 6. 2. 오전 8:02, 지영 : zinc\n"
        "2025. 6. 2. 오전 8:03, 민수 : bring a coat\n",
    ),
    "Zoom": (
        "Tam Roe",
        "08:01:00 From Tam Roe to Everyone:\n\tthe kettle is on\n"
        "08:02:00 From Orl to Tam Roe(Direct Message):\n\tzinc\n"
        '08:03:00 From Tam Roe to Everyone:\n\tReacted to "zinc" with 👍\n'
        '08:04:00 From Tam Roe to Everyone:\n\tReplying to "zinc"\n\t\n\tbring a coat\n',
    ),
    "WeeChat": (
        "tam",
        "2025-06-02 08:01:00\t@tam\tthe kettle is on\n2025-06-02 08:01:30\t-->\torl has joined\n"
        "2025-06-02 08:02:00\torl\tzinc\n2025-06-02 08:02:30\t *\torl likes zinc\n"
        "2025-06-02 08:03:00\t@tam\tbring a coat\n",
    ),
    "irssi": (
        "tam",
        "--- Log opened Mon Jun 02 08:00:00 2025\n08:01 < tam> the kettle is on\n"
        "08:02  * orl likes zinc\n08:02 <+orl> zinc\n08:03 < tam> bring a coat\n"
        "08:04 -!- orl has quit [zinc]\n",
    ),
    "two layouts": (
        "Tam",
        "Tam: the kettle is on\nOrl: zinc\nTam: bring a coat\n\n"
        "[08:02] Cy\nzinc\n\n[08:03] Orl\nzinc\n",
    ),
    "SMS directions": (
        "Sent",
        "[08:01] Sent: the kettle is on\n[08:02] Received: zinc\n[08:03] Sent: bring a coat\n",
    ),
    "arrows": ("Sent", "08:01 > the kettle is on\n08:02 < zinc\n08:03 > bring a coat\n"),
    "a label as a name": (
        "Tam",
        "[08:01] Tam: the kettle is on\n[08:02] Work: zinc\n[08:03] Tam: bring a coat\n",
    ),
    "an unknown calendar": (
        "Tam",
        "[maanantaina 8.01] Tam: the kettle is on\n[maanantaina 8.02] Orl: zinc\n"
        "[tiistaina 8.03] Tam: bring a coat\n",
    ),
}


def read_text(content, *owner, name="a.txt", everyone=False):
    """Return the texts that are learned, and the error or None."""
    data = content.encode()
    reader = FileReader(name, lambda: iter([data]), Selection(owner, everyone), name)
    return [message.text for message in reader], reader.get_error()


def test_random_layouts_give_only_the_owners_words():
    is_complete = []

    @settings(quick_settings, max_examples=300)
    @given(samples.generate_conversation())
    def check_conversation(conversation):
        texts, _ = read_text(conversation.content)
        assert not set(" ".join(texts).split()) & {*samples.OTHER_WORDS, *samples.OWNER_WORDS}
        texts, _ = read_text(conversation.content, conversation.owner)
        assert not [word for word in samples.OTHER_WORDS if word in " ".join(texts)]
        is_complete.append(texts == conversation.owner_lines)

    check_conversation()
    assert sum(is_complete) > 0.4 * len(is_complete)


@settings(quick_settings, max_examples=150)
@given(samples.generate_notes())
def test_dated_notes_lose_no_word(notes):
    for owner in ((), ("Ann",)):
        assert " ".join(read_text(notes, *owner)[0]).split() == notes.split()


@pytest.mark.parametrize("export", EXPORTS)
def test_export_gives_only_the_owners_typed_lines(export):
    owner, content = EXPORTS[export]
    name = export if export.endswith(".md") else "a.txt"
    assert read_text(content, owner, name=name) == (OWNER_LINES, None)
    texts, error = read_text(content, name=name)
    assert not texts
    assert "no owner is set" in str(error)
    assert owner not in str(error)


@pytest.mark.parametrize(
    "content",
    [
        "Tam: are you up\nOrl: zinc\n",
        "[08:01] Tam: are you up\n[09:40] Orl: zinc\n",
        "Tam 08:01\nare you up\nOrl 08:02\nzinc\n",
        "Jun 02, 2025  8:02:00 AM\n+15550100777\nzinc\n",
        "08:01 <orl> zinc\n08:30 <orl> more zinc\n",
    ],
    ids=lambda content: content[:20],
)
@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.log", "a"])
def test_short_chat_is_skipped(content, name):
    assert read_text(content, name=name)[0] == []


@pytest.mark.parametrize(
    "content",
    [
        "08:01 Tam are you up\n08:02 Orl zinc\n08:03 Tam good\n08:04 Orl zinc again\n",
        "are you up\nTam, 08:01\n\nzinc now\nOrl, 08:02\n\ngood\nTam, 08:03\n",
    ],
)
def test_unattributable_chat_is_skipped_with_a_reason(content):
    texts, error = read_text(content, "Tam")
    assert not texts
    assert "speakers can't be told apart" in str(error)
    assert read_text(content, everyone=True)[0] == list(filter(None, content.splitlines()))


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
@pytest.mark.parametrize("offset", [43_000, 100_000])
def test_chat_after_the_head_is_filtered_out_of_notes(name, offset):
    chat = (
        "[08:01] Tam: the kettle is on\n[08:02] Orl: zinc\nmore zinc\n[08:03] Tam: bring a coat\n"
    )
    content = f"{NOTES[:offset]}\n{chat}[08:04] Orl: zinc\n\nlast zinc\n\n{NOTES}The end.\n"
    for owner in ((), ("Tam",)):
        texts, _ = read_text(content, *owner, name=name)
        assert "zinc" not in " ".join(texts)
        if offset > 70_000:
            assert (texts[0], texts[-1]) == (NOTES.partition("\n")[0], "The end.")


@pytest.mark.parametrize("template", ["{}: {}\n", "08:01\n{}\n{}\n\n", "{}\n08:01\n{}\n\n"])
def test_long_chat_is_read_across_windows(template):
    lines = [f"we found {number} more of them" for number in range(1500)]
    entries = (template.format("Tam", line) + template.format("Orl", "so, zinc") for line in lines)
    assert read_text("".join(entries), "Tam") == (lines, None)


@pytest.mark.parametrize(
    "content",
    [
        "Soup\n\nIngredients:\nleeks\n\nMethod:\nBoil them.\n\n" * 3,
        "Zutaten:\nLauch\n\nZubereitung:\nKochen.\n\n" * 3,
        "TODO: oil the hinge\nNote: it squeaks\nIdea: use wax\n" * 3,
        "".join(f"2025-06-0{day}\nKnee: sore\nHens: calm\nPond: low\n\n" for day in range(1, 6)),
        "02/06/2025, 08:00 - Mood: calm\n02/06/2025, 12:00 - Lunch: soup\n" * 3,
        "02/06/2025, 08:00 - Sent the photos on WhatsApp\n02/06/2025, 12:00 - Ate soup\n",
        "2 June 2025 08:00\nRainy Start\nI stayed in.\n\n9 June 2025 19:30\nNew Boots\nThey fit.\n",
        "Monday\nI dug.\n\nTuesday\nI rested.\n\n" * 3,
        "- [ ] Leeks\n- [x] Soap\n- [ ] Twine\n" * 3,
        'CHAPTER I\n\n"Stay," said Ann.\n\nHe said:\n\n"No."\n\nShe said:\n\n"Go."\n\n' * 3,
        "[08:00] INFO: pump on\n[08:01] ERROR: pump dry\n" * 3,
        "Title: Moss\nAuthor: Ann Roe\n\nI liked it.\n\nTitle: Fern\nAuthor: Tom Fay\n\nDull.\n",
    ],
    ids=lambda content: content[:20],
)
def test_single_author_text_is_read_completely(content):
    for owner in ((), ("Tam",)):
        assert " ".join(read_text(content, *owner)[0]).split() == content.split()


def test_markdown_code_and_metadata_are_no_conversation():
    code = "```\nalpha: one\nbeta: two\nalpha: three\nbeta: four\n```\n"
    properties = "- sow leeks\n  owner:: Ann\n  helper:: Tom\n" * 2
    content = f"---\nfrom: Ann\ndate: 2025-06-02 08:00\n---\n{code}\n{properties}"
    assert read_text(content, name="a.md") == (["sow leeks"] * 2, None)


def test_accounts_that_share_the_owners_name_are_distinguished():
    block = "From: Tam (+1555010077{})\nSent: 2025-06-02 08:01\n\n{}\n\n".format
    content = (block(1, "bring a coat") + block(2, "zinc")) * 2
    assert "2 accounts" in str(read_text(content, "Tam")[1])
    assert read_text(content, "+15550100771")[0] == ["bring a coat"] * 2
