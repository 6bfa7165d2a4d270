import html
from xml.sax.saxutils import quoteattr

from hypothesis import given

from tests.support.text_strategies import chats, quick_settings
from wordfleet import readers


def build_table_xml(root, *rows):
    cells = (" ".join(f"{key}={quoteattr(value)}" for key, value in row.items()) for row in rows)
    body = "".join(f"  <row {row} />\n" for row in cells)
    return f'\ufeff<?xml version="1.0" encoding="utf-8"?>\n<{root}>\n{body}</{root}>'


@quick_settings
@given(chats)
def test_messages_round_trip(module_corpus_files, messages):
    rows = (
        {"OwnerDisplayName": name, "Body": html.escape(text).replace("\n", "</p>\n\n<p>")}
        for name, text in messages
    )
    assert (
        module_corpus_files.read_authors_and_texts("Posts.xml", build_table_xml("posts", *rows))
        == messages
    )


def test_only_authored_text_is_extracted(corpus_files):
    body = (
        "<blockquote><p>His <blockquote>old</blockquote> words</p></blockquote><p>Use <code>ls"
        '</code> <a href="x">here</a><img alt="a shot"></p><pre><code>x = 1</code></pre><li>Done'
    )
    posts = build_table_xml(
        "posts",
        {"PostTypeId": "1", "OwnerUserId": "7", "Title": "How?", "Body": body, "Tags": "<sh>"},
        {"PostTypeId": "5", "OwnerUserId": "7", "Body": "A tag's description"},
        {"PostTypeId": "2", "OwnerUserId": "-1", "Body": "From the site"},
        {"PostTypeId": "2", "Body": "By a closed account"},
    )
    expected = [("7", "How?\nUse ls here\nDone"), ("(unnamed)", "By a closed account")]
    assert corpus_files.read_authors_and_texts("Posts.xml", posts) == expected


def test_user_ids_are_scoped_by_site_and_other_tables_are_skipped(corpus_files, caplog):
    for site in ("tea", "cake"):
        rows = {"UserId": "7", "Text": "*Yes*, [see](http://a.org)"}
        corpus_files.write_file(f"{site}/Comments.xml", build_table_xml("comments", rows))
        corpus_files.write_file(f"{site}/PostHistory.xml", build_table_xml("posthistory", rows))
        corpus_files.write_file(f"{site}/license.txt", "Share alike")
    messages = [message[:2] for message in readers.read_corpus(corpus_files.directory)]
    assert (messages, caplog.messages) == ([("cake/7", "Yes, see"), ("tea/7", "Yes, see")], [])
