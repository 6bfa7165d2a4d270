"""Extracts text from HTML and Markdown, without markup, code blocks and quotations."""

import re
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import MAX_NESTING_DEPTH, Document

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# The parser allocates a token per markup character, so this is lower than `MAX_LINE_LENGTH`.
_MAX_MARKDOWN_LENGTH = 1 << 18
_MARKDOWN_SYNTAX = re.compile(r"[][*_`~<>\\&|#{]|\$\$|^(?:[-+=\t ]|\d+[.)])", re.MULTILINE)
_NOTE_SYNTAX = re.compile(r"^\[[ xX]\] |\[\^\w+\]:?|\[\[(?:[^][|]*\|)?|\]\]")
_NON_TEXT = re.compile(
    r"!\[\[[^][]*\]\]|"  # An embedded note or file.
    r"\{\{[<%][^{}]*\}\}|\{%[^{}]*%\}|"  # Hugo's and Jekyll's tags.
    r"\$\$(?=[^$]*[\\^_=])[^$]+\$\$"  # A formula.
)
# The parser discards blocks at this token level. Each list level is a list and an item token.
_MAX_TOKEN_LEVEL = 2 * MAX_NESTING_DEPTH + 2
_CELL_DELIMITER = re.compile(r"(?<!\\)\|")
_LINE_BREAK_TAGS = {"p", "div", "br", "li", "tr", "td", "th", "dt", "dd", "hr", "ul", "ol", "table"}
_LINE_BREAK_TAGS |= {f"h{level}" for level in range(1, 7)}
_HIDDEN_TAGS = {"head", "title", "style", "script"}
_VOID_TAGS = {"br", "hr", "img", "meta", "link", "input", "wbr"}
# The classes and IDs with which mail clients mark the content that they add.
_QUOTE = re.compile(r"yahoo_quoted|moz-forward|protonmail_quote")
_TOP_BORDER = re.compile(r"border-top: ?solid|border-style: ?solid none none")
_SIGNATURE = re.compile(r"signature", re.IGNORECASE)
_QUOTED_REMAINDER_MARKER = re.compile(r"divRplyFwdMsg|appendonsend|OLK_SRC_BODY_SECTION")


def extract_markdown_paragraphs(
    source: str, document: Document, allow_html: bool = False
) -> Iterator[str]:
    if not _MARKDOWN_SYNTAX.search(source):  # Fast path for most comments: about 100 times faster.
        yield from filter(None, (" ".join(part.split()) for part in re.split(r"\n\s*\n", source)))
        return
    quote_depth = 0
    environment: dict[str, Any] = {}
    tokens = _create_block_parser(allow_html).parse(_validate_length(source, document), environment)
    _count_discarded_blocks(tokens, source, environment, document)
    for token in tokens:
        if token.type.startswith("blockquote"):
            quote_depth += token.nesting
            if not quote_depth:
                document.skip("quotations")
        elif (
            token.type == "list_item_open"
            and token.level >= _MAX_TOKEN_LEVEL - 1
            and not quote_depth
        ):
            if allow_html:
                raise WordfleetError(
                    f"{document.name} has a list nested over "
                    f"{MAX_NESTING_DEPTH} deep. Indent it less."
                )
            # Without HTML the source is one comment of a dump, which must not fail the file.
            document.skip(f"lists nested over {MAX_NESTING_DEPTH} deep")
        elif quote_depth:
            continue
        elif token.type in ("fence", "code_block"):
            document.skip("code blocks")
        elif token.type == "html_block":
            if "<!--" in token.content:
                document.skip("comments")
            yield from extract_html_lines(token.content, document)
        elif token.type == "inline" and (
            text := _parse_inline(token, allow_html, environment, document)
        ):
            yield text


def _parse_inline(
    token: "Token", allow_html: bool, environment: dict[str, Any], document: Document
) -> str:
    if not _MARKDOWN_SYNTAX.search(token.content):
        return " ".join(token.content.split())
    (inline,) = _create_inline_parser(allow_html).parseInline(token.content, environment)
    for child in inline.children or ():
        if child.type == "image":
            document.skip("images")
        elif child.type == "html_inline" and child.content.startswith("<!--"):
            document.skip("comments")
    text, removed_count = _NON_TEXT.subn("", _extract_inline_text(inline))
    for _ in range(removed_count):
        document.skip("embeds and formulas")
    return " ".join(_NOTE_SYNTAX.sub("", text).split())


def _count_discarded_blocks(
    tokens: list["Token"], source: str, environment: dict[str, Any], document: Document
) -> None:
    """Count the source text for which the parser emits no token."""
    for _ in environment.get("references", ()):
        document.skip("link definitions")
    lines, column_count = source.split("\n"), 0
    for token in tokens:
        if token.type == "table_open":
            column_count = 0
        elif token.type == "th_open":
            column_count += 1
        elif token.type == "tr_open" and column_count and token.map and token.map[0] < len(lines):
            cells = _CELL_DELIMITER.split(lines[token.map[0]].strip("> \t").removeprefix("|"))
            if "".join(cells[column_count:]).strip():
                document.skip("table cells with no column")


def strip_inline_markdown(source: str, document: Document) -> str:
    """Return `source` without links and emphasis. It is a comment, which has no blocks."""
    if not _MARKDOWN_SYNTAX.search(source):
        return source
    return "".join(
        map(
            _extract_inline_text,
            _create_inline_parser(False).parseInline(_validate_length(source, document)),
        )
    )


def extract_html_lines(source: str, document: Document, is_email: bool = False) -> list[str]:
    """Return one line per paragraph. With `is_email`, a quotation becomes a ">" line."""
    parser = _HtmlTextExtractor(document, is_email)
    # `close` takes quadratic time on unclosed tags, so a final tag flushes the parser instead.
    parser.feed(source.replace("<![", "<!-[") + "<br>")
    parser.discard_unmarked_quotation()
    return [text for line in "".join(parser.parts).split("\n") if (text := " ".join(line.split()))]


def _validate_length(source: str, document: Document) -> str:
    if len(source) > _MAX_MARKDOWN_LENGTH:
        raise document.create_length_error("A paragraph", _MAX_MARKDOWN_LENGTH)
    return source


@cache
def _create_inline_parser(allow_html: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": allow_html}).enable(["table", "strikethrough"])


@cache
def _create_block_parser(allow_html: bool) -> "MarkdownIt":
    """Inline parsing is separate, so that it keeps the library's lower nesting limit."""
    from markdown_it import MarkdownIt

    options = {"html": allow_html, "maxNesting": _MAX_TOKEN_LEVEL}
    return MarkdownIt("commonmark", options).enable("table").disable("inline")


def _extract_inline_text(inline: "Token") -> str:
    parts = (
        " " if child.type.endswith("break") or child.content.startswith("<br") else child.content
        for child in inline.children or ()
        if child.type != "image" and (child.type != "html_inline" or "<br" in child.content)
    )
    return " ".join("".join(parts).split())


class _HtmlTextExtractor(HTMLParser):
    def __init__(self, document: Document, is_email: bool) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._document, self._is_email = document, is_email
        self._skipped_tag, self._skip_depth, self._is_preformatted = "", 0, False
        # Gmail's container holds either blockquotes with replies between them, or a forwarded mail.
        self._container_index: int | None = None

    def discard_unmarked_quotation(self) -> None:
        """Remove everything from a Gmail container that didn't start with a blockquote."""
        if self._container_index is not None:
            self._document.skip("quotations")
            self.parts[self._container_index :] = ["\n>\n" if self._is_email else ""]
            self._container_index = None

    def _resolve_container(self) -> None:
        """At a blockquote, remove the container's attribution, or all of a forwarded mail."""
        if self._container_index is None:
            return
        text = "".join(self.parts[self._container_index :]).strip()
        if "\n" in text or text.startswith("--"):
            self.discard_unmarked_quotation()
            self._skipped_tag = "everything"
        else:
            del self.parts[self._container_index :]
            self._container_index = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._skipped_tag:
            self._skip_depth += tag == self._skipped_tag
            return
        classes_and_id = " ".join(value or "" for key, value in attrs if key in ("class", "id"))
        if _QUOTED_REMAINDER_MARKER.search(classes_and_id):
            self._skip_element("everything", "quotations")
        elif tag in _VOID_TAGS:
            if tag in _LINE_BREAK_TAGS:
                self.parts.append("\n-----\n" if self._is_email and tag == "hr" else "\n")
        elif tag == "blockquote" or _QUOTE.search(classes_and_id):
            self._resolve_container()
            if not self._skipped_tag:
                self._skip_element(tag, "quotations")
                self.parts.append(">\n" if self._is_email else "")
        elif "gmail_quote" in classes_and_id:
            self.parts.append("\n")
            self._container_index = self._container_index or len(self.parts)
        elif self._is_email and tag == "div" and _TOP_BORDER.search(dict(attrs).get("style") or ""):
            self.parts.append("\n-----\n")
        elif self._is_email and _SIGNATURE.search(classes_and_id):
            self._skip_element(tag, "signatures")
        elif tag == "pre" and not self._is_email:
            self._skip_element(tag, "code blocks")
        elif tag in _HIDDEN_TAGS:
            self._skipped_tag, self._skip_depth = tag, 1
        elif tag in _LINE_BREAK_TAGS or tag == "pre":
            self._is_preformatted |= tag == "pre"
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._skipped_tag:
            self._skip_depth -= 1
            self._skipped_tag = tag if self._skip_depth else ""
        elif tag in _LINE_BREAK_TAGS or tag == "pre":
            self._is_preformatted &= tag != "pre"
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._skipped_tag:
            self.parts.append(data if self._is_preformatted else data.replace("\n", " "))

    def _skip_element(self, tag: str, category: str) -> None:
        self._document.skip(category)
        self._skipped_tag, self._skip_depth = tag, 1
        self.parts.append("\n")
