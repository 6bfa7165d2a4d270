"""The kinds of run, and the options that every training command takes."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wordfleet.cli.options import AuthorColumnOption, OwnerOption, TextColumnOption

FEDERATED_KINDS = ("simulate", "emulate")
BASELINE_KINDS = ("central", "local", "ngram")

CorpusArgument = Annotated[
    Path | None, Argument(help="A file or directory of text. Default: the built-in corpus.")
]
OutputOption = Annotated[Path, Option(metavar="RUN", help="The directory for the run.")]
RoundsOption = Annotated[int | None, Option(help="The most rounds to train.")]
InitOption = Annotated[
    str | None, Option(metavar="RUN", help="Start from this run's model, or from `built-in`.")
]


@dataclass(frozen=True)
class TrainingOptions:
    corpus: CorpusArgument = None
    recipe: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="A built-in recipe, or a TOML file.")
    ] = None
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None
    rounds: RoundsOption = None
    seed: Annotated[int | None, Option(help="The same seed gives the same run.")] = None
    init: InitOption = None
    resume: Annotated[
        bool, Option("--resume", help="Continue RUN from its last finished round.")
    ] = False
    owner: OwnerOption = None
    author_column: AuthorColumnOption = None
    text_column: TextColumnOption = None


def get_command_arguments(kind: str) -> list[str]:
    return ["baseline", kind] if kind in BASELINE_KINDS else [kind]


def add_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace `options` with the fields of `TrainingOptions` in the signature that Typer reads."""
    common_parameters = signature(TrainingOptions).parameters

    def invoke_command(**arguments: Any) -> None:
        options = TrainingOptions(**{name: arguments.pop(name) for name in common_parameters})
        command(options=options, **arguments)

    invoke_command.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for command_parameter in signature(command).parameters.values()
            for parameter in (
                common_parameters.values()
                if command_parameter.name == "options"
                else [command_parameter]
            )
        ]
    )
    return invoke_command
