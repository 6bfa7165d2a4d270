"""Tokenizes the current input incrementally, at a cost independent of the input's length."""

import re
import unicodedata
from collections.abc import Callable

from wordfleet.data.casing import capitalize_word, fold_case
from wordfleet.data.tokenizer import LINE_END, START, SYMBOL, is_word, tokenize

# Input that does not extend the previous input is truncated to this many trailing characters.
MAX_CONTEXT_CHARACTERS = 2000
# Incremental input is truncated when it reaches this length, which bounds memory.
_MAX_BUFFER_CHARACTERS = 10_000
_CHUNK_PATTERN = re.compile(r"(\S*+)(\s)")
_SENTENCE_ENDS = {START, LINE_END, ".", "?", "!"}
# Quotes, brackets, bullets and emoticons, which may occur between sentences.
_INTER_SENTENCE_TOKENS = {'"', "'", "(", ")", "-", ":", ";", SYMBOL}
# Abbreviations with no inner period that rarely end a sentence or precede a name.
_ABBREVIATIONS = {"approx", "bzw", "cf", "eg", "esp", "ie", "incl", "vgl", "viz", "vs"}
_JOINERS, _QUOTES = "-‐‑–—/_@#¿¡", "\"'`‘’“”«»‹›"


class InputBuffer:
    """`tokens` is the context, beginning with `START`. `prefix` is the case-folded partial word."""

    def __init__(self, is_word_prefix: Callable[[str], bool]) -> None:
        self.tokens, self.prefix = [START], ""
        self._is_word_prefix = is_word_prefix
        # `_committed_text` runs from `_start_offset` to the last whitespace character.
        # `_chunk_ends` has the cumulative character and token counts after each chunk of it.
        self._start_offset, self._committed_text, self._chunk_ends = 0, "", [(0, 1)]
        self._tail = ""

    def update_text(self, text: str) -> int:
        """Replace the input with `text`. Return the number of leading tokens left unchanged."""
        self._rewind_to_common_prefix(text)
        unchanged_count, offset = (
            self._chunk_ends[-1][1],
            self._start_offset + len(self._committed_text),
        )
        tokens, previous_tokens = self.tokens, self.tokens[unchanged_count:]
        del tokens[unchanged_count:]
        while chunk_match := _CHUNK_PATTERN.match(text, offset):
            tokens += tokenize(chunk_match[1])
            if chunk_match[2].splitlines() == [""] and tokens[-1] not in (START, LINE_END):
                tokens.append(LINE_END)
            offset = chunk_match.end()
            self._committed_text += chunk_match[0]
            self._chunk_ends.append((len(self._committed_text), len(tokens)))
        self._tail = text[offset:]
        tail_tokens = tokenize(self._tail)
        self.prefix = self._pop_prefix(tail_tokens)
        tokens += tail_tokens
        for previous_token, token in zip(previous_tokens, tokens[unchanged_count:], strict=False):
            if previous_token != token:
                break
            unchanged_count += 1
        return unchanged_count

    def get_raw_prefix(self) -> str:
        """Return `prefix` before normalization, which is the text that a suggestion replaces."""
        if not self.prefix:
            return ""
        if fold_case(suffix := self._tail[-len(self.prefix) :]) == self.prefix:
            return suffix
        suffixes = (self._tail[offset:] for offset in reversed(range(len(self._tail))))
        return next(
            (suffix for suffix in suffixes if "".join(tokenize(suffix)) == self.prefix), self._tail
        )

    def apply_casing(self, spellings: list[str]) -> list[str]:
        """Adapt `spellings` to the raw prefix's casing, or capitalize them at a sentence start."""
        if not (raw_prefix := self.get_raw_prefix()):
            return list(map(capitalize_word, spellings)) if self._is_sentence_start() else spellings
        if raw_prefix == self.prefix:
            return spellings
        apostrophe = "’" if "’" in raw_prefix else "'"
        return [
            _match_prefix_casing(raw_prefix, word.replace("'", apostrophe)) for word in spellings
        ]

    def is_space_needed(self) -> bool:
        """Return whether a new word needs a space: after `so,` or `"so"`, not `(` or `so-`."""
        if self.prefix or not (last_character := self._tail.rstrip(_QUOTES)[-1:]):
            return False
        is_opening_character = (
            last_character in _JOINERS or unicodedata.category(last_character) == "Ps"
        )
        return not is_opening_character or (
            last_character in "-–—" and self._tail == last_character
        )

    def _rewind_to_common_prefix(self, text: str) -> None:
        while len(self._chunk_ends) > 1 and not text.startswith(
            self._committed_text, self._start_offset
        ):
            self._chunk_ends.pop()
            self._committed_text = self._committed_text[: self._chunk_ends[-1][0]]
        length, committed_length = len(text) - self._start_offset, len(self._committed_text)
        is_context_truncated = self._start_offset and (
            len(text) <= MAX_CONTEXT_CHARACTERS or committed_length < MAX_CONTEXT_CHARACTERS // 2
        )
        if (
            is_context_truncated
            or length - committed_length > MAX_CONTEXT_CHARACTERS
            or length > _MAX_BUFFER_CHARACTERS
        ):
            self._start_offset, self._committed_text, self._chunk_ends = (
                max(0, len(text) - MAX_CONTEXT_CHARACTERS),
                "",
                [(0, 1)],
            )
            if self._start_offset and (
                chunk_match := _CHUNK_PATTERN.match(text, self._start_offset - 1)
            ):
                self._start_offset = chunk_match.end()

    def _pop_prefix(self, tokens: list[str]) -> str:
        """Include a trailing apostrophe if that is still a known word's prefix, as in "don'"."""
        if tokens and is_word(tokens[-1]):
            return tokens.pop()
        if tokens[-1:] == ["'"] and self._is_word_prefix(prefix := "".join(tokens[-2:])):
            del tokens[-2:]
            return prefix
        return ""

    def _is_sentence_start(self) -> bool:
        last_tokens = [token for token in self.tokens[-12:] if token not in _INTER_SENTENCE_TOKENS][
            -2:
        ]
        if last_tokens[1:] == ["."] and (
            last_tokens[0] in _ABBREVIATIONS or "." in last_tokens[0][1:]
        ):
            return False  # Such as "vs." or "e.g."
        return bool(last_tokens) and last_tokens[-1] in _SENTENCE_ENDS


def _match_prefix_casing(raw_prefix: str, spelling: str) -> str:
    """Keep the capitals of `raw_prefix`. If it is two or more capitals only, uppercase the word."""
    if spelling.startswith(raw_prefix):
        return spelling
    if raw_prefix.isupper() and sum(map(str.isalpha, raw_prefix)) > 1:
        return spelling.upper()
    if "ß" in raw_prefix or "İ" in raw_prefix or any(map(str.isupper, raw_prefix[1:])):
        for length in range(len(spelling) + 1):
            if fold_case(spelling[:length]) == fold_case(raw_prefix):
                spelling = (
                    raw_prefix + spelling[length:] if "ß" not in spelling[:length] else spelling
                )
                break
    return capitalize_word(spelling) if raw_prefix[0].isupper() else spelling
