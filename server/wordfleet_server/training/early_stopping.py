"""When to validate and when to stop. Both depend on words trained, so seeded runs repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from wordfleet.model.metrics import MetricSums

# Scoring a word costs about two trained words, so validation takes at most a seventh of the time.
_TRAINED_PER_SCORED = 12
# Later gains come slowly, so the interval is at least this fraction of the words trained.
_MIN_INTERVAL_FRACTION = 0.06
# In nats per word. Near convergence, honest devices deviate by a tenth of this.
_MAX_LOSS_DEVIATION = 1


@dataclass(frozen=True)
class EarlyStopping:
    """The fields are checkpoint keys. `trained` and `validated_at` count trained words.

    `best` has the best model's scored words and summed loss by device. `stale` counts the
    validations since it was found.
    """

    trained: int = 0
    validated_at: int = 0
    best: dict[str, tuple[int, float]] = field(default_factory=dict)
    stale: int = 0

    def record_training(self, word_count: int) -> Self:
        return replace(self, trained=self.trained + word_count)

    def is_validation_due(self, validation_words: int) -> bool:
        interval_words = max(
            _TRAINED_PER_SCORED * validation_words, _MIN_INTERVAL_FRACTION * self.trained
        )
        return self.trained - self.validated_at >= interval_words

    def record_validation(self, metrics_by_device: Mapping[str, MetricSums]) -> Self:
        """The validated model is the best so far if the result's `stale` is 0.

        Two models are compared on the text that both were scored on. Otherwise one round without
        the device with the hardest text would give a loss that no later model could reach.
        """
        if self._compute_loss_difference(metrics_by_device) < 0 or not self.best:
            return replace(
                self.with_best_metrics(metrics_by_device), validated_at=self.trained, stale=0
            )
        return replace(self, validated_at=self.trained, stale=self.stale + 1)

    def _compute_loss_difference(self, metrics_by_device: Mapping[str, MetricSums]) -> float:
        """Return the loss minus the best model's. With three or more devices, drop outliers."""
        names = self.get_comparable_devices(metrics_by_device)
        differences = np.array(
            [metrics_by_device[name].loss_sum - self.best[name][1] for name in names]
        )
        if len(names) > 2:
            word_counts = np.array([self.best[name][0] for name in names])
            per_word = differences / word_counts
            median = np.quantile(per_word, 0.5, weights=word_counts, method="inverted_cdf")
            differences = differences[abs(per_word - median) <= _MAX_LOSS_DEVIATION]
        return float(differences.sum())

    def get_comparable_devices(self, metrics_by_device: Mapping[str, MetricSums]) -> list[str]:
        """Return the devices that scored the best model on as many words, so on the same text."""
        return [
            name
            for name, (word_count, _) in self.best.items()
            if metrics_by_device.get(name, MetricSums()).in_vocabulary_count == word_count
        ]

    def with_best_metrics(self, metrics_by_device: Mapping[str, MetricSums]) -> Self:
        return replace(
            self,
            best={
                name: (metrics.in_vocabulary_count, metrics.loss_sum)
                for name, metrics in metrics_by_device.items()
                if metrics.in_vocabulary_count
            },
        )

    def has_plateaued(self, patience: int) -> bool:
        return 0 < patience <= self.stale
