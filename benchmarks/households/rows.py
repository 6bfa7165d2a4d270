"""Measures the rows of the table for one corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.households import onboard
from benchmarks.households.authors import (
    HISTORY_WORDS,
    HOUSEHOLD_SIZE,
    Author,
    AuthorGroups,
    Split,
    take_words,
)
from benchmarks.households.fine_tuning import fine_tune_model
from benchmarks.households.fleets import train_fleet
from benchmarks.households.typing_simulation import (
    PredictorKeyboard,
    TypingTotals,
    type_test_messages,
)
from wordfleet import Predictor
from wordfleet.model.artifact import Model

ONBOARD, BASE = "onboard", "base"
CONDITIONS = {
    "alone": "the model alone",
    "history": "with the history",
    "new": "a new Pi with no text",
    "tuned": "with the history and fine-tuning",
    "repeat": "with the history, repeating skipped words",
}


class UnavailableError(Exception):
    """A result can't be measured on this corpus or machine. The message is the reason."""


@dataclass
class CorpusBenchmark:
    """A row is `ONBOARD`, `BASE` or a fleet's size, and a column is one of `CONDITIONS`."""

    groups: AuthorGroups
    split: Split
    household_count: int
    base_model: Model
    run_options: Sequence[str]
    output_directory: Path
    on_progress: Callable[[str], None]
    _fleet_models: dict[tuple[int, int], Model] = field(default_factory=dict)

    def measure_cell(self, row: str, condition: str) -> TypingTotals:
        households = self.groups.households[self.split][: self.household_count]
        if not households:
            raise UnavailableError(f"too few authors have the words for a {self.split} household")
        if condition == "new":
            if not self.groups.new_authors[self.split]:
                raise UnavailableError("no author is left to be a new Pi")
            households = [self.groups.new_authors[self.split]]
        totals = TypingTotals()
        for household_index, household in enumerate(households):
            for author in household:
                totals += (
                    _type_with_onboard(author)
                    if row == ONBOARD
                    else _type_with_model(self._get_model(row, household_index), author, condition)
                )
        return totals

    def _get_model(self, row: str, household_index: int) -> Model:
        """A fleet has as many of the households as fit in it, and then other authors."""
        if row == BASE:
            return self.base_model
        size, households_per_fleet = int(row), int(row) // HOUSEHOLD_SIZE
        fleet_index = household_index // households_per_fleet
        if (size, fleet_index) not in self._fleet_models:
            households = self.groups.households[self.split][fleet_index * households_per_fleet :]
            histories = [
                author.history
                for household in households[:households_per_fleet]
                for author in household
            ]
            histories += [
                take_words(messages, HISTORY_WORDS)
                for messages in self.groups.other_messages[: size - len(histories)]
            ]
            if len(histories) < size:
                raise UnavailableError(f"only {len(histories)} authors are available")
            self.on_progress(f"training fleet {fleet_index + 1} of {size} Pis")
            self._fleet_models[size, fleet_index] = train_fleet(
                histories, self.output_directory / f"{size}-{fleet_index + 1}", self.run_options
            )
        return self._fleet_models[size, fleet_index]


def _type_with_model(model: Model, author: Author, condition: str) -> TypingTotals:
    if condition == "tuned":
        model = fine_tune_model(model, author.history)
    predictor = Predictor(model, demotes_skipped_words=condition != "repeat")
    return type_test_messages(PredictorKeyboard(predictor, condition != "alone"), author)


def _type_with_onboard(author: Author) -> TypingTotals:
    if reason := onboard.get_unavailable_reason():
        raise UnavailableError(reason)
    with onboard.start_onboard() as keyboard:
        return type_test_messages(keyboard, author)
