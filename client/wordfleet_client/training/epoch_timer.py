"""Measures the duration of epochs, which may span several rounds."""


class EpochTimer:
    """Sums the training seconds of each pass over `epoch_tokens` tokens.

    The time of a round that spans two epochs is divided in proportion to its tokens in each.
    """

    def __init__(self, epoch_tokens: int) -> None:
        self._epoch_tokens = epoch_tokens
        self._token_count, self._elapsed_seconds = 0, 0.0
        self._has_completed_epoch = False

    def record_training(self, token_count: int, elapsed_seconds: float) -> dict[str, float]:
        """Record training on `token_count` tokens, at most one epoch's.

        Return `epoch_seconds` if that completes an epoch or, until the first one is complete,
        `epoch_estimate_seconds`.
        """
        self._token_count, self._elapsed_seconds = (
            self._token_count + token_count,
            self._elapsed_seconds + elapsed_seconds,
        )
        if self._token_count >= self._epoch_tokens:
            self._token_count -= self._epoch_tokens
            next_epoch_seconds = elapsed_seconds * self._token_count / token_count
            epoch_seconds, self._elapsed_seconds = (
                self._elapsed_seconds - next_epoch_seconds,
                next_epoch_seconds,
            )
            self._has_completed_epoch = True
            return {"epoch_seconds": epoch_seconds}
        if self._has_completed_epoch or not self._token_count:
            return {}
        return {
            "epoch_estimate_seconds": self._elapsed_seconds * self._epoch_tokens / self._token_count
        }
