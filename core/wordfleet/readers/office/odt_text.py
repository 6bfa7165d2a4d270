"""The paragraphs of an OpenDocument text document, from odfdo's element classes."""

import re
from collections.abc import Iterator

from odfdo import Element

from wordfleet.readers.document import Document
from wordfleet.readers.office import container
from wordfleet.readers.office.container import OfficePackage, XmlElement

_TEXT, _STYLE, _OFFICE, _DRAWING, _MANIFEST = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("text", "style", "office", "drawing", "manifest")
)
_PARAGRAPHS = {f"{_TEXT}p", f"{_TEXT}h"}
_STYLE_TAG = f"{_STYLE}style"
_INLINE_CONTAINERS = {f"{_TEXT}{name}" for name in ("span", "a", "meta", "ruby", "ruby-base")}
_WHITESPACE = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_SKIP_REASONS = {
    f"{_OFFICE}annotation": "comments",
    f"{_TEXT}deletion": "tracked deletions",
    f"{_TEXT}note": "footnotes",
    f"{_TEXT}index-body": "fields",
}
_QUOTATION_STYLE = re.compile(r"quot(?:e|ation)|^citation$|^block_20_text$", re.IGNORECASE)
_XML_WHITESPACE = re.compile(r"[ \t\r\n]+")


def read_paragraphs(package: OfficePackage) -> Iterator[str]:
    document = package.document
    if "META-INF/manifest.xml" in package.part_names:
        for _ in package.iter_elements("META-INF/manifest.xml", {f"{_MANIFEST}encryption-data"}):
            raise container.create_password_error(document)
    quotation_styles = _load_quotation_styles(package)
    for element in package.iter_elements("content.xml", _PARAGRAPHS):
        reasons = (_SKIP_REASONS.get(ancestor.tag) for ancestor in element.iterancestors())
        if reason := next(filter(None, reasons), None):
            document.skip(reason)
        else:
            yield from _extract_paragraphs(element, quotation_styles, document)


def _load_quotation_styles(package: OfficePackage) -> set[str]:
    parents = {"Quotations": ""}
    for part_name in sorted(package.part_names & {"styles.xml", "content.xml"}):
        for element in package.iter_elements(part_name, {_STYLE_TAG, *_PARAGRAPHS}):
            if element.tag == _STYLE_TAG:
                style = Element.from_tag(element)
                name = style.get_attribute_string("style:name") or ""
                parents[name] = style.get_attribute_string("style:parent-style-name") or ""
                container.check_style_count(package.document, len(parents))
            elif part_name == "content.xml":
                break  # Its styles precede its body.
    names = {*parents, *parents.values()}
    return container.find_derived_styles(parents, set(filter(_QUOTATION_STYLE.search, names)))


def _extract_paragraphs(
    paragraph: XmlElement, quotation_styles: set[str], document: Document
) -> Iterator[str]:
    """Yield the text of `paragraph`, then that of the text boxes anchored in it."""
    nested: list[XmlElement] = []

    def extract_text(parent: XmlElement) -> Iterator[str]:
        if Element.from_tag(parent).get_attribute_string("text:style-name") in quotation_styles:
            document.skip("quotations")
            return
        yield _XML_WHITESPACE.sub(" ", parent.text or "")
        for child in parent:
            if child.tag in _INLINE_CONTAINERS:
                yield from extract_text(child)
            elif child.tag in _WHITESPACE:
                yield _WHITESPACE[child.tag]
            elif child.tag.startswith(_DRAWING):
                nested.extend(_find_paragraphs(child))
            elif child.text or len(child):
                document.skip(_SKIP_REASONS.get(child.tag, "fields"))
            yield _XML_WHITESPACE.sub(" ", child.tail or "")

    yield "".join(extract_text(paragraph))
    for child in nested:
        yield from _extract_paragraphs(child, quotation_styles, document)


def _find_paragraphs(parent: XmlElement) -> Iterator[XmlElement]:
    for child in parent:
        if child.tag in _PARAGRAPHS:
            yield child
        elif child.tag not in _SKIP_REASONS:
            yield from _find_paragraphs(child)
