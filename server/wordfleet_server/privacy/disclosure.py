"""Statements of what a run's model may disclose, for its summary and its model card."""

import math

from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.privacy.policy import PrivacyPolicy

# From `python -m benchmarks.privacy.planted`; docs/privacy.md has the whole table.
_NON_PRIVATE_NOTICE = (
    "It was trained without differential privacy, so its vocabulary shows which listed words were "
    "typed, and someone who can guess a sentence can tell that it was typed. Of sentences planted "
    "in one device's text, and given their first two words, a model in our test {result}."
)
_EXTRACTION_RESULTS = {
    True: "finished up to 10% with 2 devices, and none with 6 or 100",
    False: "finished up to 100% with 2 devices, 70% with 6, and none with 100",
}


def format_privacy_guarantee(metadata: RunMetadata) -> str:
    """Return one line, or an empty string if the run had no differential privacy."""
    if not (privacy := metadata.get("privacy")):
        return ""
    epsilon = math.ceil(100 * (metadata.get("result") or privacy)["epsilon"]) / 100
    line = (
        f"Differentially private for each device's text: ε = {epsilon:g}, δ = {privacy['delta']:g}"
    )
    if earlier_count := len(privacy["earlier"]):
        line += f", counting {earlier_count} earlier run{'s' * (earlier_count > 1)}"
    if privacy["taken_as_public"]:  # Its file names may name people, so they are not shown.
        line += ". The text that its initial model learned without privacy is taken to be public"
    return line + "."


def format_privacy_notice(metadata: RunMetadata) -> str:
    """Return a paragraph for a recipient of the model."""
    recipe = metadata["recipe"]
    if recipe.get("word_list") == "corpus":
        parts = ["The vocabulary was taken from the text, so it may hold names and secrets."]
    elif recipe.get("word_list"):
        parts = ["The vocabulary holds only words from the operator's list, taken to be public."]
    else:
        parts = [
            "The vocabulary holds only words from a public list, so the model can't suggest a "
            "password, a number or an unlisted name."
        ]
    parts.append(
        format_privacy_guarantee(metadata)
        or _NON_PRIVATE_NOTICE.format(result=_EXTRACTION_RESULTS[bool(recipe.get("phrases_once"))])
    )
    if PrivacyPolicy.from_stored_recipe(recipe).uses_secure_aggregation:
        parts.append(
            "Secure aggregation hid single updates from the aggregator; "
            "it hides nothing from a holder of the model."
        )
    return " ".join(parts)
