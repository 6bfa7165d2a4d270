"""The `evaluate` and `suggest` commands. Heavy imports are lazy, so that `--help` is fast."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wordfleet.cli.options import (
    AuthorColumnOption,
    EveryoneOption,
    OwnerOption,
    TextColumnOption,
    build_corpus_selection,
    build_device_selection,
)
from wordfleet.cli.output import JsonOption, RunArgument, format_scores, print_result, print_status
from wordfleet.errors import WordfleetError, escape_control_characters
from wordfleet.storage.files import expand_user_path
from wordfleet.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from wordfleet.inference.predictor import Predictor
    from wordfleet.readers import Selection


def evaluate(
    run: RunArgument,
    corpus: Annotated[
        Path | None, Argument(help="Score all of this text. Default: the run's test text.")
    ] = None,
    personalise: Annotated[
        bool,
        Option("--personalise", help="Also score with each author's messages learned in turn."),
    ] = False,
    owner: OwnerOption = None,
    author_column: AuthorColumnOption = None,
    text_column: TextColumnOption = None,
    json: JsonOption = False,
) -> None:
    from wordfleet.evaluation import model_evaluation

    _validate_argument_order(run, corpus)
    if corpus:
        selection = build_corpus_selection(owner, author_column, text_column)
        scores = model_evaluation.evaluate_corpus(run, corpus, selection, personalise)
    elif owner or author_column or text_column:
        raise WordfleetError("--owner and the column options require a corpus. Name one.")
    else:
        scores = model_evaluation.evaluate_test_split(run, personalise)
    print_result(scores, format_scores(scores), json)


def suggest(
    run: RunArgument,
    text: Annotated[
        str | None,
        Argument(
            help="What is typed so far. End it with a space for the next word. "
            "Default: what is piped in, or else a live prompt."
        ),
    ] = None,
    count: Annotated[int, Option("-k", "--count", min=1, help="The number of suggestions.")] = 3,
    learn: Annotated[
        Path | None, Option(help="Personalize with this file or directory of your text.")
    ] = None,
    owner: OwnerOption = None,
    everyone: EveryoneOption = False,
    author_column: AuthorColumnOption = None,
    text_column: TextColumnOption = None,
    json: JsonOption = False,
) -> None:
    from wordfleet.inference.predictor import Predictor

    _validate_argument_order(run, text)
    predictor = Predictor.load(run)
    if learn:
        _learn_from_path(
            predictor, learn, build_device_selection(owner, everyone, author_column, text_column)
        )
    elif owner or everyone or author_column or text_column:
        raise WordfleetError(
            "--owner, --everyone and the column options require --learn. Add --learn PATH."
        )
    if text is None and not sys.stdin.isatty():
        piped_text = sys.stdin.buffer.read().decode(errors="replace")
        text = piped_text.removesuffix("\n").removesuffix("\r")
    if text is None and not json and sys.stdout.isatty():
        from wordfleet.cli.prompt import InteractivePrompt

        InteractivePrompt(predictor, count, learn_messages=bool(learn)).run_loop()
    else:
        suggestions = predictor.suggest(text or "", count)
        print_result({"text": text or "", "suggestions": suggestions}, "\n".join(suggestions), json)


def _validate_argument_order(run_directory: Path, second_argument: Path | str | None) -> None:
    if (
        second_argument
        and not _is_run_directory(run_directory)
        and _is_run_directory(expand_user_path(second_argument))
    ):
        raise WordfleetError(
            f"The run directory must precede the text. Put {second_argument} first."
        )


def _is_run_directory(path: Path) -> bool:
    # `Path.is_file` raises if `path` is a text that exceeds the maximum file name length.
    return os.path.isfile(RunDirectory(path).metadata_file)  # noqa: PTH113


def _learn_from_path(predictor: "Predictor", path: Path, selection: "Selection") -> None:
    """Raise if `path` is a file with no text. An empty directory is only reported."""
    from wordfleet import readers

    try:
        if not predictor.learn(message.text for message in readers.read_corpus(path, selection)):
            raise readers.create_empty_corpus_error(path)
    except WordfleetError as error:
        if not path.is_dir():
            raise
        print_status(f"Nothing was learned. {escape_control_characters(error.local_message)}")
