"""A token stream that interleaves sources in fixed proportions."""

from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import TokenIds
from wordfleet.data.vocabulary import START_ID, UNKNOWN_ID, Vocabulary
from wordfleet_client.training.batches import TokenStream

# Public text is edited, but people type many messages with no commas and periods, and half of
# those with no apostrophes either. This fraction of the messages is rewritten that way.
_INFORMAL_FRACTION = 0.2


class MixtureStream:
    """A `TokenSource`. Each of `sources` is shuffled, and repeats, independently."""

    def __init__(
        self,
        sources: Sequence[TokenIds],
        weights: Sequence[float],
        vocabulary: Vocabulary,
        seed: int,
    ) -> None:
        self._streams = [TokenStream(tokens, [seed, i]) for i, tokens in enumerate(sources)]
        self._fractions, self._seed = np.array(weights) / sum(weights), seed
        self._punctuation_ids = vocabulary.encode_tokens([",", "."])
        self._informal_ids = np.arange(len(vocabulary), dtype=np.uint16)
        for word in vocabulary.words:
            if (token_id := vocabulary.get_token_id(word.replace("'", ""))) != UNKNOWN_ID:
                self._informal_ids[vocabulary.get_token_id(word)] = token_id

    def __len__(self) -> int:
        return sum(map(len, self._streams))

    def read_tokens(self, position: int, token_count: int) -> TokenIds:
        # Twice the surplus that the removed punctuation needs on average, and one token a source.
        surplus = token_count // 20 + len(self._streams)
        chunks = [
            stream.read_tokens(
                int(position * 1.05 * fraction), int((token_count + surplus) * fraction) + 1
            )
            for stream, fraction in zip(self._streams, self._fractions, strict=True)
        ]
        rng = np.random.default_rng([self._seed, position])
        tokens = np.concatenate([chunks[index] for index in rng.permutation(len(chunks))])
        message_indices = np.cumsum(tokens == START_ID)
        draws = rng.random(message_indices[-1] + 1)[message_indices]
        tokens = np.where(draws < _INFORMAL_FRACTION / 2, self._informal_ids[tokens], tokens)
        is_removed = (draws < _INFORMAL_FRACTION) & np.isin(tokens, self._punctuation_ids)
        return np.resize(tokens[~is_removed], token_count)
