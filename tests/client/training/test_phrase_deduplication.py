"""Tests of the masking of repeated phrases."""

import numpy as np

from wordfleet.data.vocabulary import START_ID, UNKNOWN_ID
from wordfleet_client.training.phrase_deduplication import mask_repeated_phrases
from wordfleet_server.vocabulary.counting import estimate_frequencies

RARE_PHRASE, COMMON_PHRASE = [900, 2000, 1500, 700, 3000], [24, 25, 26, 27, 28]


def mask_tokens(*tokens):
    return mask_repeated_phrases(np.array(tokens, np.uint16), estimate_frequencies(9976)).tolist()


def test_repeats_of_a_rare_phrase_are_masked_in_any_context():
    masked_phrase = [UNKNOWN_ID] * 5
    assert mask_tokens(
        START_ID, *RARE_PHRASE, 30, 31, *RARE_PHRASE, 32, START_ID, *RARE_PHRASE
    ) == ([START_ID, *RARE_PHRASE, 30, 31, *masked_phrase, 32, START_ID, *masked_phrase])


def test_start_tokens_are_never_masked():
    assert mask_tokens(*[START_ID, *RARE_PHRASE] * 2)[6:] == [START_ID, *[UNKNOWN_ID] * 5]


def test_common_phrases_rare_words_and_short_texts_are_unchanged():
    for tokens in (COMMON_PHRASE * 3, [*RARE_PHRASE, *reversed(RARE_PHRASE)], RARE_PHRASE[:3], []):
        assert mask_tokens(*tokens) == tokens
