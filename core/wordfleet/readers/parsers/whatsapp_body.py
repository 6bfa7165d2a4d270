"""Separates a user's text from system text that WhatsApp exports under the user's name."""

import re

from wordfleet.readers.document import Document
from wordfleet.readers.parsers.direction_marks import (
    INVISIBLE_CHARACTERS,
    LEFT_TO_RIGHT_MARK,
    RIGHT_TO_LEFT_MARK,
)


def _compile_notice_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\.?", re.IGNORECASE)


_MEDIA_TYPES = (
    "image|video(?: note)?|audio|sticker|gif|document|contact card|bild|dokument|kontaktkarte|"
    "imagen|imagem|v[ií]d[eé]o|áudio|documento|figurinha|immagine|afbeelding|изображение|видео"
)
_OMITTED = (
    rf"(?:{_MEDIA_TYPES}) "
    r"(?:omitted|weggelassen|weggelaten|omitid[oa]|ocultad[oa]|omess[oa]|omise?|absente?|отсутствует)"
)
_FILE = (
    r"[^\n]{1,200}\.(?:jpe?g|png|gif|webp|heic|mp[34]|mov|3gp|opus|ogg|m4a|aac|amr|wav|vcf|pdf|"
    r"docx?|xlsx?|pptx?|odt|txt|md|csv|json|zip|apk|epub|was)|[A-Z]{3}-\d{8}-WA\d+\.?\w*"
)
# A first line that is a placeholder for a file. Any later lines are its caption.
_MEDIA = _compile_notice_pattern(
    rf"<[^\W\d][^<>]*>|(?:{_FILE}) (?:\([^()]+\)|<[^<>]+>)|"
    rf"(?:(?:{_FILE})(?: • .{{1,30}}?)? )?{_OMITTED}|null"
)
# Android does not mark these notices, so they are recognized only in these languages.
_NOTICES = {
    "deleted messages": _compile_notice_pattern(
        "this message was deleted(?: by .{1,40})?|you deleted this message(?: as admin)?|"
        "diese nachricht wurde gelöscht|(?:du hast|sie haben) diese nachricht gelöscht|"
        "(?:se eliminó|eliminaste|has eliminado) este mensaje|este mensaje fue eliminado|"
        "ce message a été supprimé|vous avez supprimé ce message|"
        "(?:questo messaggio è stato eliminato|hai eliminato questo messaggio)|"
        "(?:es[st]a )?mensagem (?:foi )?(?:apagada|eliminada)|(?:você )?apagou es[st]a mensagem|"
        "dit bericht is verwijderd|(?:je|u) hebt dit bericht verwijderd|"
        "(?:данное|это) сообщение (?:было )?удалено|вы удалили (?:данное|это) сообщение|"
        "bu mesaj silindi|bu mesajı sildiniz|(?:ta )?wiadomość została usunięta|"
        "pesan ini (?:telah )?dihapus|anda (?:telah )?menghapus pesan ini|تم حذف هذه الرسالة"
    ),
    "calls": _compile_notice_pattern(
        "missed (?:group )?(?:voice|video) call(?:[.,] .{1,30})?|(?:voice|video) call[.,] "
        r"(?:\d.{1,20}|no answer)|verpasster (?:gruppen-?)?(?:sprach|video)anruf|"
        "(?:video)?llamada (?:de voz )?perdida|appel (?:vocal|vidéo) manqué|"
        "(?:video)?chiamata (?:vocale )?persa|(?:chamada|ligação) de (?:voz|vídeo) perdida|"
        "gemiste (?:spraak|video)oproep|пропущенный (?:аудио|видео)звонок"
    ),
    "forwarded messages": _compile_notice_pattern(r"\[forwarded[^\]]{0,60}\].*"),
    "contact cards": _compile_notice_pattern(".{0,40}BEGIN:VCARD"),
    "polls": _compile_notice_pattern(r"(?:\*\*)?(?-i:Poll): .+"),
    "locations": _compile_notice_pattern(
        r"location: -?\d+\.\d+, ?-?\d+\.\d+.*|"
        r"[^:\n]{1,60}: https://(?:maps\.google\.com/\?q=|foursquare\.com/v/)\S+|"
        "live location shared|live-standort wird geteilt|ubicación en tiempo real compartida|"
        "(?:position|localisation) en direct partagée|localização em tempo real compartilhada"
    ),
    "system lines": _compile_notice_pattern(
        "(?:messages (?:and calls|to this|you send)|nachrichten und anrufe|los mensajes y las|"
        "les messages et les|as mensagens e|i messaggi e le|berichten en )"
        ".{0,60}(?:end-to-end|ende-zu-ende|extremo a extremo|bout en bout|ponta a ponta).*|"
        "waiting for this message.*|your security code with .* changed.*|"
        "view once (?:voice )?message omitted|"
        "(?:الرسائل والمكالمات مشفرة|ההודעות והשיחות מוצפנות).*"
    ),
}
# WhatsApp Web writes a caption on its placeholder's line.
_MEDIA_BEFORE_CAPTION = re.compile(
    rf"<(?:{_OMITTED}|(?:media|voice message) omitted)> +|"
    rf"\[(?:{_MEDIA_TYPES}|photo|voice message)\](?: +|$)",
    re.IGNORECASE,
)
_POLL = re.compile(r"[^\W\d]+ ?:\n.+\n[^\W\d]+ ?: .*\(.*\d.*\)")
# Such as "<This message was edited>" or "<attached: 1.jpg>", in any language.
_SYSTEM_SUFFIX = re.compile(
    rf"<[^\W\d][^<>\n]*[ :][^<>\n]*>$|(?<={LEFT_TO_RIGHT_MARK}){_OMITTED}$", re.IGNORECASE
)
_PASTED_MESSAGES = re.compile(r"^\[\d[^]\n]{4,30}\] [^:\n]{1,70}: .*", re.MULTILINE | re.DOTALL)
_MENTION = re.compile("@\u2068[^\u2069]{0,70}\u2069")
# signal-export has WhatsApp's layout, and writes reactions as "(- Ann: ❤ -)" and Markdown images.
_QUOTE = re.compile(r"^(?:> .*|\(- .* -\)$)\n?|!\[[^][]{0,200}\]\([^()]{0,200}\)", re.MULTILINE)
_EMPHASIS = re.compile(r"(?<!\w)(```|[*_~`])(?=\S)([^\n*_~`]+)(?<=\S)\1(?!\w)")


def extract_user_text(text: str, has_direction_marks: bool, document: Document) -> str:
    """Return the part of `text` that the user typed.

    With `has_direction_marks`, text after a direction mark is system text in any language.
    """
    text = text.strip()
    if has_direction_marks:
        text = text.replace(RIGHT_TO_LEFT_MARK, LEFT_TO_RIGHT_MARK)
    if placeholder := _MEDIA_BEFORE_CAPTION.match(text):
        document.skip("media")
        if not (text := text[placeholder.end() :]):
            return ""
    is_system_text = has_direction_marks and text.startswith(LEFT_TO_RIGHT_MARK)
    if text.endswith(">") or LEFT_TO_RIGHT_MARK in text:
        text = text[:-200] + _SYSTEM_SUFFIX.sub("", text[-200:])
    first_line, _, remainder = text.partition("\n")
    if (
        has_direction_marks
        and LEFT_TO_RIGHT_MARK in first_line.lstrip(LEFT_TO_RIGHT_MARK)
        and len(first_line.rpartition(LEFT_TO_RIGHT_MARK)[2].split()) < 5
    ):
        # The caption precedes "image omitted".
        caption = first_line.partition(LEFT_TO_RIGHT_MARK)[0].strip()
        first_line = "" if re.fullmatch(rf"(?:{_FILE})(?: •)?", caption) else caption
    first_line = INVISIBLE_CHARACTERS.sub("", first_line).strip()
    notice = next(
        (category for category, pattern in _NOTICES.items() if pattern.fullmatch(first_line)), None
    )
    if first_line.isupper() and _POLL.match(INVISIBLE_CHARACTERS.sub("", text[:1000])):
        notice = "polls"
    elif first_line.startswith("EVENT:") and "\nEvent " in text:
        notice = "events"
    elif not notice and (not first_line or _MEDIA.fullmatch(first_line)):
        document.skip("media")
        # Android repeats a document's name where a caption would be.
        first_line, remainder = (
            "",
            "" if remainder.strip() and first_line.startswith(remainder.strip()) else remainder,
        )
    elif is_system_text:
        notice = notice or "system lines"
    if notice:
        document.skip(notice)
        return ""
    text = INVISIBLE_CHARACTERS.sub("", f"{first_line}\n{remainder}")
    for pattern in (_PASTED_MESSAGES, _QUOTE):
        text, match_count = pattern.subn("", text)
        if match_count:
            document.skip("quotations")
    text = _EMPHASIS.sub(r"\2", _MENTION.sub("@someone", text))
    return _EMPHASIS.sub(r"\2", text).strip()  # Again, for *_both_*.
