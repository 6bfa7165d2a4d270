"""The part of a record's text that its author typed: no notice, quotation, forward or markup."""

import re

from wordfleet.readers.document import Document

_NAME = r"[^\W\d][\w.'’#-]{0,30}(?: [\w.'’-]{1,30}){0,2}"
_TIMESTAMP = r"[\[(]?\d[\d./, T-]{0,14}:\d\d(?::\d\d)?(?:\s?[APap][Mm])?[\d./, -]{0,12}[\])]?"
_SPEAKER_PREFIX = re.compile(
    rf"^(?:(?P<before>{_TIMESTAMP})[ –-]{{0,3}})?(?:<(?P<nickname>[^\s<>/]{{1,40}})> |"
    rf"(?:### |\*\*)?(?P<name>{_NAME})(?P<after>,? {_TIMESTAMP})?(?:\*\*)?:(?:\*\*)?\s+(?=\S))",
    re.MULTILINE,
)
_NOTE_LABEL = re.compile(
    r"(?:to ?do|done|note|idea|tip|update|edit|reminder|pro|con|example|step|day|week|question|"
    r"answer|problem|solution|buy|goal|task|dream|mood|weather|breakfast|lunch|dinner|morning|"
    r"afternoon|evening|night|today|tomorrow|ingredient|method|serve|\w+day|re|ps|nb)s?\b"
)

_TAPBACK = re.compile(
    r"(?:Liked|Loved|Disliked|Laughed at|Emphasi[sz]ed|Questioned|Reacted (?:with )?.{1,20} to|"
    r"Removed an? [\w ]{1,20} from|Removed \S{1,12} from|Gefällt(?: nicht| mir)?:?|"
    r"A (?:aimé|adoré|ri de)|Le (?:gust[aó]|encant[aó])|[^\w\s]{1,12}\s+to)\s+"
    r"(?:\u200b?[“\"„«].*[”\"“»…]\W{0,3}|an? (?:image|movie|attachment|message|audio message)|"
    r"your message\.?)\Z",
    re.DOTALL,
)
# DiscordChatExporter's replacements for system messages, which its CSV marks in no other way.
_NOTICE = re.compile(
    r"(?:Joined the server\.|Pinned a message\.|Left the group\.|"
    r"Started a (?:thread|call(?: that lasted [\w, ]{1,30})?)\.|"
    r"(?:Added|Removed) (?:a recipient|.{1,80} (?:to|from) the group)\.|"
    r"Changed the channel (?:icon\.|name\.|name: .*)|This message was deleted\.?|"
    r"You (?:deleted this|unsent a) message\.?)\Z"
)
_FORWARD = re.compile(r"(?:Fwd|FWD|Fw|FW): |\[?Forwarded(?: from [^\n]{1,80}| message)?[\]:\n]")
_WHOLE_MESSAGE_RULES = (
    (_TAPBACK, "reactions"),
    (_NOTICE, "system lines"),
    (_FORWARD, "forwarded messages"),
)
_WHOLE_MESSAGE = re.compile("|".join(rule.pattern for rule, _ in _WHOLE_MESSAGE_RULES), re.DOTALL)

_RETWEET = re.compile(r"(?<!\w)[\"“]?(?:RT|MT|QT):? ?@\w.*|[\"“]@\w{1,15}: .*", re.DOTALL)
_QUOTED_REMAINDER = re.compile(
    r"^(?:>>> |-{2,20} ?(?:Forwarded|Original) [Mm]essage|Begin forwarded message:|"
    r"On [^\n]{0,80}\d[^\n]{0,120} wrote:$).*",
    re.MULTILINE | re.DOTALL,
)
# Emoticons such as ">_<" and comparisons such as ">5" are not quotations.
_QUOTED_LINE = re.compile(r"^[ \t]{0,3}>{1,20}(?:[ \t\"“]|[^\W\d_]{2}|$).*\n?", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
# Slack's and Discord's references: links, mentions, broadcasts, custom emoji and timestamps.
_REFERENCE = re.compile(
    r"<(?:(?P<target>(?:https?|mailto|tel):[^\s<>|]+)(?:\|(?P<label>[^<>]*))?|"
    r"(?P<sigil>[@#])[!&]?\w+(?:\|[^<>]*)?|![a-z]+(?:[\^|][^<>]*)?|a?:\w+:\d+|t:\d+(?::\w)?)>"
)
_MARKDOWN_LINK = re.compile(r"\[([^][\n]{1,200})\]\(https?://[^\s()[]+\)")
_EMOJI_CODE_CANDIDATE = re.compile(r":[\w+-]{2,61}:")
_EMOJI_CODE = re.compile(r"(?<![\w:/])(?::(?:[A-Za-z][\w+-]{1,60}|[+-]1|100):){1,50}(?!\w) ?")
_EMPHASIS = re.compile(
    r"(?<![\w*~|`/])(\*{1,3}|_{1,2}|~{1,2}|\|\||`)(?=\w)([^*_~|`\n]{1,300})(?<=\S)\1(?![\w/])"
)


def extract_authored_text(text: str, document: Document) -> str:
    """Return `text` without what others or a program wrote, counted in `skipped_counts`.

    Substring tests guard the regular expressions, which are far slower and seldom match.
    """
    text = text.strip()
    if not text[:1].islower() and _WHOLE_MESSAGE.match(text):
        document.skip(next(reason for rule, reason in _WHOLE_MESSAGE_RULES if rule.match(text)))
        return ""
    if "@" in text:
        text = remove_retweet(text, document)
    if ">" in text:
        if ">>> " in text:
            text = _remove_matches(_QUOTED_REMAINDER, text, "quotations", document)
        text = _remove_matches(_QUOTED_LINE, text, "quotations", document)
        text = _REFERENCE.sub(_format_reference, text)
    if "\n" in text:
        if "essage" in text or " wrote:" in text:
            text = _remove_matches(_QUOTED_REMAINDER, text, "quotations", document)
        if not document.selection.everyone and _is_conversation(text):
            document.skip("conversations inside a message")
            return ""
    if ":" in text:
        if "](" in text:
            text = _MARKDOWN_LINK.sub(r"\1", text)
        if _EMOJI_CODE_CANDIDATE.search(text):
            text = _EMOJI_CODE.sub("", text)
    if "*" in text or "_" in text or "~" in text or "`" in text or "|" in text:
        if "```" in text:
            text = _remove_matches(_CODE_BLOCK, text, "code blocks", document)
        text = _EMPHASIS.sub(r"\2", text)
    if "\ufffc" in text:  # iMessage's placeholder for an attachment.
        text = text.replace("\ufffc", "")
    return text.strip()


def remove_retweet(text: str, document: Document) -> str:
    """Return the comment before "RT @name", which is empty for a plain retweet."""
    return _remove_matches(_RETWEET, text, "retweets", document).strip()


def find_speaker(text: str) -> str | None:
    """Return the name in a prefix such as "Ann: " or "[10:00] <ann> " at the start of `text`."""
    match = _SPEAKER_PREFIX.match(text)
    return match and _get_speaker(match)


def _get_speaker(prefix: re.Match[str]) -> str | None:
    name = (prefix["nickname"] or prefix["name"]).casefold()
    return None if _NOTE_LABEL.match(name) else name


def _is_conversation(text: str) -> bool:
    """Whether lines start with two or more speakers, who recur or have timestamps."""
    if text.count(":") + text.count(">") < 2:
        return False
    prefixes = [match for match in _SPEAKER_PREFIX.finditer(text) if _get_speaker(match)]
    speakers = set(map(_get_speaker, prefixes))
    if len(speakers) < 2:
        return False
    return (
        len(prefixes) > len(speakers)
        or not speakers.isdisjoint(("me", "you", "assistant"))
        or all(prefix["before"] or prefix["after"] for prefix in prefixes)
    )


def _remove_matches(pattern: re.Pattern[str], text: str, reason: str, document: Document) -> str:
    text, match_count = pattern.subn("", text)
    if match_count:
        document.skip(reason)
    return text


def _format_reference(reference: re.Match[str]) -> str:
    if reference["sigil"]:
        return "@user" if reference["sigil"] == "@" else "#channel"
    return reference["label"] or reference["target"] or ""
