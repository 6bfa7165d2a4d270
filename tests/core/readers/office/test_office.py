import io
import zipfile

import docx
import odfdo
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from wordfleet import WordfleetError


def serialize_document(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_file(suffix, paragraphs):
    if suffix == "docx":
        document = docx.Document()
        for text in paragraphs:
            document.add_paragraph(text)
    else:
        document = odfdo.Document("text")
        document.body.clear()
        document.body.extend([odfdo.Paragraph(text) for text in paragraphs])
    return serialize_document(document)


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_docx_yields_only_typed_text(corpus_files):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "zebra"
    document.add_heading("Shed")
    document.add_comment(document.add_paragraph("Oil the hinge", "List Bullet").runs, "zebra")
    document.add_paragraph("zebra", "Intense Quote")
    document.add_table(1, 1).cell(0, 0).text = "Nails"
    field = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    paragraph = (
        f"<w:p {nsdecls('w')}><w:del><w:r><w:delText>zebra</w:delText></w:r></w:del>"
        f"<w:ins><w:r><w:t>Paint</w:t></w:r></w:ins>{field('begin')}"
        f"<w:r><w:instrText>DATE</w:instrText></w:r>{field('separate')}"
        f"<w:r><w:t>zebra</w:t></w:r>{field('end')}</w:p>"
    )
    document.element.body.append(parse_xml(paragraph))
    content = serialize_document(document)
    assert corpus_files.read_texts("a.docx", content) == ["Shed", "Oil the hinge", "Nails", "Paint"]
    expected = {"comments": 1, "quotations": 1, "tracked deletions": 1, "fields": 1}
    assert corpus_files.inspect_file("a.docx", content)["skipped"] == expected


def test_odt_yields_only_typed_text(corpus_files):
    document = odfdo.Document("text")
    document.body.clear()
    style = odfdo.Style("paragraph", name="P1", parent_style="Quotations")
    document.insert_style(style, automatic=True)
    for source in (
        "<text:tracked-changes><text:changed-region><text:deletion><text:p>zebra</text:p>"
        "</text:deletion></text:changed-region></text:tracked-changes>",
        "<text:h>Shed</text:h>",
        "<text:list><text:list-item><text:p>Oil<text:s/><text:span>the</text:span>"
        "<office:annotation><text:p>zebra</text:p></office:annotation> hinge"
        "<text:date>zebra</text:date></text:p></text:list-item></text:list>",
        '<text:p text:style-name="P1">zebra</text:p>',
        "<table:table><table:table-row><table:table-cell><text:p>Nails</text:p>"
        "</table:table-cell></table:table-row></table:table>",
    ):
        document.body.append(odfdo.Element.from_tag(source))
    content = serialize_document(document)
    assert corpus_files.read_texts("a.odt", content) == ["Shed", "Oil the hinge", "Nails"]
    expected = {"comments": 1, "quotations": 1, "tracked deletions": 1, "fields": 1}
    assert corpus_files.inspect_file("a.odt", content)["skipped"] == expected


@pytest.mark.parametrize("suffix", ["docx", "odt"])
def test_pasted_chat_follows_the_owner_rules(corpus_files, suffix):
    lines = ["[09:01] Ann: is it dry", "[09:02] Kai: not yet", "[09:03] Ann: I can wait"] * 3
    content = build_file(suffix, lines)
    expected = corpus_files.read_authors_and_texts("a.txt", "\n".join(lines), owner=("Ann",))
    assert corpus_files.read_authors_and_texts(f"a.{suffix}", content, owner=("Ann",)) == expected
    assert {text for _, text in expected} == {"is it dry", "I can wait"}
    with pytest.raises(WordfleetError, match="no owner is set"):
        corpus_files.read_messages(f"a.{suffix}", content, everyone=False)


@pytest.mark.parametrize("suffix", ["docx", "odt"])
def test_document_in_a_zip_file(corpus_files, suffix):
    content = build_zip({f"notes/a.{suffix}": build_file(suffix, ["Oil the hinge"])})
    assert corpus_files.read_texts("a.zip", content, everyone=False) == ["Oil the hinge"]


MANIFEST = '<encryption-data xmlns="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0"/>'
PARAGRAPH = '<p xmlns="urn:oasis:names:tc:opendocument:xmlns:text:1.0">{}</p>'


@pytest.mark.parametrize(
    ("name", "build_content", "expected"),
    [
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "has a password"),
        ("a.docx", lambda: build_file("docx", ["a"])[:-200], "is damaged"),
        ("a.odt", lambda: build_zip({"META-INF/manifest.xml": MANIFEST}), "has a password"),
        ("a.odt", lambda: build_zip({"content.xml": "<a><b>"}), "is damaged"),
        ("a.odt", lambda: build_zip({"content.xml": "<!DOCTYPE a><a/>"}), "is damaged"),
        ("a.odt", lambda: build_zip({"content.xml": bytes(50 << 20)}), "over 200 times"),
        ("a.odt", lambda: build_zip({"content.xml": PARAGRAPH.format("<s/>" * 10**6)}), "elements"),
    ],
)
def test_invalid_file_is_rejected(corpus_files, name, build_content, expected):
    with pytest.raises(WordfleetError, match=expected):
        corpus_files.read_messages(name, build_content())
