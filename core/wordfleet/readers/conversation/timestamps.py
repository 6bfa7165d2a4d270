"""A pattern for timestamps in any order and language. They are located, never interpreted."""

import re

CLOCK = r"(?<![\d.])\d{1,2}(?:[:：.]|\s?h\s?)\d\d(?:[:.]\d\d(?:[.,]\d{1,6})?)?(?!\d)"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|er|\.)?"
_DATE = "|".join(
    (
        r"\d{1,4}[./年년-]\s?\d{1,2}[./月월-]\s?\d{1,4}(?!:\d)[.日일]?",
        r"\d\d/\d\d|\d\d?/\d\d?(?=,? \d\d?:)",  # But not the fraction in "1/2 cup".
        rf"{_DAY}[ -](?:de )?[^\W\d]{{3,12}}[.,]?[ -](?:de )?\d{{4}}",
        rf"{_MONTH} {_DAY}(?![\d:])(?:,? \d{{4}})?",
        rf"{_DAY} (?:of )?{_MONTH}",
        r"1\d{9}(?:\d{3}|\.\d{1,6})?",  # Unix time.
        r"\d{1,3} ?(?:s|m|h|d|w|y|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?) ago",
    )
)
_DAY_NAME = (
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|today|yesterday|"
    r"(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|heute|gestern|"
    r"(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|aujourd['’]hui|hier|"
    r"lunes|martes|miércoles|jueves|viernes|sábado|domingo|hoy|ayer|oggi|ieri|hoje|ontem"
)
_PREFIX = rf"(?:(?:{_DAY_NAME}|on|at|um|à|a las?|alle|às|om|klo?)\b\.?|오[전후]|[上下]午|午[前後])"
_SUFFIX = (
    r"(?:[ap]\.?\s?m\b\.?|uhr\b|(?-i:Z|UTC|GMT|[A-Z][A-Z]?[ESD]T)\b|(?<![ \d]\d\d )[+-]\d\d:?\d\d)"
)
_VALUE = rf"(?:{_DATE}|{CLOCK})"
_PART = rf"(?:{_PREFIX}[\s,]{{0,3}}){{0,3}}{_VALUE}(?:\s?{_SUFFIX}){{0,3}}"
_UNBRACKETED = rf"{_PART}(?:[\s,،T_|·•@–—-]{{1,4}}{_PART}){{0,2}}(?!\w)"
# Inside brackets, words of any language may surround a time of day.
_BRACKETED = (
    rf"[\[(<{{](?:{_UNBRACKETED}|[^\[\]()<>]{{0,32}}?\d[:.]\d\d[^\[\]()<>]{{0,20}})[\])>}}]"
)
TIMESTAMP = re.compile(rf"{_BRACKETED}(?: ?{_BRACKETED})?|(?<!\w){_UNBRACKETED}", re.IGNORECASE)
TIME_OF_DAY = re.compile(rf"{CLOCK}(?![./]\d)|\d{{10}}| ago")
