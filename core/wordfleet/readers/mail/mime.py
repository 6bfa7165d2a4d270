"""Streaming MIME parser that retains text bodies only, so attachments use no memory.

The standard library parses each header block. Its body parser holds a whole mail in memory.
"""

import binascii
import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message as Headers
from email.parser import BytesParser

from wordfleet.readers.document import MAX_NESTING_DEPTH

MAX_TEXT_BYTES = 1 << 21
MAX_PART_COUNT = 1000
_MAX_HEADER_BYTES = 1 << 19
_HEADER_LINE = re.compile(rb"[!-9;-~]{1,200}:|[ \t]")
_DATA_URI = re.compile(rb"(?<=;base64,)[A-Za-z0-9+/=\r\n]+")
_IDENTITY_ENCODINGS = ("", "7bit", "8bit", "binary", "7-bit", "8-bit")
_DECODE_BUFFER_BYTES = 1 << 16
# WHATWG Encoding Standard labels that Python lacks, or maps to a subset of the encoding.
_CODEC_LABELS = {
    "cp1252": "ascii iso8859-1 iso88591",
    "cp1254": "iso8859-9 iso88599",
    "cp874": "iso8859-11 iso885911 tis-620 windows-874 dos-874",
    "gb18030": "gb2312 gbk gb_2312 gb_2312-80 csgb2312",
    "cp949": "euc_kr windows-949 ks_c_5601-1989 ksc_5601 cseuckr csksc56011987 iso-ir-149",
    "cp932": "shift_jis windows-31j",
    "big5hkscs": "big5 cn-big5 x-big5",
    "euc_jp": "cseucpkdfmtjapanese",
    "iso2022_jp_ext": "iso2022_jp",
    "iso8859-6": "iso-8859-6-e iso-8859-6-i",
    "iso8859-8": "iso-8859-8-e iso-8859-8-i logical visual",
    "koi8-r": "koi koi8",
    "koi8-u": "koi8-ru",
    "mac-roman": "mac csmacintosh",
    "mac-cyrillic": "mac-ukrainian",
    "utf-8": "unicode-1-1-utf-8 unicode11utf8 unicode20utf8",
    "utf-16-le": "utf-16 unicode ucs-2 csunicode iso-10646-ucs-2 unicodefeff",
    "utf-16-be": "unicodefffe",
}
_CODECS = {label: codec for codec, labels in _CODEC_LABELS.items() for label in labels.split()}
_PYTHON_ONLY_CODECS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "charmap")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class UnreadableMailError(Exception):
    """A mail that must be skipped. The message is its key in `Document.skipped_counts`."""


UNDECODABLE = "mails that can't be decoded"


@dataclass
class MimePart:
    """A MIME part. `body` is transfer-decoded, and empty unless `is_text`."""

    headers: Headers
    children: list["MimePart"] = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    is_truncated: bool = False
    is_corrupt: bool = False

    @property
    def is_attachment(self) -> bool:
        headers = self.headers
        return headers.get_content_disposition() == "attachment" or bool(headers.get_filename())

    @property
    def is_text(self) -> bool:
        is_text_type = self.headers.get_content_type() in ("text/plain", "text/html")
        return is_text_type and not self.is_attachment

    def iter_parts(self) -> Iterator["MimePart"]:
        yield self
        for child in self.children:
            yield from child.iter_parts()

    def decode_text(self) -> str:
        """Return `body` as text, with U+FFFD for bytes that are invalid in its charset."""
        if self.is_corrupt:
            raise UnreadableMailError(UNDECODABLE)
        bom_codecs = (
            codec for mark, codec in _BYTE_ORDER_MARKS.items() if self.body.startswith(mark)
        )
        try:
            codec = next(bom_codecs, None) or _get_codec(
                self.headers.get_content_charset() or "utf-8"
            )
            return self.body.decode(codec, "replace")
        except (LookupError, ValueError) as error:
            raise UnreadableMailError(UNDECODABLE) from error


class MimeParser:
    """Parses one mail from `lines`: call `parse_headers`, then optionally `parse_body`."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self._lines = lines
        self._lookahead = next((line for line in lines if line.strip()), b"")
        self._delimiters: set[bytes] = set()
        self._remaining_bytes, self._part_count = MAX_TEXT_BYTES, 0
        self._remaining_header_bytes = _MAX_HEADER_BYTES

    def parse_headers(self) -> Headers:
        block = bytearray()
        while _HEADER_LINE.match(self._lookahead) and not self._is_at_delimiter():
            self._remaining_header_bytes -= len(self._lookahead)
            if self._remaining_header_bytes < 0:
                raise UnreadableMailError(f"mails with over {_MAX_HEADER_BYTES:,} header bytes")
            block += self._consume_line()
        if self._lookahead.isspace():
            self._consume_line()
        return BytesParser().parsebytes(bytes(block), headersonly=True)

    def parse_body(self, headers: Headers, depth: int = 1) -> MimePart:
        self._part_count += 1
        if depth > MAX_NESTING_DEPTH:
            raise UnreadableMailError(f"mails nested over {MAX_NESTING_DEPTH} deep")
        if self._part_count > MAX_PART_COUNT:
            raise UnreadableMailError(f"mails of over {MAX_PART_COUNT:,} parts")
        part = MimePart(headers)
        if headers.get_content_maintype() == "multipart":
            self._parse_children(part, depth)
        elif part.is_text:
            self._read_text(part)
        self._discard_body()
        return part

    def _parse_children(self, part: MimePart, depth: int) -> None:
        delimiter = b"--" + (part.headers.get_boundary() or "").encode(errors="surrogateescape")
        new_delimiters = {delimiter, delimiter + b"--"} - self._delimiters
        self._delimiters |= new_delimiters
        self._discard_body()
        while delimiter != b"--" and self._lookahead.rstrip() == delimiter:
            self._consume_line()
            headers = self.parse_headers()
            if part.headers.get_content_subtype() == "digest":
                headers.set_default_type("message/rfc822")
            part.children.append(self.parse_body(headers, depth + 1))
        self._delimiters -= new_delimiters
        if not part.children:
            raise UnreadableMailError(UNDECODABLE)

    def _read_text(self, part: MimePart) -> None:
        encoding = str(part.headers.get("content-transfer-encoding", "")).strip().lower()
        is_html = part.headers.get_content_subtype() == "html"
        try:
            for block in _decode_transfer_encoding(self._iter_body_blocks(), encoding):
                if is_html:  # Remove embedded images. One may continue from the previous block.
                    block = _DATA_URI.sub(b"", bytes(part.body[-8:]) + block)[len(part.body[-8:]) :]
                part.body += block
                if len(part.body) > self._remaining_bytes:
                    end = max(part.body.rfind(byte, 0, self._remaining_bytes) for byte in b" \n")
                    del part.body[end + 1 :]
                    part.is_truncated = True
                    break
        except binascii.Error:
            part.is_corrupt = True
        self._remaining_bytes -= len(part.body)

    def _iter_body_blocks(self) -> Iterator[bytes]:
        """Yield blocks of whole lines, up to the next delimiter."""
        block = bytearray()
        while self._lookahead and not self._is_at_delimiter():
            block += self._consume_line()
            if len(block) > _DECODE_BUFFER_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)

    def _discard_body(self) -> None:
        while self._lookahead and not self._is_at_delimiter():
            self._lookahead = next((line for line in self._lines if line[:2] == b"--"), b"")

    def _is_at_delimiter(self) -> bool:
        return self._lookahead[:2] == b"--" and self._lookahead.rstrip() in self._delimiters

    def _consume_line(self) -> bytes:
        line, self._lookahead = self._lookahead, next(self._lines, b"")
        return line


def _decode_transfer_encoding(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if encoding in _IDENTITY_ENCODINGS:
        yield from blocks
    elif encoding == "quoted-printable":
        yield from map(binascii.a2b_qp, blocks)
    elif encoding == "base64":
        remainder = b""
        for block in blocks:
            data = remainder + block.translate(None, b" \t\r\n")
            end = len(data) - len(data) % 4
            remainder = data[end:]
            yield binascii.a2b_base64(data[:end], strict_mode=True)
        yield binascii.a2b_base64(remainder + b"=" * (-len(remainder) % 4), strict_mode=True)
    else:
        raise binascii.Error("unknown Content-Transfer-Encoding")


def _get_codec(label: str) -> str:
    """Return the Python codec that a mail program would use for the charset `label`."""
    label = label.strip().removeprefix("x-")
    name = _CODECS.get(label) or codecs.lookup(label).name
    if name in _PYTHON_ONLY_CODECS:
        raise LookupError(name)
    return _CODECS.get(name, name)
