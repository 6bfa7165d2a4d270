"""Skips files that wordfleet generates: a partition's marker file and a report's CSV table."""

import re

from wordfleet.readers.formats import Format

_GENERATED_FILE_START = re.compile(r'\{\n "format": \d+,\n|run,label,seed\b')

FORMAT = Format(
    "", lambda _: iter(()), lambda document: bool(_GENERATED_FILE_START.match(document.head))
)
