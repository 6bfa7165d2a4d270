"""The part of a recipe that a device uses. No other setting is sent to it."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from wordfleet.recipe import Recipe


class StrategyRequirements(BaseModel):
    """What a strategy needs from local training.

    `proximal_coefficient` scales a term that pulls the weights toward the round's global model.
    With `accepts_partial_work`, a simulated straggler sends a partial update instead of none.
    """

    model_config = ConfigDict(frozen=True)

    proximal_coefficient: float = 0
    accepts_partial_work: bool = False


class ClientConfig(BaseModel):
    """`from_recipe` gives each field's setting, and `recipes/default.toml` documents it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    seed: int
    batch_size: int
    sequence_length: int
    sequence_mode: Literal["packed", "padded", "last_word"]
    dropout: float
    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    momentum: float
    gradient_clip_norm: float
    local_epochs: int
    max_round_tokens: int
    max_training_tokens: int
    straggler_probability: float
    validation_words: int
    validates_epochs: bool
    uses_thermal_throttling: bool
    deduplicates_phrases: bool
    quantization_step: float
    uses_differential_privacy: bool
    uses_secure_aggregation: bool
    strategy: StrategyRequirements

    @classmethod
    def from_recipe(cls, recipe: Recipe, strategy: StrategyRequirements | None = None) -> Self:
        """The aggregator's `strategies.build_client_config` supplies `strategy`."""
        return cls(
            seed=recipe.seed,
            batch_size=recipe.batch_size,
            sequence_length=recipe.window,
            sequence_mode=recipe.sequences,
            dropout=recipe.dropout,
            optimizer=recipe.optimizer,
            learning_rate=recipe.device_rate,
            momentum=recipe.device_momentum,
            gradient_clip_norm=recipe.gradient_clip,
            local_epochs=recipe.local_epochs,
            max_round_tokens=recipe.max_round_tokens,
            max_training_tokens=recipe.author_tokens,
            straggler_probability=recipe.stragglers,
            validation_words=recipe.validation_words,
            validates_epochs=recipe.validate_epochs,
            uses_thermal_throttling=recipe.pacing,
            deduplicates_phrases=recipe.phrases_once,
            quantization_step=recipe.rounding_up,
            uses_differential_privacy=bool(recipe.dp_epsilon),
            uses_secure_aggregation=recipe.secure_aggregation,
            strategy=strategy or StrategyRequirements(),
        )
