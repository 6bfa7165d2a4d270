"""The model card: what a model is, what it learned from, how well it does, and what it may hold."""

import re

from wordfleet import base_model
from wordfleet.cli.output import format_scores
from wordfleet.data.tokenizer import SPECIAL_TOKENS
from wordfleet.errors import escape_control_characters
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.models.spec import ModelSpec
from wordfleet_server.privacy import disclosure


def render_model_card(model: Model, spec: ModelSpec, metadata: RunMetadata, example: str) -> str:
    states = ", ".join(f"`{name}` [1, {width}]" for name, width in spec.state_sizes.items())
    language = _escape_markdown(metadata["recipe"]["language"])
    version = _escape_markdown(metadata["versions"]["wordfleet"])
    return f"""\
# Next-word model

A {spec.description} of {len(model.weights):,} \
parameters and {len(model.vocabulary.words):,} words (language: {language}), from round \
{model.round_number} of a run of wordfleet {version}. \
It is for keyboard suggestions.

## Data

{_describe_data(metadata)} It repeats the habits of that text, and no word is filtered out.

## Scores

{_describe_scores(model, metadata)}

## Privacy

{disclosure.format_privacy_notice(metadata)}

What a device learns of its owner for suggestions stays on the device, and is not in these files.

## Use

`model.tflite` (8-bit weights) and `model.keras` each read one token. They take `token` \
(int32 [1]) and {states}, all zeros when a message begins. They give `chances`, and each \
state's next value as `next_state_*`. `vocabulary.txt` has a token a line: \
{len(SPECIAL_TOKENS)} marks, which are context only, then words in their most frequent spelling. \
Look tokens up case-folded, and begin a message with `<start>`.

`python example.py "I would like to"` needs only `ai-edge-litert`:

```python
{example}```
{_describe_base_sources(metadata)}"""


def _describe_base_sources(metadata: RunMetadata) -> str:
    """The base model's licence and credits apply to every model that descends from it."""
    is_base = metadata.get("run_id") == RunDirectory(base_model.DIRECTORY).read_metadata()["run_id"]
    if not (is_base or metadata.get("started_from")):
        return ""
    condition = "" if is_base or "base_model" in metadata else ", if this model descends from it"
    sources = (base_model.DIRECTORY / "MODEL_CARD.md").read_text("utf-8").partition("## Licence")[2]
    return f"\n## Licence of wordfleet's base model{condition}{sources}"


def _escape_markdown(text: str) -> str:
    return re.sub(
        r"[][\\`*_{}<>()#!|~&$:@]|(?<=www)\.", r"\\\g<0>", escape_control_characters(text)
    )


def _describe_data(metadata: RunMetadata) -> str:
    """A card is distributed, so it omits the corpus's file name, which may name people."""
    source = "the text on a fleet's devices"
    if corpus := metadata.get("corpus"):
        built_in = "State of the Union addresses, from the American Presidency Project"
        source = "a corpus of the operator's own" if corpus["path"] else built_in
        source = f"{len(corpus['sources'])} sources" if "sources" in corpus else source
    word_count = (metadata.get("words") or {}).get("train")
    size = f" ({word_count:,} words)" if word_count else ""
    origin = " It began from an earlier model, and holds what that one learned too."
    return f"Trained on {source}{size}.{origin if metadata.get('started_from') else ''}"


def _describe_scores(model: Model, metadata: RunMetadata) -> str:
    for scores in (
        metadata.get("result") or {},
        {"split": "validation", **model.validation_scores},
    ):
        if scores.get("top1") is not None:
            return (
                f"{format_scores(scores)} These are from before the weights were rounded. "
                "Top-1 is the share of typed words that the first suggestion gets right."
            )
    return "The run took no scores. `wordfleet evaluate RUN CORPUS` scores it on text of your own."
