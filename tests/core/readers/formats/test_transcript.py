import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.local_errors import assert_raises_local_message
from tests.support.text_strategies import lines, quick_settings

STYLES = [
    "<{}> {}",
    "[21:05] <@{}> {}",
    "2024-01-31 21:05:01\t{}\t{}",
    "[21:05] {}: {}",
    "(9:05:33 PM) {}: {}",
    "{} (21:05): {}",
    "{}, [31.01.2024 21:05]\n{}\n",
    "{} — 31/01/2024 21:05\n{}",
    "{}: {}",
    "**{}:** {}\n",
]
MESSAGES = [("Ann", "tea at 6: yes"), ("Bob", "his"), ("Ann", "good"), ("Bob", "more of his")]


def format_log(style, messages):
    return "".join(style.format(*message) + "\n" for message in messages)


@pytest.mark.parametrize("style", STYLES)
def test_chat_in_text_file_is_not_read_as_prose(corpus_files, style):
    assert corpus_files.read_authors_and_texts("a.txt", format_log(style, MESSAGES)) == MESSAGES
    with assert_raises_local_message(r"no owner is set.*Ann, Bob"):
        corpus_files.read_messages("a.txt", format_log(style, MESSAGES), everyone=False)


@quick_settings
@given(st.lists(lines, min_size=4), st.sampled_from(STYLES))
def test_messages_round_trip(module_corpus_files, texts, style):
    messages = [(("Ann", "Zoë")[index % 2], text) for index, text in enumerate(texts)]
    assert (
        module_corpus_files.read_authors_and_texts("a.txt", format_log(style, messages)) == messages
    )


def test_notices_are_skipped_and_unnamed_line_continues_message(corpus_files):
    content = (
        "Title\n"
        + format_log(STYLES[1], MESSAGES[:3])
        + "and so\n[21:06] * Bob waves\n=== Bob left\n"
    )
    assert corpus_files.read_texts("a.log", content, owner=("ann",)) == [
        "tea at 6: yes",
        "good",
        "and so",
    ]


@pytest.mark.parametrize(
    "notes",
    [
        "Flour: a cup\nMilk: some\nEggs: two\nSalt: a pinch\n",
        "09:00 Breakfast: eggs\n12:00 Lunch: soup\n18:00 Dinner: fish\n",
        "Mood: fine\nWeather: wet\nI stayed in.\nI read.\n" * 5,
        "Todo: tea\n" * 5,
    ],
)
def test_notes_with_labels_are_prose(corpus_files, notes):
    assert corpus_files.read_texts("a.txt", notes, everyone=False) == notes.splitlines()


EXPORTS = {
    "imessage": "Mar 04, 2024  5:1{i}:42 PM (Read by them after 2 minutes)\n{name}\n{text}\n"
    "Tapbacks:\nLoved by Cy\n\n",
    "discord": "[3/4/2024 5:1{i} PM] {name}\n{text}\n\n{{Embed}}\na stranger's headline\n\n\n",
    "sigtop": "From: {name}\nType: incoming\nSent: Mon, 4 Mar 2024 17:1{i}:00 +0100\n\n{text}\n\n",
    "signal-export": "[2024-03-04 17:1{i}:00] {name}: \n\n> quoted words\n\n{text}\n(- Cy: ❤ -)\n",
    "slack": "{name}\n  5:1{i} PM\n{text}\n2 replies\n\n",
    "kakaotalk": "[{name}] [오후 5:1{i}] {text}\n",
    "zoom": "17:1{i}:05 From {name} to Everyone:\n\t{text}\n",
    "line": "17:1{i}\t{name}\t{text}\n",
    "subtitles": "00:00:0{i}.000 --> 00:00:0{i}.900\n{name}: {text}\n\n",
    "attribution": "On 4 Mar 2024, at 17:1{i}, {name} wrote:\n{text}\n\n",
    "headings": "### {name}\n\n{text}\n\n",
    "assistant": "{name} said:\n{text}\n",
}
TURNS = [("Ann", "tea is ready"), ("Bo", "my knee hurts"), ("Ann", "come soon"), ("Bo", "a scan")]


def format_export(template, turns=TURNS):
    return "".join(
        template.format(i=index, name=name, text=text) for index, (name, text) in enumerate(turns)
    )


@pytest.mark.parametrize("program", EXPORTS)
def test_export_gives_only_typed_text_with_its_author(corpus_files, program):
    content = format_export(EXPORTS[program], [*TURNS, ("Cy", "speaking only once")])
    actual = corpus_files.read_authors_and_texts("a.txt", content)
    assert actual == [*TURNS, ("Cy", "speaking only once")]


@pytest.mark.parametrize("template", ["{text} — {name}\n", "17:1{i} {name} {text}\n"])
def test_conversation_with_inseparable_names_is_skipped_with_the_cause(corpus_files, template):
    content = format_export(template)
    with assert_raises_local_message("looks like a conversation.*--everyone"):
        corpus_files.read_texts("a.txt", content, owner=("Ann",))
    assert corpus_files.read_texts("a.txt", content) == content.splitlines()


@pytest.mark.parametrize("line_count", [30, 3000])
def test_conversation_pasted_into_notes_is_excluded(corpus_files, line_count):
    notes = [f"The beans grew well on plot {index}." for index in range(line_count)]
    content = "\n".join([*notes, format_export("{name}: {text}\nand more\n"), *notes])
    actual = corpus_files.read_texts("a.txt", content, everyone=False)
    assert actual == notes + notes[11:]  # The last message might be 12 lines long.


def test_recipes_with_recurring_labels_are_prose(corpus_files):
    recipe = (
        "Serves: four\nIngredients:\nLeeks: 3\nStock: 1 l\nFor the sauce: cream\nMethod:\nBoil.\n"
    )
    content = "".join(f"{title}\n{recipe}" for title in ("Leek Soup", "Leek Pie", "Green Stew"))
    assert corpus_files.read_texts("a.txt", content, everyone=False) == content.splitlines()
