"""Extracts the sender's text from a mail body, without quotations, forwards or signatures."""

import re
from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.mail.quotes import MailContext, QuoteFinder, is_separator

_DEVICE_SIGNATURE = re.compile(
    r"(?:^|[.!?])"
    r"(sent (?:from|via|with|using)|get outlook for|envoyé (?:de|depuis)|enviado (?:desde|do)|"
    r"inviato da|verstuurd vanaf|verzonden (?:vanaf|met)|von meinem|gesendet von|отправлено с)"
    r"(?:.{0,20}?(?:iphone|ipad|android|\bios|samsung|galaxy|outlook|blackberry)[^?!]{0,40}|"
    r"[^,]{0,20}?(?:phone|mail|mobile?)\w{0,9}(?:[ -][\w.-]{1,20}){0,3}\.?)$",
    re.IGNORECASE,
)
_DISCLAIMER = re.compile(
    r"confidentiality notice|disclaimer:.{0,200}(?:confidential|intended|e-?mail|employer)|"
    r"this (?:e-?mail|message)\b(?=.*(?:attach|files|recipient|intended|privileged|contain))"
    r".{0,70}(?:confidential|intended (?:only|solely))",
    re.IGNORECASE,
)
_ARMOR_BEGIN = re.compile(r"-----BEGIN ([A-Z ]{1,40})-----")
_CONTACT_DETAIL = re.compile(r"@|www\.|://|\d[\d ()-]{6}")
_CLOSING = re.compile(
    r"(?:(?:best|kind|warm|many) )?(?:regards|wishes|thanks)|best|cheers|sincerely|thank you|"
    r"yours(?: \w+)?|.{0,20}grü(?:ß|ss)en?|(?:bien )?cordialement|saludos|un saludo|atentamente|"
    r"cordiali saluti|met vriendelijke groet(?:en)?",
    re.IGNORECASE,
)
_GENERATED_REFERENCE = re.compile(
    r"\[(?:image|cid):[^]\n]{0,200}\]| ?<(?:https?|mailto|tel):[^>\s]{1,2000}>"
)
_EMPHASIS = re.compile(r"(?<!\w)\*(?=\S)([^*\n]{1,200})\*(?!\w)")
# A line of at least this length was wrapped by the mail client, and a shorter one by the sender.
_MIN_WRAPPED_LINE_LENGTH = 55


def unwrap_flowed_text(text: str, delete_space: bool) -> Iterator[str]:
    """Join format=flowed lines (RFC 3676): a line with a trailing space continues on the next."""
    parts: list[str] = []
    for line in text.splitlines():
        if parts and (line.startswith(">") or line == "-- "):
            yield "".join(parts)
            parts = []
        if line.endswith(" ") and line != "-- " and not line.startswith(">"):
            parts.append(line.removeprefix(" ")[: -1 if delete_space else None])
        else:
            yield "".join([*parts, line.removeprefix(" ")])
            parts = []
    yield "".join(parts)


def extract_sender_text(lines: list[str], document: Document, context: MailContext) -> str:
    """Return the sender's text in `lines`, one paragraph a line, and count what is excluded."""
    lines = [line.strip() for line in _remove_armor(lines, document)]
    quotes = QuoteFinder(lines, context)
    is_truncated = quotes.end_index < len(lines)
    if is_truncated:
        document.skip("quotations")
        lines[quotes.end_index :] = [quotes.prefix.strip()]
    sender_lines: list[str] = []
    is_in_quote = False
    for index, line in enumerate(lines):
        if index in quotes.quoted_indices and index < quotes.end_index:
            if not is_in_quote:
                document.skip("quotations")
                sender_lines.append("")
            is_in_quote = True
            continue
        if not line or index in quotes.attribution_indices or is_separator(line):
            sender_lines.append("")
            continue
        is_in_quote = False
        if line == "--" or _DISCLAIMER.match(line[:300]):
            document.skip("signatures")
            break
        line = _GENERATED_REFERENCE.sub("", line)
        if signature := _DEVICE_SIGNATURE.search(line, max(len(line) - 200, 0)):
            document.skip("signatures")
            sender_lines += [line[: signature.start(1)], ""]
            if context.is_reply and not (is_truncated or quotes.quoted_indices):
                break  # Mail programs put the quotation directly below this signature.
        else:
            sender_lines.append(line.strip())
    text = _unwrap_lines(_remove_contact_block(sender_lines, document, context))
    return _EMPHASIS.sub(r"\1", text).strip()


def _remove_armor(lines: list[str], document: Document) -> Iterator[str]:
    """Yield `lines` without OpenPGP armor (RFC 9580, section 7), keeping signed cleartext."""
    remaining, is_signed = iter(lines), False
    for line in remaining:
        if not (armor := _ARMOR_BEGIN.match(line)):
            yield line.removeprefix("- ") if is_signed else line
        elif is_signed := armor[1] == "PGP SIGNED MESSAGE":
            next((header for header in remaining if not header.strip()), None)
        else:
            document.skip("keys, digital signatures and encrypted text")
            next((data for data in remaining if data.startswith("-----END ")), None)


def _remove_contact_block(
    sender_lines: list[str], document: Document, context: MailContext
) -> list[str]:
    """Return `sender_lines` without the short lines after a closing and the sender's name."""
    indices = [index for index, line in enumerate(sender_lines) if line][-12:]
    for position in reversed(range(len(indices) - 2)):
        closing, name, *block = (sender_lines[index] for index in indices[position:])
        if len(closing) < 40 and _CLOSING.fullmatch(closing.rstrip(",.!")):
            is_sender = name.split()[0].casefold().strip(".,") in re.split(r"\W", context.sender)
            is_name = name.istitle() and any(map(_CONTACT_DETAIL.search, block))
            if len(name.split()) <= 4 and (is_sender or is_name) and not any(map(_is_prose, block)):
                document.skip("signatures")
                return sender_lines[: indices[position + 2]]
            break
    return sender_lines


def _is_prose(line: str) -> bool:
    words = line.split()
    if len(words) > 9 or line[-1] in "?!" or re.match(r"p\.?s\b", line, re.IGNORECASE):
        return True
    lowercase_count = sum(word.islower() for word in words)
    return 2 * lowercase_count > len(words) >= 3 and not _CONTACT_DETAIL.search(line)


def _unwrap_lines(sender_lines: list[str]) -> str:
    parts = []
    for line, next_line in zip(sender_lines, [*sender_lines[1:], ""], strict=False):
        is_continued = (
            next_line
            and len(line) >= _MIN_WRAPPED_LINE_LENGTH
            and next_line[:2] not in ("- ", "* ")
        )
        parts += [line, " " if is_continued else "\n"] if line else []
    return "".join(parts)
