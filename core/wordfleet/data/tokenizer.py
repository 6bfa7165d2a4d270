"""The tokenizer. Every score and stored model depends on it, so its rules must not change.

Text is split at whitespace into chunks, and each chunk is tokenized independently into words and
special tokens. A special token is punctuation or a placeholder: context for the model, never
suggested and never scored.
"""

import unicodedata
from functools import lru_cache

import regex

START, UNKNOWN, LINE_END = "<start>", "<unknown>", "<line>"
NUMBER, LINK, ADDRESS, HANDLE, SYMBOL = "<number>", "<link>", "<address>", "<handle>", "<symbol>"
_PUNCTUATION = (".", ",", "?", "!", ":", ";", "-", "(", ")", '"', "'", "/", "&", "$", "%", "…")
SPECIAL_TOKENS = (START, UNKNOWN, LINE_END, NUMBER, LINK, ADDRESS, HANDLE, SYMBOL, *_PUNCTUATION)

# No word is this long, and the limit keeps the pattern's backtracking cheap.
_MAX_CHUNK_LENGTH = 256

_NORMALIZATION_TABLE = str.maketrans(
    dict.fromkeys("’‘ʼ´`", "'")
    | dict.fromkeys("“”„«»", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("[{", "(")
    | dict.fromkeys("]}", ")")
    | dict.fromkeys("€£¥₹", "$")
    | dict.fromkeys("。।۔", ".")
    | {"،": ",", "؟": "?", "⁄": "/", "İ": "i"}
    # Soft hyphens, direction marks and emoji selectors: invisible, and never typed.
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff\ufe0f\u202a\u202b\u202c", "")
    # Arabic and Hebrew vowel signs are optional, and the public word lists leave them out.
    | dict.fromkeys(map(chr, (0x640, *range(0x64B, 0x653), *range(0x5B0, 0x5BE), 0x5C1, 0x5C2)), "")
)

_TOKEN_PATTERN = regex.compile(
    r"""
      (?P<address> [\w.+-]+ @ [\w-]+ (?:\.[\w-]+)+ )
    | (?P<link> (?: [a-z]+:// | www\. ) \S* [\w/]
              | (?:[\w-]+\.)+
                (?: [a-z]{2,}/\S*[\w/] | (?:com|org|net|edu|gov|info|io|co|uk|de|fr|eu|ly)\b ) )
    | (?P<handle> (?<!\w) (?: [@\#] | /?[ur]/ ) \p{L} [\w-]* )
    | (?P<number> [\p{L}\p{M}_]* \p{N} (?: [\w\p{N}] | [.,:/-](?=\p{N}) | '(?=\w) )* )
    | (?P<word> \p{L} (?:\.\p{L})+ (?!\w)                      # e.g, u.s
              | (?:[cdjlmnst]|qu|un) (?='[aeiouhyàâéèêîôœ])       # Elision: l'eau
              | \p{L} (?: [\p{L}\p{M}] | ['·\u200c\u200d](?=\p{L}) )* )
    | (?P<ellipsis> \.{2,} )
    | (?P<other> (.) \8* )
    """,
    regex.VERBOSE,
)
_SPECIAL_TOKEN_BY_GROUP = {
    "address": ADDRESS,
    "link": LINK,
    "handle": HANDLE,
    "number": NUMBER,
    "ellipsis": "…",
}


def tokenize(text: str) -> list[str]:
    """Return the tokens of one message, case-folded like the public word lists."""
    tokens: list[str] = []
    # The added space keeps a line break at the very end from being dropped.
    for line in (text + " ").splitlines():
        if tokens and tokens[-1] != LINE_END:
            tokens.append(LINE_END)
        for chunk in line.split():
            tokens += _tokenize_chunk(chunk[: _MAX_CHUNK_LENGTH + 1])
    return tokens


def is_word(token: str) -> bool:
    """Return whether `token` counts as a typed word."""
    return token[0].isalpha()


def count_words(chunks: list[str]) -> int:
    """Return the number of words that `tokenize` would find in whitespace-delimited `chunks`."""
    return sum([_count_chunk_words(chunk) for chunk in chunks if len(chunk) <= _MAX_CHUNK_LENGTH])


@lru_cache(maxsize=1 << 15)
def _count_chunk_words(chunk: str) -> int:
    return sum(map(is_word, _tokenize_chunk(chunk)))


@lru_cache(maxsize=1 << 14)
def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    if len(chunk) > _MAX_CHUNK_LENGTH:
        return (LINK if "://" in chunk else SYMBOL,)
    if chunk.isascii():  # Fast path: 90% of chunks are a word, with at most one punctuation mark.
        if chunk.isalpha():
            return (chunk.lower(),)
        if chunk[-1] in ".,?!:;)" and chunk[:-1].isalpha():
            return chunk[:-1].lower(), chunk[-1]
    folded = unicodedata.normalize("NFKC", chunk.translate(_NORMALIZATION_TABLE)).translate(
        _NORMALIZATION_TABLE
    )
    folded = unicodedata.normalize("NFC", folded.casefold())
    tokens: list[str] = []
    for match in _TOKEN_PATTERN.finditer(folded):
        # `regex` may know newer letters than Python does, which `is_word` would not accept.
        if match.lastgroup == "word" and is_word(match[0]):
            tokens.append(match[0])
        elif match.lastgroup in _SPECIAL_TOKEN_BY_GROUP:
            tokens.append(_SPECIAL_TOKEN_BY_GROUP[match.lastgroup])
        elif match[0][0] in _PUNCTUATION:
            tokens.append(match[0][0])
        elif tokens[-1:] != [SYMBOL]:
            tokens.append(SYMBOL)
    return tuple(tokens)
