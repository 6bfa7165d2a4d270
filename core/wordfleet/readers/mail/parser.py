"""Extracts one mail's author and body from its headers and MIME parts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from email.headerregistry import HeaderRegistry
from email.utils import mktime_tz, parseaddr, parsedate_tz

from wordfleet.readers.document import Document
from wordfleet.readers.mail import body_text
from wordfleet.readers.mail.mime import (
    MAX_TEXT_BYTES,
    UNDECODABLE,
    MimeParser,
    MimePart,
    UnreadableMailError,
)
from wordfleet.readers.mail.quotes import MailContext
from wordfleet.readers.message import UNNAMED_AUTHOR, Message
from wordfleet.readers.parsers import markup

_AUTOMATED_SENDER = re.compile(
    r"(?:.*[.+_-])?(?:no-?_?reply|do-?not-?reply|mailer-daemon|postmaster)\b"
)
_DECODER = HeaderRegistry()
_AUTOMATIC = "automatic messages"
_AUTOMATIC_TYPES = ("multipart/report", "text/calendar", "text/vnd.google.email-reaction+json")
_OUTLOOK_REACTION = re.compile(rb"cdn\.office\.net/assets/reaction/")
_OUTLOOK_REACTION_TEXT = re.compile(r"\[\w{1,20}\]\s.{1,100} reacted to your message")
_SUBJECT_PREFIXES = re.compile(r"(?:\[[^]]{1,40}\] ?)?(?:[^\W\d]{1,6}(?:\[\d+\])? ?[:\uff1a] ?)+")
_FORWARD_PREFIX = re.compile(r"(?:fwd?|wg|tr|rv|enc|vb|vl|pd|doorst|转发|轉寄|転送) ?[:\uff1a]")
# Replacement and control characters, or UTF-8 sequences that were decoded as windows-1252.
_DECODING_ERROR = re.compile(
    r"[\ufffd\x00-\x08\x0e-\x1f\x80-\x9f\ud800-\udfff]|Ã[\xa1-\xbfŸœ–]|â€|ðŸ|(?:[ÐÑ][^\x00-\x7f]){3}"
)


def parse_email(lines: Iterator[bytes], document: Document) -> Message | None:
    """Return the mail in `lines`, or None if it is counted in `document.skipped_counts`."""
    try:
        return _parse_message(MimeParser(lines), document)
    except UnreadableMailError as error:
        document.skip(str(error))
    except (TypeError, ValueError):  # Python's parser raises these on some malformed parameters.
        document.skip("mails with broken headers")
    return None


def _parse_message(parser: MimeParser, document: Document) -> Message:
    headers = parser.parse_headers()
    fields = {
        key.lower(): " ".join(
            value.encode(errors="surrogateescape").decode(errors="replace").split()
        )
        for key, value in headers.raw_items()
    }
    author, name = _parse_sender(fields.get("from", "")[:500])
    if "Spam" in fields.get("x-gmail-labels", "").split(","):
        raise UnreadableMailError("spam")
    if (
        fields.get("auto-submitted", "no").lower() != "no"
        or fields.get("precedence", "").lower() in ("junk", "auto_reply")
        or fields.keys() & {"x-autoreply", "x-autorespond"}
        or headers.get_content_type() in _AUTOMATIC_TYPES
        or _AUTOMATED_SENDER.match(author)
    ):
        raise UnreadableMailError(_AUTOMATIC)
    if not document.is_author_selected(author, name):
        return Message(author, "", None, (name,))  # It is only counted, so its body isn't parsed.
    root = parser.parse_body(headers)
    if _is_automatic(root):
        raise UnreadableMailError(_AUTOMATIC)
    text = _extract_own_text(root, fields, f"{name} {author}", document)
    return Message(author, text, _parse_date(fields.get("date", "")), (name,))


def _is_automatic(part: MimePart) -> bool:
    """Return whether `part` is an invitation or a reaction (Gmail's, or that of RFC 9078)."""
    if part.headers.get_content_disposition() == "reaction":
        return True
    is_alternative = part.headers.get_content_subtype() == "alternative"
    for child in part.children:
        content_type = child.headers.get_content_type()
        is_body = is_alternative or (content_type != "text/calendar" and not child.is_attachment)
        if (is_body and content_type in _AUTOMATIC_TYPES) or _is_automatic(child):
            return True
    banner = _OUTLOOK_REACTION.search(part.body, 0, 4000)
    return banner is not None and not _has_visible_text(part.body[: banner.start()])


def _has_visible_text(html_prefix: bytearray) -> bool:
    source = html_prefix.decode(errors="replace") + '">'
    return bool(markup.extract_html_lines(source, Document("", iter(()))))


def _decode_header(value: str) -> str:
    return str(_DECODER("name", value)) if "=?" in value else value


def _parse_sender(field: str) -> tuple[str, str]:
    """Return the address and the name. List archives write "ann at example.org (Ann Lee)"."""
    field = re.sub(r"(?<=\S) at (?=[\w-]+\.\w)", "@", field, count=1)
    # Mail programs don't always quote a name such as Lee, Ann.
    if bracketed := re.fullmatch(r"(.*)<([^<>]+)>", field):
        name, address = bracketed[1].strip(' "'), bracketed[2]
    else:
        name, address = parseaddr(field) if "@" in field else (field, "")
    name = _decode_header(name)
    return address.lower() or name or UNNAMED_AUTHOR, name


def _parse_date(date: str) -> float | None:
    with suppress(ValueError, OverflowError, IndexError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None


def _extract_own_text(
    root: MimePart, fields: dict[str, str], sender: str, document: Document
) -> str:
    subject = _decode_header(fields.get("subject", "")[:500]).casefold()
    prefixes = _SUBJECT_PREFIXES.match(subject)
    addresses = ",".join(fields.get(key, "")[:500] for key in ("from", "to", "cc"))
    names = (_decode_header(name.strip(' "')) for name in re.findall(r"([^<>,]+)<", addresses))
    context = MailContext(
        is_reply=bool(prefixes or fields.keys() & {"in-reply-to", "references"}),
        subject=subject[prefixes.end() if prefixes else 0 :],
        sender=sender.casefold(),
        participant_names=tuple(name.casefold() for name in names if len(name) > 3),
    )
    bodies = _select_bodies(root, "plain")
    text, counts = _parse_bodies(bodies, context)
    html_bodies = _select_bodies(root, "html")
    if context.is_reply and not counts.skipped_counts["quotations"] and html_bodies != bodies:
        # The HTML alternative may mark a quotation that the plain text doesn't.
        with suppress(UnreadableMailError):
            html_text, html_counts = _parse_bodies(html_bodies, context)
            if html_counts.skipped_counts["quotations"]:
                text, counts = html_text, html_counts
    document.skipped_counts.update(counts.skipped_counts)
    is_forward = _FORWARD_PREFIX.match(subject) or "x-forwarded-message-id" in fields
    has_attached_mail = any(
        child_part.headers.get_content_maintype() == "message" for child_part in root.iter_parts()
    )
    if is_forward and not (counts.skipped_counts["quotations"] or has_attached_mail):
        raise UnreadableMailError("forwarded mails with no marked start")
    if _DECODING_ERROR.search(text):
        raise UnreadableMailError(UNDECODABLE)
    if _OUTLOOK_REACTION_TEXT.match(text):
        raise UnreadableMailError(_AUTOMATIC)
    if not text:
        raise UnreadableMailError("mails with no text of their own")
    return text


def _parse_bodies(bodies: list[MimePart], context: MailContext) -> tuple[str, Document]:
    """Return the sender's text, and an empty document that holds the skip counts."""
    counts, lines = Document("", iter(())), list[str]()
    for part in bodies:
        text, headers = part.decode_text(), part.headers
        if part.is_truncated:
            counts.skip(f"ends of mails with over {MAX_TEXT_BYTES:,} bytes of text")
        if headers.get_content_subtype() == "html":
            # HTML lines are not wrapped. A blank line after each prevents their being joined.
            lines += "\n\n".join(markup.extract_html_lines(text, counts, is_email=True)).split("\n")
        elif str(headers.get_param("format")).lower() == "flowed":
            lines += body_text.unwrap_flowed_text(
                text, str(headers.get_param("delsp")).lower() == "yes"
            )
        else:
            lines += text.splitlines()
    return body_text.extract_sender_text(lines, counts, context), counts


def _select_bodies(part: MimePart, subtype: str) -> list[MimePart]:
    """Return the text parts that a mail program shows, preferring `subtype` among alternatives."""
    if part.is_attachment:
        return []
    if not part.children:
        return [part] if part.is_text else []
    groups = [_select_bodies(child, subtype) for child in part.children]
    if part.headers.get_content_subtype() != "alternative":
        return [body for bodies in groups for body in bodies]
    return min(
        (
            bodies
            for bodies in groups
            if any(child_part.body.strip() or child_part.is_corrupt for child_part in bodies)
        ),
        key=lambda bodies: bodies[0].headers.get_content_subtype() != subtype,
        default=[],
    )
