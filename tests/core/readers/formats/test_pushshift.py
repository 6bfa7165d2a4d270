import html
import json

import pytest
from hypothesis import given

from tests.support.text_strategies import chats, quick_settings


def build_dump(*records):
    defaults = {"author": "ann", "subreddit": "tea", "created_utc": "60", "name": "t1_x"}
    return "".join(json.dumps(defaults | record) + "\n" for record in records)


@quick_settings
@given(chats)
def test_messages_round_trip(module_corpus_files, messages):
    bodies = (html.escape(text, quote=False).replace("\n", "\n\n") for _, text in messages)
    content = build_dump(
        *(
            {"author": author, "body": body}
            for (author, _), body in zip(messages, bodies, strict=True)
        )
    )
    assert module_corpus_files.read_authors_and_texts("RC_2024-01", content) == messages


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"body": "&gt; his words\n\n**No**, see [this](https://a.org/b)"}, "No, see this"),
        ({"body": "&gt;!he dies!&lt; ^(maybe)\n\n&amp;#x200B;\n\n    code"}, "he dies (maybe)"),
        ({"body": "![gif](giphy|abc)"}, None),
        ({"body": "[removed]"}, None),
        ({"body": "[ Removed by Reddit ]"}, None),
        ({"body": "left behind", "author": "[deleted]"}, None),
        ({"body": "Read the rules", "author": "AutoModerator"}, None),
        ({"title": "Tea &amp; cake?", "selftext": "*Any* ideas"}, "Tea & cake?\nAny ideas"),
        ({"title": "A link", "selftext": "", "url": "https://a.org"}, "A link"),
        ({"title": "Still here", "selftext": "[deleted]"}, "Still here"),
    ],
)
def test_only_authored_text_is_extracted_from_comments_and_submissions(
    corpus_files, record, expected
):
    messages = corpus_files.read_messages("a.jsonl", build_dump(record))
    assert [message[:3] for message in messages] == ([("ann", expected, 60)] if expected else [])


def test_records_in_json_array_are_read(corpus_files):
    assert corpus_files.read_texts("a.json", f"[{build_dump({'body': '*tea* &amp; cake'})}]") == [
        "tea & cake"
    ]
