"""Collects several models' suggestions for the same prompts."""

from collections.abc import Sequence

from wordfleet.errors import WordfleetError
from wordfleet.inference.predictor import Predictor
from wordfleet_server.report.groups import TrialGroup

SampleSuggestions = dict[str, list[str]]


def collect_sample_suggestions(groups: Sequence[TrialGroup]) -> list[tuple[str, SampleSuggestions]]:
    """Return (label, suggestions) pairs, skipping groups whose model can't be loaded."""
    samples = []
    prompts: list[str] = []
    for group in groups:
        try:
            predictor = Predictor.load(group.trials[0].path)
        except WordfleetError:
            continue
        prompts = prompts or generate_sample_prompts(predictor)
        samples.append((group.label, {prompt: predictor.suggest(prompt) for prompt in prompts}))
    return samples


def generate_sample_prompts(predictor: Predictor) -> list[str]:
    """Build two-word prompts from the model's top three first words, to suit any language."""
    prompts = [f"{word} " for word in predictor.suggest("")]
    return [f"{prompt}{predictor.suggest(prompt, 1)[0]} " for prompt in prompts]
