import base64
import binascii
import random
import textwrap
import tracemalloc
from html import escape

import pytest

from tests.core.readers.formats.test_mbox import build_mail, build_mbox
from wordfleet import readers

LABELS = [
    ("Lähettäjä", "Lähetetty", "Vastaanottaja", "Aihe"),
    ("Feladó", "Elküldve", "Címzett", "Tárgy"),
    ("Από", "Στάλθηκε", "Προς", "Θέμα"),
    ("Người gửi", "Đã gửi", "Người nhận", "Chủ đề"),
    ("发件人", "发送时间", "收件人", "主题"),
    ("प्रेषक", "भेजा गया", "प्रति", "विषय"),
    ("מאת", "נשלח", "אל", "נושא"),
]
TIMESTAMPS = [
    "tiistai 5. marraskuuta 2024 8.15",
    "2024年11月5日 8:15",
    "05/11/24 08:15",
    "2024. november 5., kedd 8:15",
    "5 Nov 2024, 8h15",
]
ATTRIBUTIONS = ["{time} {name} έγραψε:", "{name} ezt írta ({time}):", "Vào {time}, {name} đã viết:"]
OWN_LINES = ["The ladder is in the shed.", "Come at 10:30 if you can.", "Note: the gate sticks."]
OTHER_TEXT = "zebra walrus heron"


def generate_quotation(generator):
    labels, time = generator.choice(LABELS), generator.choice(TIMESTAMPS)
    name = generator.choice(["Kai Ode", "Kai Ode <kai@example.org>"])
    colon = generator.choice([": ", " : ", "\uff1a"])
    values = [name, time, "Ann Lee", "ladder"]
    fields = [label + colon + value for label, value in zip(labels, values, strict=True)]
    separator = generator.choice(["", "_" * 32, "-----", "---- Eredeti üzenet ----"])
    layout = generator.choice(["block", "inline", "attribution", "prefixed"])
    if layout == "block":
        return [separator, *fields, "", OTHER_TEXT], False
    if layout == "inline":
        return [separator, " ".join([*fields, OTHER_TEXT]), OTHER_TEXT], False
    attribution = generator.choice(ATTRIBUTIONS).format(time=time, name=name)
    lines = textwrap.wrap(attribution, generator.choice([50, 60, 72, 200]))
    is_prefixed = layout == "prefixed"
    return [*lines, "", "> " * is_prefixed + OTHER_TEXT], is_prefixed


def test_random_reply_layouts_yield_exactly_the_senders_text(corpus_files):
    generator = random.Random(13)
    for _ in range(400):
        quotation, is_prefixed = generate_quotation(generator)
        expected = generator.sample(OWN_LINES, 2)
        split_index = generator.randrange(3) if is_prefixed else 2
        lines = [*expected[:split_index], "", *quotation, "", *expected[split_index:]]
        body, subtype = "\n".join(lines), "plain"
        if generator.random() < 0.3:
            body = "".join(f"<p>{escape(line)}</p>" for line in body.split("\n\n"))
            is_attribution = len(quotation) < 7 and quotation[-2] == ""
            body, subtype = body.replace("\n", " " if is_attribution else "<br>"), "html"
            body = body.replace(" ".join(expected), "<br>".join(expected))
        message = build_mail(body, headers=[("In-Reply-To", "<1@example.org>")], subtype=subtype)
        assert corpus_files.read_texts("a.mbox", build_mbox(message)) == ["\n".join(expected)], body


@pytest.mark.parametrize(
    "body",
    [
        "When: Friday 19:00\nWhere: the hall\nBring: a chair",
        "Thanks!\nSee you then.\nBring the ladder.\nI have the paint.",
        "Best\nApples\nPears",
        "Sent from my work email, did it arrive?\nTell me soon.",
        "This message is confidential, so tell nobody.\nI got the job.",
        "My plan for 2025:\nmore beans",
        "It was -- I think -- too late.",
        "Write to kai@example.org before 10:30.",
    ],
)
def test_own_text_that_resembles_a_quotation_or_signature_is_kept(corpus_files, body):
    assert corpus_files.read_texts("a.mbox", build_mbox(build_mail(body))) == [body]


@pytest.mark.parametrize(
    ("body", "subtype", "expected"),
    [
        (
            "Fine.Sent from my Galaxy\n------ Viesti ------Keneltä: Kai <k@example.org> zebra",
            "plain",
            "Fine.",
        ),
        (
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\nFine.\n"
            "-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----",
            "plain",
            "Fine.",
        ),
        (
            '<div class="gmail_quote"><div class="gmail_attr">Kai:<br></div>'
            "<blockquote>zebra</blockquote><div>Fine.</div></div>",
            "html",
            "Fine.",
        ),
        (
            'Fine.<div class="gmail_quote">--- x ---<br>zebra<blockquote>a</blockquote>heron</div>',
            "html",
            "Fine.",
        ),
        ('<div class="moz-cite-prefix">Fine.</div><blockquote>zebra</blockquote>', "html", "Fine."),
        ("Fine.\n\n> From: Kai <k@example.org>\n> zebra.\nHeron.\n> walrus", "plain", "Fine."),
        ("Fine.<hr>zebra", "html", "Fine."),
    ],
)
def test_mail_program_layouts(corpus_files, body, subtype, expected):
    assert corpus_files.read_texts("a.mbox", build_mbox(build_mail(body, subtype=subtype))) == [
        expected
    ]


def test_forward_without_a_marked_start_is_skipped(corpus_files):
    message = build_mail("zebra")
    message.replace_header("Subject", "Fwd: ladder")
    result = corpus_files.inspect_file("a.mbox", build_mbox(message))
    assert result["skipped"] == {"forwarded mails with no marked start": 1}


def test_html_alternative_is_used_when_only_it_marks_the_quotation(corpus_files):
    message = build_mail("Fine.\nzebra")
    message.add_alternative("Fine.<blockquote>zebra</blockquote>", subtype="html")
    assert corpus_files.read_texts("a.mbox", build_mbox(message)) == ["Fine."]


def build_raw_mail(charset, body, encoding="8bit"):
    headers = f"Content-Type: text/plain; charset={charset}\nContent-Transfer-Encoding: {encoding}"
    return f"From: ann@example.org\nSubject: tea\n{headers}\n\n".encode() + body


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("latin1", "cp1252", "it’s 5 €"),
        ("us-ascii", "cp1252", "café"),
        ("iso-8859-9", "cp1254", "İzmir’de"),
        ("gb2312", "gbk", "镕"),
        ("ks_c_5601-1987", "cp949", "똠"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("x-sjis", "cp932", "①"),
    ],
)
def test_charset_labels_follow_whatwg(corpus_files, label, codec, text):
    assert corpus_files.read_texts("a.eml", build_raw_mail(label, text.encode(codec))) == [text]


@pytest.mark.parametrize(
    "arguments",
    [
        ("utf-8", b"caf\xe9"),
        ("iso-8859-1", "café".encode()),
        ("no-such-charset", b"caf\xe9"),
        ("utf-8", b"not base64!", "base64"),
        ("utf-8", b"begin 644 a", "x-uuencode"),
    ],
)
def test_undecodable_mail_is_counted(corpus_files, arguments):
    result = corpus_files.inspect_file("a.eml", build_raw_mail(*arguments))
    assert (result["messages"], result["skipped"]) == (0, {"mails that can't be decoded": 1})


def test_reaction_yields_nothing(corpus_files):
    message = build_mail("Ann Lee reacted")
    message.add_alternative("{}", subtype="vnd.google.email-reaction+json")
    assert corpus_files.inspect_file("a.mbox", build_mbox(message))["skipped"] == {
        "automatic messages": 1
    }


@pytest.mark.parametrize("encoding", [None, "base64", "quoted-printable"])
def test_text_after_a_large_inline_image_is_read_in_bounded_memory(corpus_files, encoding):
    if encoding:
        image = base64.b64encode(bytes(3_000_000)).decode()
        body = f'Before.<br><img src="data:image/png;base64,{image}">After.'
        message = build_mail("", subtype="html", cte=encoding)
        encode = base64.encodebytes if encoding == "base64" else binascii.b2a_qp
        message.set_payload(encode(body.encode()).decode())
    else:
        message = build_mail("Before.")
        message.add_attachment(bytes(3_000_000), "image", "png", disposition="inline")
        message.add_attachment("After.", disposition="inline")
    corpus_files.read_texts("warm_up.mbox", build_mbox(build_mail("Import the modules.")))
    path = corpus_files.write_file("a.mbox", build_mbox(message))
    tracemalloc.start()
    texts = [message.text for message in readers.read_corpus(path, readers.EVERYONE)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert texts == ["Before.\nAfter."]
    assert peak_bytes < 2_000_000
