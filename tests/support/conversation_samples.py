"""Strategies that write conversations in random layouts, and one person's dated notes."""

from datetime import datetime, timedelta
from typing import NamedTuple

from hypothesis import strategies as st

DATE_FORMATS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%A, %B %d, %Y", "%d %b %Y", "%Y年%m月%d日"]
TIME_FORMATS = [
    *("%H:%M", "%H:%M:%S", "%I:%M %p", "%Hh%M", "오후 %I:%M", "Today at %I:%M %p"),
    *("%Y-%m-%dT%H:%M:%SZ", "%d/%m, %H:%M", "%b %d, %Y  %I:%M:%S %p", "%d.%m.%Y %H.%M"),
    *("%a, %d %b %Y %H:%M:%S +0100", "%d. maaliskuuta %Y klo %H.%M", "%m/%d/%Y %I:%M %p"),
]
NAMES = [
    *("Ann", "Tamsin", "Oriel Vance", "Ines van der Meer", "kit_99", "quill", "@wren", "Bo 🎸"),
    *("+44 7700 900123", "+15550100123", "pat@example.org", "Даша", "李明", "سلمى", "Me"),
    *("O'Neil", "Jean-Luc", "Dr. Okoro", "fern#0042"),
]
SEPARATORS = [": ", " : ", "：", "\t", " - ", " — ", " | ", "> ", " » ", " :: ", " => "]
# In a template, "|" stands for the separator.
INLINE_TEMPLATES = [
    *("{time} {name}|{text}", "{time} - {name}|{text}", "{time}|{name}|{text}", "{name}|{text}"),
    *("{name} {time}|{text}", "{name}, {time}|{text}", "{name}|{time}|{text}", "<{name}> {text}"),
    *("{time} <{name}> {text}", "[{name}] {time} {text}", "**{name}**|{text}", "- {name}|{text}"),
    *("**{name}:** {text}", "{time} **{name}** {text}", "{time}\n{name}|{text}"),
]
MULTILINE_TEMPLATES = [
    *("{time} {name}\n{text}", "{name} {time}\n{text}", "{name}|{time}\n{text}", "{name}:\n{text}"),
    *("{time}|{name}\n\n{text}", "{time}\n{name}\n{text}", "{name}\n{time}\n{text}"),
    *("{name}\n{text}\n{time}", "{name}\n{text}", "### {name}\n\n{text}", "**{name}**\n{text}"),
    *("From: {name}\nSent: {time}\n\n{text}", "Time: {time}\nSender: {name}\nMessage: {text}"),
    *("From: {name}\nDate: {time}\n\n{text}", "{time} From {name} to Everyone:\n\t{text}"),
]
AMBIGUOUS_TEMPLATES = ["{text}\n{name}, {time}", "{text} — {name}, {time}"]
OWNER_WORDS = ["apple", "basil", "cedar", "daisy", "elder", "fennel"]
OTHER_WORDS = ["zinc", "yttrium", "xenon", "wolfram", "vanadium", "uranium"]
PREAMBLES = ["", "Saved chat\n\n", "I kept this one because it made me laugh so much.\n\n" * 30]
_SENTENCES = [
    *("we {} the {} later", "{} and {}, I think.", "Is the {} near the {}?", "{} {}"),
    *("one thing: {} before {}", "the {} - not the {} - at 10:30", "Oh {} {}!"),
]
_NOTE_SENTENCES = [
    *("Planted the {} beside the {}.", "I think the {} needs more light than the {}"),
    *("Ann came by with {} and {}.", "Bo says the {} will outgrow the {}", "{} and {} are up"),
    *("Went to the market: {}, {}", "Cold again - covered the {} and the {}", "{} {}"),
    *("TODO: water the {} and {}", "Note: {} likes {}", "Mood: as calm as {} or {}"),
    *("Lunch: {} with {}", "- [ ] move the {} to the {}", "Pruning the {} took longer than {}"),
]


class Conversation(NamedTuple):
    content: str
    owner: str
    owner_lines: list[str]
    is_attributable: bool


def _generate_lines(sentences, words):
    word = st.sampled_from(words)
    line = st.builds(str.format, st.sampled_from(sentences), word, word)
    return st.lists(line, min_size=1, max_size=3)


@st.composite
def generate_conversation(draw):
    template = draw(st.sampled_from(INLINE_TEMPLATES + MULTILINE_TEMPLATES + AMBIGUOUS_TEMPLATES))
    is_attributable = template not in AMBIGUOUS_TEMPLATES
    template = template.replace("|", draw(st.sampled_from(SEPARATORS)))
    time_format = draw(st.sampled_from(["{}", "[{}]", "({})"])).format(
        draw(st.sampled_from(TIME_FORMATS))
    )
    names = draw(st.lists(st.sampled_from(NAMES), min_size=3, max_size=3, unique=True))
    speakers = draw(st.permutations([0, 1])) * 2 + draw(st.lists(st.integers(0, 2), max_size=6))
    max_line_count, terminator = draw(st.integers(1, 3)), draw(st.sampled_from(["\n", "\n\n"]))
    content, owner_lines = draw(st.sampled_from(PREAMBLES)), []
    time = datetime(2024, 3, 4, 9, 5)
    for speaker in speakers:
        time += timedelta(minutes=draw(st.sampled_from([0, 1, 7, 200])))
        lines = draw(_generate_lines(_SENTENCES, OTHER_WORDS if speaker else OWNER_WORDS))
        lines = lines[:max_line_count]
        owner_lines += [] if speaker else lines
        fields = {"time": time.strftime(time_format), "name": names[speaker]}
        content += template.format(text="\n".join(lines), **fields) + terminator
    return Conversation(content, names[0], owner_lines, is_attributable)


@st.composite
def generate_notes(draw):
    templates = ["{} {}", "{} - {}", "[{}] {}", "{}: {}", "{}\t{}", "{}\n{}", "## {}\n\n{}"]
    template = draw(st.sampled_from(templates)) + draw(st.sampled_from(["\n", "\n\n"]))
    time_format = draw(st.sampled_from(DATE_FORMATS + TIME_FORMATS))
    content, time = draw(st.sampled_from(["", "Garden diary\n\n"])), datetime(2024, 3, 4, 9, 5)
    for lines in draw(st.lists(_generate_lines(_NOTE_SENTENCES, OWNER_WORDS), min_size=1)):
        time += timedelta(minutes=draw(st.sampled_from([5, 45, 200, 1500])))
        content += template.format(time.strftime(time_format), "\n".join(lines))
    return content
