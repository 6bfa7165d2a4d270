"""The record of every noisy release of one body of text. It outlives the runs that it lists."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import create_corrupt_file_error, read_json, write_json
from wordfleet.storage.run_schema import CorpusInfo
from wordfleet_server.privacy.accountant import PrivacyCost

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class PrivacyLedger:
    """If `is_enforced`, dp_epsilon caps all runs together; otherwise each run's lineage."""

    path: Path
    is_enforced: bool

    @classmethod
    def from_fleet(cls, runs_directory: Path) -> Self:
        return cls(runs_directory / "privacy.json", is_enforced=True)

    @classmethod
    def from_corpus(cls, corpus_info: CorpusInfo) -> Self:
        """Not enforced: its holder may try several budgets, and the total is reported."""
        directory = platformdirs.user_state_path("wordfleet") / "ledgers"
        return cls(directory / f"{corpus_info['fingerprint']}.json", is_enforced=False)

    def read_costs(self) -> dict[str, PrivacyCost]:
        """Return each run's cost by its `PrivacyPlan.name`."""
        if not self.path.exists():
            return {}
        try:
            runs = read_json(self.path, _FORMAT_VERSION)["runs"]
            return {name: PrivacyCost(**cost) for name, cost in runs.items()}
        except (AttributeError, KeyError, TypeError) as error:
            raise create_corrupt_file_error(self.path) from error

    def get_cost(self, name: str) -> PrivacyCost:
        if cost := self.read_costs().get(name):
            return cost
        raise WordfleetError(
            f"{self.path} has no record of what this run has spent, so it cannot resume. "
            "Restore that file, and give the same text."
        )

    def register_run(self, name: str, noise_multiplier: float, sampling_rate: float) -> None:
        with self._edit_costs() as costs:
            costs[name] = PrivacyCost(noise_multiplier, sampling_rate, 0)

    def record_release(self, name: str) -> PrivacyCost:
        """Add one release to the cost of `name`. It is on disk when this returns."""
        with self._edit_costs() as costs:
            costs[name] = replace(
                previous_cost := self.get_cost(name), releases=previous_cost.releases + 1
            )
        return costs[name]

    @contextmanager
    def _edit_costs(self) -> Iterator[dict[str, PrivacyCost]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.stem}.lock")):
            costs = self.read_costs()
            yield costs
            runs = {name: asdict(cost) for name, cost in costs.items()}
            write_json(self.path, _FORMAT_VERSION, {"runs": runs})
