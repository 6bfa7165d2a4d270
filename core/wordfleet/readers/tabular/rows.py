"""Converting rows to messages. A table's rows and JSON records follow the same rules."""

from collections.abc import Sequence
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.message import SAMPLE_ROW_COUNT, Message
from wordfleet.readers.tabular import columns
from wordfleet.readers.tabular.column_profile import ConversationDetector
from wordfleet.readers.tabular.record_flags import find_flags
from wordfleet.readers.tabular.record_text import extract_authored_text

EXAMPLE_RECORD = '{"user": "ann", "text": "see you at six"}'
# The keys of an author object, normalized, in order of preference.
_PROFILE_NAME_KEYS = (
    *("screenname", "username", "name", "displayname", "realname", "fullname", "nickname"),
    *("globalname", "login", "handle", "email", "address", "phone", "number"),
)
_PROFILE_ID_KEYS = ("id", "idstr", "userid", "uuid", "email")


class RowParser:
    """Parses rows that have the columns `names`. Call `check_authorship` after the last row."""

    def __init__(
        self,
        names: Sequence[str],
        document: Document,
        detectors: dict[tuple[bool, bool], ConversationDetector],
    ) -> None:
        """The parsers of a file share `detectors`, since its records may have optional keys."""
        self._names, self._document = names, document
        self.columns = indices = columns.find_columns(names, document)
        normalized_names = list(map(columns.normalize_name, names))
        self._flags = find_flags(normalized_names, indices.author is not None)
        self.detector: ConversationDetector | None = None
        self._other_columns = [
            column for column in enumerate(normalized_names) if column[0] not in indices
        ]
        is_explicit = document.selection.everyone or document.selection.author_column
        if not is_explicit and (self._other_columns or indices.author is None):
            has_sender = indices.author is not None and columns.is_sender(names[indices.author])
            detector_key = indices.author is not None, has_sender
            self.detector = detectors.setdefault(detector_key, ConversationDetector(*detector_key))

    def parse_row(self, row: Sequence[Any]) -> Message | None:
        document = self._document
        text_index, author_index, time_index, account_index = self.columns
        for index, matches, reason in self._flags:
            if matches(row[index]):
                document.skip(reason)
                return None
        author = None
        aliases: tuple[str, ...] = ()
        account_id = ""
        if author_index is not None and type(author := row[author_index]) is not str:
            if isinstance(author, dict):
                if author.get("isBot") or author.get("is_bot") or author.get("bot"):
                    document.skip("messages by bots")
                    return None
                author, aliases, account_id = self._parse_profile(author, author_index)
            else:
                author = self._format_scalar(author, author_index)
        if account_index is not None:
            account_id = self._format_scalar(row[account_index], account_index).strip()
        if type(text := row[text_index]) is not str:
            if isinstance(text, dict):
                text = next((text[key] for key in ("text", "body", "content") if key in text), text)
            text = self._format_scalar(text, text_index)
        if self.detector:
            self.detector.add_row(self._other_columns, row, author or "", text)
            if self.detector.row_count == SAMPLE_ROW_COUNT:
                self.check_authorship()
                if author_index is not None and self.detector.has_several_authors():
                    self.detector = None
        if "<" in text or "&" in text:
            text = columns.strip_html(text, document)
        if text and not (text := extract_authored_text(text, document)):
            return None
        time = None if time_index is None else row[time_index]
        message = columns.create_message(author, text, time, document)
        if message and (aliases or account_id):
            return Message(*message[:3], (*aliases, account_id), account_id)
        return message

    def check_authorship(self) -> None:
        """Raise an error if the rows so far are a conversation with no usable author column."""
        if self.detector and (cause := self.detector.find_cause()):
            cause += ", and is read without an author column only with --everyone"
            raise columns.create_column_error("author", cause, self._names, self._document)

    def _parse_profile(
        self, profile: dict[str, Any], index: int
    ) -> tuple[str, tuple[str, ...], str]:
        """Return the name, aliases and id of an author object, which may wrap another one."""
        nested = [value for value in profile.values() if isinstance(value, dict)]
        fields = {
            columns.normalize_name(key): str(value)
            for source in (*nested[:1], profile)
            for key, value in source.items()
            if isinstance(value, str | int) and value != ""
        }
        names = [fields[key] for key in _PROFILE_NAME_KEYS if key in fields]
        account_id = next((fields[key] for key in _PROFILE_ID_KEYS if key in fields), "")
        if not names and not account_id:
            raise self._create_value_error(index)
        return (*names, account_id)[0], tuple(names[1:]), account_id

    def _format_scalar(self, value: object, index: int) -> str:
        if isinstance(value, list | dict):
            raise self._create_value_error(index)
        return "" if value is None or value != value else str(value)

    def _create_value_error(self, index: int) -> WordfleetError:
        cause = f"{self._document.name} has several values for"
        fix = f"A record should be like {EXAMPLE_RECORD}."
        return WordfleetError(
            f"{cause} a text or an author. {fix}",
            local_message=f'{cause} "{self._names[index]}". {fix}',
        )
