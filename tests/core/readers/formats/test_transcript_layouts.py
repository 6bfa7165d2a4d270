"""Conversations in random layouts leak nothing, and one person's dated notes lose nothing."""

import os
from datetime import datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from wordfleet import readers
from wordfleet.readers.file_reader import iter_file_readers

property_settings = settings(max_examples=int(os.environ.get("WORDFLEET_EXAMPLES", "300")))

TIMES_OF_DAY = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%H.%M", "%Hh%M", "Yesterday at %I:%M %p"]
DATES = ["%d/%m/%Y", "%Y-%m-%d", "%d.%m.%y", "%b %d, %Y", "%A %d %B %Y", "%d. März %Y", "%d/%m"]
time_formats = st.one_of(
    st.sampled_from([*TIMES_OF_DAY, "%Y-%m-%dT%H:%M:%SZ", "%a, %d %b %Y %H:%M:%S +0100", "%s"]),
    st.builds(
        "{}{}{}".format,
        st.sampled_from(DATES),
        st.sampled_from([" ", ", ", " at ", " - "]),
        st.sampled_from(TIMES_OF_DAY[:5]),
    ),
)
time_brackets = st.sampled_from(["{}", "[{}]", "({})"])
name_styles = st.sampled_from(["{}", "{}", "{}", "<{}>", "[{}]", "**{}**"])
separators = st.sampled_from([": ", " - ", " — ", " | ", "\t", " > ", " » ", ":\n", "\n", "\n\n"])
joiners = st.sampled_from([" ", " - ", ", ", "\t", " | ", "\n"])
NAME_FIRST_TEMPLATES = [
    "{time}{joiner}{name}{separator}{text}",
    "{name}{joiner}{time}{separator}{text}",
    "{name}{separator}{text}",
    "{name}{separator}{text}\n{time}",
    "From: {plain_name}\nDate: {time}\n\n{text}",
    "Time: {time}\nSender: {plain_name}\nMessage: {text}",
]
AMBIGUOUS_TEMPLATES = [
    "{time} {plain_name} {text}",
    "{text} — {plain_name}",
    "{text}\n— {plain_name}, {time}",
    "{time}\n{text}\n{plain_name}",
]
speaker_pairs = st.permutations(
    ["Ann", "Bo Berg", "+44 7700 900123", "cy_99", "Zoë O'Neil", "李明", "Mum", "dee@example.org"]
).map(lambda names: names[:2])


def draw_lines(words):
    line = st.lists(st.sampled_from(words), min_size=3, max_size=7).map(" ".join)
    return st.lists(line, min_size=1, max_size=3)


OWNER_WORDS = ["we", "bring", "the", "blue", "folder", "after", "lunch,", "Tuesday", "it's"]
OTHER_WORDS = ["my", "knee", "is", "still", "sore", "since", "Easter", "sadly"]


@st.composite
def draw_conversation(draw, templates):
    """Return the file's content, the owner's name and the owner's lines."""
    template, time_format = draw(st.sampled_from(templates)), draw(time_formats)
    bracket, name_style = draw(time_brackets), draw(name_styles)
    fields = {"joiner": draw(joiners), "separator": draw(separators)}
    names, spacing = draw(speaker_pairs), draw(st.sampled_from(["\n", "\n\n"]))
    if fields["separator"] == "\n\n":
        spacing = "\n\n"  # Otherwise a name is closer to the previous message than to its own.
    turns = [0, 1, 0, 1, *draw(st.lists(st.integers(0, 1), max_size=6))]
    owner_index, entries, owner_lines = draw(st.integers(0, 1)), [], []
    for index, speaker in enumerate(turns):
        lines = draw(draw_lines(OWNER_WORDS if speaker == owner_index else OTHER_WORDS))
        owner_lines += lines if speaker == owner_index else []
        time = datetime(2024, 3, 4, 17, 10) + timedelta(minutes=7 * index)
        fields |= {"time": bracket.format(time.strftime(time_format)), "text": "\n".join(lines)}
        name = names[speaker]
        entries.append(template.format(name=name_style.format(name), plain_name=name, **fields))
    title = draw(st.sampled_from(["", "Our chat, saved in spring\n\n"]))
    return title + spacing.join(entries) + "\n", names[owner_index], owner_lines


def read_texts(path, *owner):
    selection = readers.Selection(owner)
    return [
        message.text for reader in iter_file_readers(path, path, selection) for message in reader
    ]


@property_settings
@given(
    draw_conversation(NAME_FIRST_TEMPLATES + AMBIGUOUS_TEMPLATES), st.sampled_from(["txt", "md"])
)
def test_no_word_of_the_other_speaker_is_learned(module_corpus_files, conversation, suffix):
    content, owner, _ = conversation
    path = module_corpus_files.write_file(f"chat.{suffix}", content)
    assert read_texts(path) == []
    assert set(" ".join(read_texts(path, owner)).split()).isdisjoint(OTHER_WORDS)


@property_settings
@given(draw_conversation(NAME_FIRST_TEMPLATES))
def test_owner_lines_are_learned_without_names_or_times(module_corpus_files, conversation):
    content, owner, expected = conversation
    path = module_corpus_files.write_file("chat.txt", content)
    assert "\n".join(read_texts(path, owner)).split("\n") == expected


NOTE_LINES = [
    "Went to the market and bought leeks.",
    "Rang Bo about the gate: no answer",
    "I slept badly again",
    "Note: the boiler needs a service",
    "TODO: order more seed",
    "Mood: cheerful",
    "Weather: Sunny",
    "Walked to the mill with Ann",
    "Planted the beans - at last",
    "Dentist at 10:30",
    "Ann said it would rain, and it did.",
    "A quiet day",
]


@property_settings
@given(
    st.one_of(time_formats, st.sampled_from(DATES)),
    st.sampled_from(["{}\n", "{}\n\n", "{} ", "{}: ", "{} - ", "[{}] ", "## {}\n", "Date: {}\n"]),
    st.lists(
        st.lists(st.sampled_from(NOTE_LINES), min_size=1, max_size=4, unique=True),
        min_size=1,
        max_size=12,
        unique_by=lambda lines: lines[0],
    ),
    st.sampled_from([(), ("Ann",)]),
)
def test_dated_notes_lose_no_line(module_corpus_files, time_format, heading, entries, owner):
    start_time = datetime(2024, 3, 4, 21, 5)
    content = "".join(
        heading.format((start_time + timedelta(hours=25 * index)).strftime(time_format))
        + "\n".join([*lines, "\n"])
        for index, lines in enumerate(entries)
    )
    actual = read_texts(module_corpus_files.write_file("diary.txt", content), *owner)
    assert " ".join(actual).split() == content.split()
