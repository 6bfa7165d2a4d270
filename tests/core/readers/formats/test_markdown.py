import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.text_strategies import lines, quick_settings
from wordfleet import WordfleetError

NOTE = """---
title: Front matter
---
# A *heading*

One paragraph,
wrapped, with [a link](https://a.org "title") and `code`. ![alt](data:image/png;base64,AAAA)

> Someone else's words

```python
x = 1

y = 2
```
- [x] A task about [[Page|tea]]
<!-- a comment -->

| cell | <b>bold</b> |
|---|---|
"""


def test_only_authored_text_is_extracted(corpus_files):
    paragraph = "One paragraph, wrapped, with a link and code."
    assert corpus_files.read_texts("a.md", NOTE) == [
        "A heading",
        paragraph,
        "A task about tea",
        "cell",
        "bold",
    ]


def test_note_and_blog_markup_is_removed(corpus_files):
    front_matter = "\n---\n# a remark\ncreated at: noon\n---\n"
    content = (
        front_matter
        + "Tea{{< ref a >}}{% endraw %} for $2 or $3$$x^y$$\n\n$$\n\\frac{a}{b}\n\nc\n$$\nEnd"
    )
    assert corpus_files.read_texts("a.md", content) == ["Tea for $2 or $3", "End"]


@quick_settings
@given(st.lists(st.tuples(st.sampled_from(["{}", "## {}", "- {}", "**{}**", "[{}](a)"]), lines)))
def test_paragraphs_round_trip(module_corpus_files, blocks):
    content = "\n\n".join(template.format(line) for template, line in blocks)
    assert module_corpus_files.read_texts("a.md", content) == [line for _, line in blocks]


def test_long_file_is_split_only_between_paragraphs(corpus_files):
    content = "_One_\n" + "first line\nsecond line\n\n" * 4000
    assert corpus_files.read_texts("a.md", content)[1:] == ["first line second line"] * 3999


def build_nested_list(depth):
    return "".join(f"{'  ' * level}- item\n" for level in range(depth)) + "\nEnd"


def test_nested_list_is_complete_up_to_the_limit_and_rejected_beyond_it(corpus_files):
    assert corpus_files.read_texts("a.md", build_nested_list(100)) == ["item"] * 100 + ["End"]
    with pytest.raises(WordfleetError, match="nested over 100 deep"):
        corpus_files.read_messages("a.md", build_nested_list(101))


def test_nested_list_is_complete_across_sections(corpus_files):
    content = "- top\n\t- middle\n" + "\t\t- an item of the long list\n" * 5000
    assert (
        corpus_files.read_texts("a.md", content)
        == ["top", "middle"] + ["an item of the long list"] * 5000
    )


IDENTIFIER = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    "content",
    [
        "alias:: jobs\n\n- Oil the hinge\n  collapsed:: true\n\t- TODO Buy nails\n",
        "- Oil the hinge\n  :LOGBOOK:\n  CLOCK: [2024-05-01 Wed]\n  :END:\n- Buy nails",
        "- Oil the hinge ((65e5f1a2-0000-4000-8000-000000000000))\n- {{embed [[a]]}}\n- Buy nails",
        "- Oil the hinge\n- ```sh\n  ls\n  ```\n- Buy nails",
        f"Oil the hinge\n\nBuy nails\n\nid: {IDENTIFIER}\nauthor: \ntype_: 1",
        "Oil %%aside%% the hinge ^a1b2c3\n\n%%\nhidden\n\ntext\n%%\n\nBuy nails ![[shed.png]]",
        "Oil the hinge [due:: 2024-05-01]\n\nMood:: calm\n\nBuy nails",
        "# Oil the hinge\n\nCreated: May 1, 2024 9:00 AM\nTags: shed\n\nBuy nails",
    ],
)
def test_metadata_is_excluded_and_counted(corpus_files, content):
    assert corpus_files.read_texts("a.md", content) == ["Oil the hinge", "Buy nails"]
    assert corpus_files.inspect_file("a.md", content)["skipped"]


def test_joplin_notebook_is_not_a_note(corpus_files):
    result = corpus_files.inspect_file("a.md", f"Shed\n\nid: {IDENTIFIER}\ntype_: 2")
    assert (result["messages"], result["skipped"]) == (0, {"metadata of notes programs": 1})


def test_text_that_resembles_metadata_is_kept(corpus_files):
    content = "# Soup\n\nServes: four\nTime: an hour\n\nUse std::sort\n\nA lone %% sign\n\nEnd"
    expected = ["Soup", "Serves: four Time: an hour", "Use std::sort", "A lone %% sign", "End"]
    assert corpus_files.read_texts("a.md", content) == expected
