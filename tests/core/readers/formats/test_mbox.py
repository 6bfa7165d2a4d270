from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.text_strategies import chats, quick_settings
from wordfleet import WordfleetError

SEPARATOR = b"From 1789@xxx Wed Jan 31 21:05:33 +0000 2024\r\nX-GM-THRID: 1789\r\n"


def build_mail(body, sender="Ann Lee <Ann@example.org>", headers=(), **options):
    message = EmailMessage()
    message["From"], message["Subject"] = sender, "Re: tea"
    message["Date"] = "Thu, 01 Jan 1970 01:01:00 +0100"
    for key, value in headers:
        message[key] = value
    message.set_content(body, **options)
    return message


def build_mbox(*mails):
    return b"".join(
        SEPARATOR + message.as_bytes().replace(b"\n", b"\r\n") + b"\r\n" for message in mails
    )


@quick_settings
@given(chats, st.sampled_from(["8bit", "base64", "quoted-printable"]))
def test_messages_round_trip_and_owner_matches_by_name(module_corpus_files, messages, encoding):
    mails = [
        build_mail(text.replace("\n", "\n\n"), f'"{name}" <a@example.org>', cte=encoding)
        for name, text in messages
    ]
    owner = messages[0][0]
    expected = [text for name, text in messages if name == owner]
    assert module_corpus_files.read_texts("Sent", build_mbox(*mails), owner=(owner,)) == expected


@pytest.mark.parametrize(
    "trailer",
    [
        "On Wed, Jan 31, 2024 at 9:05 PM Bob <bob@example.org> wrote:\n\n> his\n>> words",
        "On Wed, Jan 31, 2024 at 9:05 PM Bob Longname <\nbob@example.org> wrote:\n> his words",
        "On Wed, Jan 31, 2024 at 9:05 PM Bob Longname <bob@example.org>\nwrote:\n> his words",
        "Am 31.01.24 um 21:05 schrieb Bob:\n> seine Worte",
        "ср, 31 янв. 2024 г. в 21:05, Bob <bob@example.org>:\n> его слова",
        "> On 31 Jan 2024, at 21:05, Bob wrote:\n>\n> his words",
        "On 31 Jan 2024, at 21:05, Bob wrote:\n\nhis words, with no marks",
        "-----Original Message-----\nFrom: Bob\n\nhis words",
        "Von: Bob\nGesendet: Mittwoch\nAn: Ann\nBetreff: Tee\n\nseine Worte",
        "---------- Forwarded message ---------\nhis words",
        "----- Forwarded message from Bob Lee <bob@example.org> -----\n\nhis words",
        "--- Original message ---\nhis words",
        "---- On Wed, 31 Jan 2024 21:05:00 +0000 Bob <bob@example.org> wrote ----\n\nhis words",
        "On Jan 31, 2024, Bob wrote:\n\nhis words",
        "On Wed, 31 Jan 2024 at 21:05, Bob <bob@example.org> wrote: his words\nand more",
        "Lähettäjä: Bob <bob@example.org>\nLähetetty: eilen\nAihe: tee\n\nhänen sanansa",
        "Bob <bob@example.org> 於 2024年1月31日 下午9:05 寫道\uff1a\n\n> his words",
        "Vào 21:05, Bob <bob@example.org> đã viết:\n\nhis words",
        f"> {'his words ' * 7}\nbroken off\n> and more",
        "Begin forwarded message:\n\nhis words",
        "-- \nAnn Lee\nHead of Tea",
        "Sent from my iPhone",
        "This email and its attachments are confidential.",
    ],
)
def test_quoted_replies_forwards_and_signatures_are_excluded(corpus_files, trailer):
    assert corpus_files.read_texts(
        "a.mbox", build_mbox(build_mail(f"Yes, at six.\n\n{trailer}"))
    ) == ["Yes, at six."]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Bob wrote:\n> tea?\nYes.\n> cake?\n\nNo.", "Yes.\nNo."),
        ("You asked this:\n> tea?\nYes.", "You asked this:\nYes."),
        ("From 10:00 on we meet.\n>From then, tea.", "From 10:00 on we meet.\nFrom then, tea."),
        ("See *this* page <https://a.org>. [image: a.png]", "See this page."),
        ("Soon.\n\nKind regards,\nAnn\nHead of Tea\n+44 7700 900123", "Soon.\nKind regards,\nAnn"),
        ("Thanks,\nAnn\nPS bring cake", "Thanks,\nAnn\nPS bring cake"),
        (f"{'word ' * 13}and\nmore.\nShort\nlines", f"{'word ' * 13}and more.\nShort\nlines"),
    ],
)
def test_authored_text_is_kept(corpus_files, body, expected):
    assert corpus_files.read_texts("a.mbox", build_mbox(build_mail(body))) == [expected]


def test_flowed_text_and_other_charsets(corpus_files):
    flowed = build_mail("Un caf \né, \n s'il \n> no", params={"format": "flowed", "delsp": "yes"})
    latin1_mail = build_mail("Grüße", charset="iso-8859-1", cte="quoted-printable")
    assert [
        message[:4]
        for message in corpus_files.read_messages("a.mbox", build_mbox(flowed, latin1_mail))
    ] == [
        ("ann@example.org", "Un café,s'il", 60, ("Ann Lee",)),
        ("ann@example.org", "Grüße", 60, ("Ann Lee",)),
    ]


@pytest.mark.parametrize(
    "trailer",
    [
        '<div class="gmail_signature"><div>Head of Tea</div></div><div class="gmail_quote">'
        "<div>On Wed Bob wrote:</div><blockquote>his words</blockquote></div>",
        '<div>On 31 Jan 2024, at 21:05, Bob wrote:</div><blockquote type="cite">his</blockquote>',
        '<hr><div id="divRplyFwdMsg">Bob</div><div>his words</div>',
        "<p><b>From:</b> Bob<br><b>Sent:</b> today<br><b>To:</b> Ann</p><p>his words</p>",
    ],
)
def test_html_mail(corpus_files, trailer):
    body = f"<head><style>p {{}}</style></head><div>Tea&nbsp;&amp;\n<b>cake</b><br></div>{trailer}"
    assert corpus_files.read_texts("a.mbox", build_mbox(build_mail(body, subtype="html"))) == [
        "Tea & cake"
    ]


def test_one_alternative_is_read_and_attachments_are_skipped(corpus_files):
    message = build_mail("Plain words")
    message.add_alternative("<p>Rich words</p>", subtype="html")
    message.add_attachment("An essay", filename="essay.txt")
    message.add_attachment(build_mail("Another's mail"))
    message.add_attachment(bytes(600_000), "image", "png")
    assert corpus_files.read_texts("a.mbox", build_mbox(message, build_mail("Next"))) == [
        "Plain words",
        "Next",
    ]


def test_invitations_and_malformed_mails_are_skipped(corpus_files):
    invitation = build_mail("You have been invited to this event.")
    invitation.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    malformed_mail = b"From: a@b.c\nContent-Disposition: inline; filename*0*=x; filename*=y\n\nhi\n"
    content = build_mbox(invitation) + SEPARATOR + malformed_mail + build_mbox(build_mail("Next"))
    assert corpus_files.read_texts("a.mbox", content) == ["Next"]


def test_owner_matches_by_address_and_automatic_mail_is_skipped(corpus_files):
    content = build_mbox(
        build_mail("mine"),
        build_mail("his", "Bob <bob@example.org>"),
        build_mail("away", headers=[("Auto-Submitted", "auto-replied")]),
        build_mail("forged", headers=[("X-Gmail-Labels", "Spam,Unread")]),
        build_mail("a notice", "Ann Lee <drive-shares-noreply@example.org>"),
    )
    assert corpus_files.read_texts("a.mbox", content, owner=("ANN@example.org", "Ann Lee")) == [
        "mine"
    ]
    with pytest.raises(WordfleetError, match="no owner is set") as raised:
        corpus_files.read_messages("a.mbox", content, everyone=False)
    assert "ann@example.org, bob@example.org" in raised.value.local_message


def test_unsupported_line_endings_are_rejected(corpus_files):
    with pytest.raises(WordfleetError, match="line endings"):
        corpus_files.read_messages(
            "a.mbox", build_mbox(build_mail("one"), build_mail("two")).replace(b"\n", b"")
        )
