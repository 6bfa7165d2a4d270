"""Invisible characters that chat programs put around names and their own text."""

import re

# An iPhone prefixes system-generated text with the direction mark of its language.
LEFT_TO_RIGHT_MARK, RIGHT_TO_LEFT_MARK = "\u200e", "\u200f"
INVISIBLE_CHARACTERS = re.compile("[\ufeff\u200e\u200f\u061c\u202a-\u202e]")
