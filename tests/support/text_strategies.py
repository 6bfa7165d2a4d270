"""Hypothesis strategies for names and messages: edge cases for parsers, but no format's markup."""

from hypothesis import settings
from hypothesis import strategies as st

quick_settings = settings(max_examples=40, deadline=None, derandomize=True, database=None)

_words = st.sampled_from(
    [
        "tea",
        "Café",
        "it’s",
        "don't",
        "привет",
        "😀",
        "a,b",
        "so;",
        "yes:",
        '"hi"',
        "6",
        "R&D",
        "x/y",
    ]
)
lines = st.lists(_words, max_size=6).map(lambda words: " ".join(["We", *words, "go"]))
texts = st.lists(lines, min_size=1, max_size=3).map("\n".join)
names = st.sampled_from(["Ann", "Zoë O'Neil", "+44 7700 900123", "Bob 🎸", "李", "Lee, Kim"])
chats = st.lists(st.tuples(names, texts), min_size=1, max_size=6)
