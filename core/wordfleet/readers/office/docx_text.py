"""The paragraphs of a WordprocessingML document (ECMA-376), from python-docx's element classes."""

import posixpath
import re
from collections.abc import Iterator

from docx.opc.constants import NAMESPACE, RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.parser import element_class_lookup

from wordfleet.errors import WordfleetError
from wordfleet.readers.office import container
from wordfleet.readers.office.container import OfficePackage, XmlElement

_PARAGRAPH, _RUN, _VALUE = qn("w:p"), qn("w:r"), qn("w:val")
_FIELD_CHARACTER, _INSTRUCTION = qn("w:fldChar"), qn("w:instrText")
_SIMPLE_FIELD, _COMMENT = qn("w:fldSimple"), qn("w:commentReference")
_NOTES = (qn("w:footnoteReference"), qn("w:endnoteReference"))
_DELETIONS = (qn("w:del"), qn("w:moveFrom"))
# A copy of a text box for old programs.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
# Built-in styles have English names in every locale. Only their identifiers are translated.
_EXCLUDED_STYLES = {
    "quotations": re.compile(r"quot(?:e|ation)|^block text$", re.IGNORECASE),
    "fields": re.compile(r"^(?:toc (?:\d|heading)|placeholder text|bibliography)$", re.IGNORECASE),
}


def read_paragraphs(package: OfficePackage) -> Iterator[str]:
    main_part = _find_related_part(package, "", RELATIONSHIP_TYPE.OFFICE_DOCUMENT)
    if not main_part:
        raise WordfleetError(
            f"{package.document.name} is damaged, or in Strict Open XML format. "
            "Open it and save it as a Word Document (.docx)."
        )
    extractor = _TextExtractor(package, main_part)
    for paragraph in package.iter_elements(main_part, {_PARAGRAPH}, element_class_lookup):
        yield from extractor.extract_paragraphs(paragraph)


def _find_related_part(package: OfficePackage, source: str, relationship_type: str) -> str | None:
    directory, name = posixpath.split(source)
    part_name = posixpath.join(directory, "_rels", f"{name}.rels")
    if part_name in package.part_names:
        tag = f"{{{NAMESPACE.OPC_RELATIONSHIPS}}}Relationship"
        for relationship in package.iter_elements(part_name, {tag}):
            if relationship.get("Type") == relationship_type:
                target: str = relationship.get("Target", "")
                return posixpath.normpath(posixpath.join(directory, target)).lstrip("/")
    return None


def _get_value(element: XmlElement, *path: str) -> str:
    child = element.find("/".join(map(qn, path)))
    return "" if child is None else child.get(_VALUE, "true")


def _load_excluded_styles(package: OfficePackage, main_part: str) -> dict[str, str]:
    """Return the skip reason for each excluded style identifier."""
    names, parents = {"Quote": "Quote", "IntenseQuote": "Intense Quote"}, {}
    if part_name := _find_related_part(package, main_part, RELATIONSHIP_TYPE.STYLES):
        for style in package.iter_elements(part_name, {qn("w:style")}):
            identifier = style.get(qn("w:styleId"), "")
            names[identifier] = _get_value(style, "w:name")
            parents[identifier] = _get_value(style, "w:basedOn")
            container.check_style_count(package.document, len(names))
    return {
        identifier: reason
        for reason, pattern in _EXCLUDED_STYLES.items()
        for identifier in container.find_derived_styles(
            parents, {identifier for identifier, name in names.items() if pattern.search(name)}
        )
    }


class _TextExtractor:
    def __init__(self, package: OfficePackage, main_part: str) -> None:
        self._document = package.document
        self._excluded_styles = _load_excluded_styles(package, main_part)
        # For each open field, whether its result is generated. A field may span paragraphs.
        self._open_fields: list[bool] = []

    def extract_paragraphs(self, paragraph: XmlElement) -> Iterator[str]:
        """Yield the text of `paragraph`, then that of the text boxes anchored in it."""
        nested: list[XmlElement] = []
        text = "".join(self._extract_runs(paragraph, nested))
        if reason := self._excluded_styles.get(_get_value(paragraph, "w:pPr", "w:pStyle")):
            self._document.skip(reason)
        else:
            yield text
        for child in nested:
            yield from self.extract_paragraphs(child)

    def _extract_runs(self, parent: XmlElement, nested: list[XmlElement]) -> Iterator[str]:
        for child in parent:
            if child.tag == _PARAGRAPH:
                nested.append(child)
            elif child.tag in _DELETIONS:
                if len(child):
                    self._document.skip("tracked deletions")
            elif child.tag == _SIMPLE_FIELD and "HYPERLINK" not in child.get(qn("w:instr"), ""):
                self._document.skip("fields")
            elif child.tag == _COMMENT:
                self._document.skip("comments")
            elif child.tag in _NOTES:
                self._document.skip("footnotes")
            elif child.tag == _FIELD_CHARACTER:
                self._update_open_fields(child.get(qn("w:fldCharType")))
            elif child.tag == _INSTRUCTION:
                if self._open_fields and (child.text or "").split()[:1] == ["HYPERLINK"]:
                    self._open_fields[-1] = len(self._open_fields) > 1 and self._open_fields[-2]
            elif child.tag != _FALLBACK:
                yield from self._extract_runs(child, nested)
                if child.tag == _RUN and not (self._open_fields and self._open_fields[-1]):
                    yield self._get_run_text(child)

    def _update_open_fields(self, character_type: str | None) -> None:
        if character_type == "begin":
            self._open_fields.append(True)
        elif character_type == "end" and self._open_fields and self._open_fields.pop():
            self._document.skip("fields")

    def _get_run_text(self, run: XmlElement) -> str:
        reason = self._excluded_styles.get(_get_value(run, "w:rPr", "w:rStyle"))
        if _get_value(run, "w:rPr", "w:vanish") in ("true", "1", "on"):
            reason = "hidden text"
        if reason:
            self._document.skip(reason)
        return "" if reason else run.text
