import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.local_errors import assert_raises_local_message
from tests.support.text_strategies import chats, quick_settings
from wordfleet import WordfleetError

EXPECTED_MESSAGES = [("Ann", "Tea, or coffee?"), ("Bob", "message")]
VALID_CSV = 'id,author,text\n1,Ann,"Tea, or coffee?"\n2,Bob,message\n'
VALID_TSV = "id\tauthor\ttext\n1\tAnn\tTea, or coffee?\n2\tBob\tmessage\n"


@pytest.mark.parametrize(
    "content",
    [
        VALID_CSV,
        VALID_TSV,
        "\ufeffsep=;\r\n" + VALID_TSV.replace("\t", ";").replace("\n", "\r\n"),
        "Messages,,\nExported:,31/01/2024,\n,,\n" + VALID_CSV + ",,\n\n",
        "What we said, and when\n\n" + VALID_TSV.replace("\t", "|"),
        VALID_CSV.replace("author,text", " User Name , MESSAGE_TEXT"),
        VALID_CSV.replace("\n", ",,\n"),
        VALID_CSV.replace('"', ""),
        VALID_CSV
        + 'id,author,text\n3,Ann,NA\n4,Ann\n5,[stage direction],Exit\n6,Bob,"[deleted]"\n',
    ],
)
def test_table_variants_are_parsed(corpus_files, content):
    assert corpus_files.read_authors_and_texts("a.csv", content) == EXPECTED_MESSAGES


@quick_settings
@given(chats, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_messages_round_trip(module_corpus_files, chat, separator, quoting):
    writer = csv.writer(buffer := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("speaker", "text"), *chat])
    assert module_corpus_files.read_authors_and_texts("a.csv", buffer.getvalue()) == chat


def test_tsv_with_no_quoting_keeps_its_quotes(corpus_files):
    texts = ['"Hi" she said', '"Never closed', "plain", 'a "b" c', '"last']
    assert (
        corpus_files.read_texts("a.tsv", "user\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
        == texts
    )


def test_a_table_named_txt_is_a_table_but_prose_with_commas_is_not(corpus_files):
    assert corpus_files.read_authors_and_texts("a.txt", VALID_TSV) == EXPECTED_MESSAGES
    assert (
        len(
            corpus_files.read_messages("a.txt", "From, text, and all the other words.\nMore, of it")
        )
        == 2
    )


def test_columns_can_be_named_or_numbered(corpus_files):
    renamed = VALID_CSV.replace("author,text", "wer,was")
    assert (
        corpus_files.read_authors_and_texts(
            "a.csv", renamed, author_column="WER", text_column="was"
        )
        == EXPECTED_MESSAGES
    )
    headerless = VALID_CSV.partition("\n")[2].replace("message", "hello")
    assert (
        corpus_files.read_authors_and_texts(
            "a.csv", headerless, author_column="2", text_column="3"
        )[0]
        == EXPECTED_MESSAGES[0]
    )


def test_with_no_author_column_the_file_is_the_author(corpus_files):
    assert corpus_files.read_authors_and_texts("a.csv", "text\nTea, or coffee?\n") == [
        ("a.csv", "Tea, or coffee?")
    ]


def test_row_below_single_column_header_is_not_a_header(corpus_files):
    texts = ["Hello, world", "One; line", "No, message, at all", "Last", "of all"]
    assert corpus_files.read_texts("a.csv", "\n".join(["text", *texts])) == texts
    assert corpus_files.read_texts("a.csv", "Messages\nid,text\n1,hi\n") == ["hi"]


def test_html_and_placeholders_in_cells_are_not_words(corpus_files):
    cells = ["Good.<br /><br />Tea &amp; cake", "<b>Hi</b>", "<Media omitted>", "a &lt; b <br>"]
    cells.append("<p>Bye</p>")
    expected = ["Good.\nTea & cake", "Hi", "a < b <br>", "Bye"]
    assert corpus_files.read_texts("a.csv", "\n".join(["text", *cells])) == expected
    assert (
        corpus_files.read_texts("a.json", json.dumps([{"text": cell} for cell in cells]))
        == expected
    )


def test_a_table_of_senders_is_a_chat(corpus_files):
    with pytest.raises(WordfleetError, match="no owner is set"):
        corpus_files.read_messages("sms.csv", VALID_CSV.replace("author", "Sender"), everyone=False)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_CSV.replace("id", "body"), "more than one .* the text.* body, author, text"),
        (VALID_CSV.replace("author,text", "a,b"), "no column with a usual text name.* id, a, b"),
        (VALID_CSV.replace('?"', "?"), "Line 2 .* opens a quote"),
        ("Speaker,Line,Words\nAnn,1,hi\n", 'no words in its column "Line".* Line, Words'),
        ("text,author\nTea, or coffee?,Ann\n", "Line 2 .* more cells"),
    ],
)
def test_invalid_table_reports_cause(corpus_files, content, expected_message):
    with assert_raises_local_message(expected_message):
        corpus_files.read_messages("a.csv", content)
