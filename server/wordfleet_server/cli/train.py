"""The training commands. Imports are deferred to keep `--help` fast."""

from typing import Annotated

from click import Choice
from typer import Argument, Option

from wordfleet.cli.output import JsonOption
from wordfleet.errors import WordfleetError
from wordfleet_server.run_options import (
    BASELINE_KINDS,
    OutputOption,
    TrainingOptions,
    add_training_options,
)


@add_training_options
def emulate(
    *,
    out: OutputOption,
    devices: Annotated[
        int | None, Option(min=1, max=128, help="Device processes. Default: 4.")
    ] = None,
    prolific: Annotated[
        bool, Option("--prolific", help="Give each device one of the authors who wrote most.")
    ] = False,
    options: TrainingOptions,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.cli.runner import TrainingCommand
    from wordfleet_server.simulation.emulate import run_emulation

    command = TrainingCommand("emulate", out, options)
    command.run_command(lambda experiment: run_emulation(experiment, devices, prolific, port), json)


@add_training_options
def simulate(
    out: OutputOption,
    options: TrainingOptions,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Ray cluster, not this machine.")
    ] = None,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.cli.runner import TrainingCommand
    from wordfleet_server.simulation.simulate import run_simulation

    TrainingCommand("simulate", out, options).run_command(
        lambda experiment: run_simulation(experiment, ray), json
    )


@add_training_options
def baseline(
    kind: Annotated[
        str,
        Argument(
            click_type=Choice(BASELINE_KINDS, case_sensitive=False),
            help="central: all the text in one place. local: each author alone. ngram: a 5-gram.",
        ),
    ],
    out: OutputOption,
    options: TrainingOptions,
    authors: Annotated[
        int | None, Option(min=1, help="For local: how many authors to train. Default: 10.")
    ] = None,
    json: JsonOption = False,
) -> None:
    if authors and kind != "local":
        raise WordfleetError("--authors is only for `baseline local`. Omit it.")

    from wordfleet_server.cli.runner import TrainingCommand
    from wordfleet_server.simulation import baselines

    command = TrainingCommand(kind, out, options)
    if kind == "local":
        command.run_command(
            lambda experiment: baselines.train_local_baseline(experiment, authors), json
        )
    else:
        command.run_command(
            baselines.train_central_baseline
            if kind == "central"
            else baselines.train_ngram_baseline,
            json,
        )


@add_training_options
def pretrain(
    out: OutputOption,
    options: TrainingOptions,
    weight: Annotated[
        list[str] | None,
        Option(metavar="PATTERN=FACTOR", help="Multiply matching sources' shares; repeatable."),
    ] = None,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.cli.runner import TrainingCommand
    from wordfleet_server.pretraining.pretrain import run_pretraining
    from wordfleet_server.pretraining.sources import parse_weight_factors

    factors_by_pattern = parse_weight_factors(weight or ())
    TrainingCommand("pretrain", out, options).run_command(
        lambda experiment: run_pretraining(experiment, factors_by_pattern), json
    )
