"""The job and the recipe of a fleet's automatic runs."""

from contextlib import suppress
from pathlib import Path

from wordfleet.base_model import BUILT_IN
from wordfleet.errors import WordfleetError
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.service.lifecycle_state import LifecycleState

# The protections that an automatic run inherits from the latest experiment. After one with
# `dp_epsilon`, there is no automatic run.
_INHERITED_PROTECTIONS = ("secure_aggregation", "phrases_once")


def get_standing_job(job: TrainingJob, state: LifecycleState) -> TrainingJob:
    """Return the deployed job, or a later experiment that most devices accepted."""
    if not job.deployed_job:
        return job
    with suppress(WordfleetError, KeyError, TypeError):
        adopted_job = state.adopted_job and TrainingJob.from_dict(state.adopted_job)
        if adopted_job and adopted_job.deployed_job == job.deployed_job:
            return adopted_job
    return job.deployed_job


def should_adopt(job: TrainingJob, run: RunDirectory, state: LifecycleState) -> bool:
    """Return whether the experiment `job`, which trained `run`, becomes the standing job.

    It must have been accepted by most of the fleet, and must turn no protection off.
    """
    if not job.deployed_job or not (votes := state.votes.get(run.path.name)):
        return False
    metadata = run.read_metadata()
    if metadata["order"] != job.label or get_standing_job(job, state) == job:
        return False
    drops_protection = any(
        getattr(job.deployed_job.recipe, key) and not getattr(job.recipe, key)
        for key in ("dp_epsilon", *_INHERITED_PROTECTIONS)
    )
    return not drops_protection and 2 * sum(votes.values()) > metadata["devices"]


def build_automatic_recipe(
    standing_job: TrainingJob, latest_job: TrainingJob, is_first_run: bool
) -> Recipe:
    """After its first run, a job drops an `init` that may have learned the fleet's text."""
    recipe = standing_job.recipe.with_overrides(
        **{key: True for key in _INHERITED_PROTECTIONS if getattr(latest_job.recipe, key)}
    )
    deployed_recipe = (standing_job.deployed_job or standing_job).recipe
    if is_first_run or recipe.init in ("", BUILT_IN):
        return recipe
    if recipe.init == deployed_recipe.init and _is_corpus_run(Path(recipe.init)):
        return recipe
    return recipe.with_overrides(init="")


def _is_corpus_run(path: Path) -> bool:
    with suppress(WordfleetError):
        return "corpus" in RunDirectory(path).read_metadata()
    return False
