"""The training job of the aggregator daemon, which polls the job's file for changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wordfleet.recipe import Recipe
from wordfleet.storage.files import create_corrupt_file_error, read_json, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainingJob:
    """A new `label` or a new recipe starts a new run; otherwise the latest run is resumed.

    An experiment, from `fleet train`, has the `deployed_job` that automatic runs return to.
    """

    label: str
    recipe: Recipe
    deployed_job: "TrainingJob | None" = None

    def to_dict(self) -> dict[str, Any]:
        fields = {"label": self.label, "recipe": self.recipe.model_dump()}
        return fields | ({"deployed": self.deployed_job.to_dict()} if self.deployed_job else {})

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        deployed_job = cls.from_dict(fields["deployed"]) if "deployed" in fields else None
        recipe = Recipe.load("fleet").with_overrides(**fields["recipe"])
        return cls(fields["label"], recipe, deployed_job)

    def save(self, path: Path) -> None:
        write_json(path, FORMAT_VERSION, self.to_dict())

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = read_json(path, FORMAT_VERSION)
        try:
            return cls.from_dict(fields)
        except (KeyError, TypeError) as error:
            raise create_corrupt_file_error(path) from error
