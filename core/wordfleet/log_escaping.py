"""Escaping of control characters in the log records of a process, whichever handler prints them."""

import logging
import traceback
from typing import Any

from wordfleet.errors import escape_control_characters


class _EscapedLogRecord(logging.LogRecord):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.exc_info and self.exc_info[1]:
            # Formatters print `exc_text` if it is set. Indentation keeps its lines from being
            # mistaken for log records.
            lines = "".join(traceback.format_exception(self.exc_info[1])).rstrip("\n").split("\n")
            self.exc_text = "\n".join(f"  {escape_control_characters(line)}" for line in lines)

    def getMessage(self) -> str:
        return escape_control_characters(super().getMessage())


def install_log_escaping() -> None:
    logging.setLogRecordFactory(_EscapedLogRecord)
