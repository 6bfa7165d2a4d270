"""Which offered model a device uses, what it discloses, and what it keeps across restarts."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.support import ROOT
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.protocol.model_lifecycle import DeviceStatusRequest, ModelOfferRequest
from wordfleet_client.models.held_out_score import compute_score, compute_word_probabilities

OLD_MODEL_PATH = ROOT / "tests/stored/0.1/device/model.safetensors"


@pytest.fixture(scope="module")
def good_model(trained_run):
    return Model.load(trained_run[0])


@pytest.fixture
def offer_model(tmp_path):
    def send_offer(device, model, run_name="001", **fields):
        model.save(tmp_path)
        request = ModelOfferRequest(
            run_name=run_name,
            run_key=run_name,
            model_file=(tmp_path / "model.safetensors").read_bytes(),
            **{"generation": 0, "deletion_counter": None, "is_endorsed": False, "is_private": False}
            | fields,
        )
        response = device.model_selector.evaluate_offer(request)
        return response.decision, response.model_name

    return send_offer


def get_status(device, generation=0, is_private=False):
    request = DeviceStatusRequest(generation=generation, is_training=False, is_private=is_private)
    return device.model_selector.report_status(request)


def translate_model(model):
    spellings = [f"{word}ß" for word in model.vocabulary.spellings]
    return replace(model, vocabulary=Vocabulary(spellings))


@pytest.mark.parametrize("factor", [0, 0.5, np.nan])
def test_worse_model_is_rejected_even_if_endorsed(start_device, offer_model, good_model, factor):
    assert offer_model(device := start_device(), good_model) == ("accepted", "001")
    worse_model = replace(good_model, weights=good_model.weights * np.float32(factor))
    assert offer_model(device, worse_model, "002", is_endorsed=True) == ("rejected", "001")
    status = get_status(device := start_device())
    assert (status.model_name, status.evaluated_run_keys) == ("001", ["001", "002"])
    assert np.array_equal(device.model_selector.get_model().weights, good_model.weights)


def test_dropping_a_hard_word_from_the_vocabulary_does_not_raise_the_score(good_model):
    def score_model(model):
        tokens = [START, *tokenize("The farmer walked to the salt")]
        return compute_score(
            compute_word_probabilities(model, model.vocabulary.encode_tokens(tokens))
        )

    spellings = [word.replace("salt", "pepper") for word in good_model.vocabulary.spellings]
    reduced_score = score_model(replace(good_model, vocabulary=Vocabulary(spellings)))
    assert reduced_score < score_model(good_model) < reduced_score + 0.3


def test_device_without_text_follows_the_fleet(start_device, text_path, offer_model, good_model):
    text_path.unlink()
    assert offer_model(device := start_device(), good_model) == ("unscored", "built-in")
    assert offer_model(device, good_model, is_endorsed=True) == ("unscored", "001")


def test_device_without_text_takes_a_first_model_of_another_language(
    start_device, text_path, offer_model, good_model
):
    text_path.unlink()
    assert offer_model(device := start_device(), translate_model(good_model))[1] == "001"
    assert offer_model(device, translate_model(good_model), "002")[1] == "001"


def test_model_of_another_language_is_accepted_only_for_its_text(
    start_device, text_path, offer_model, good_model
):
    assert offer_model(start_device(), translate_model(good_model))[0] == "rejected"
    words = tokenize(text_path.read_text().replace("\n", " | "))
    translated = " ".join(f"{word}ß" if word.isalpha() else word for word in words)
    text_path.write_text(translated.replace("<symbol>", "\n").replace("<number>", "7"))
    assert offer_model(start_device(), translate_model(good_model), "002")[0] == "accepted"


@pytest.mark.parametrize("factor", [0, 1])
def test_decision_on_a_private_run_is_withheld(start_device, offer_model, good_model, factor):
    model = replace(good_model, weights=good_model.weights * factor)
    model = model if factor else translate_model(model)
    assert offer_model(start_device(), model, is_private=True) == ("withheld", "withheld")
    status = get_status(device := start_device())
    assert (status.model_name, status.evaluated_run_keys) == ("withheld", ["001"])
    is_used = np.array_equal(device.model_selector.get_model().weights, model.weights)
    assert is_used == bool(factor)


def test_model_is_not_taken_until_the_aggregator_has_seen_a_deletion(
    start_device, text_path, offer_model, good_model
):
    (device := start_device()).dataset_loader.record_training_read()
    old_counter = get_status(device).deletion_counter
    assert offer_model(device, good_model, deletion_counter=old_counter)[1] == "001"
    text_path.write_text(text_path.read_text().partition("\n")[2])
    device.dataset_loader.refresh_dataset()
    assert get_status(device, is_private=True).deletion_counter is None
    assert offer_model(device, good_model, "002", deletion_counter=old_counter)[1] == "built-in"
    new_counter = get_status(device).deletion_counter
    assert offer_model(device, good_model, "003", deletion_counter=new_counter)[1] == "003"
    assert get_status(device, generation=1).model_name == "built-in"


@pytest.mark.parametrize("is_old_model_better", [False, True])
def test_upgraded_device_uses_the_better_of_its_model_and_the_base(
    start_device, text_path, tmp_path, is_old_model_better
):
    (tmp_path / "state").mkdir()
    shutil.copy(OLD_MODEL_PATH, tmp_path / "state")
    if not is_old_model_better:
        text_path.write_text("".join(f"I think we should meet at {n} then\n" for n in range(90)))
    start_device().model_selector.compare_with_base()
    expected = "earlier-run" if is_old_model_better else "built-in"
    assert get_status(start_device()).model_name == expected
    assert (tmp_path / "state/model.safetensors").is_symlink() != is_old_model_better


@pytest.mark.parametrize("file_name", ["model.safetensors", "model.json"])
def test_damaged_state_falls_back_to_the_base_and_is_offered_again(
    start_device, offer_model, good_model, tmp_path, file_name
):
    offer_model(start_device(), good_model)
    (tmp_path / "state" / file_name).write_text("{damaged")
    device = start_device()
    assert len(device.model_selector.get_model().vocabulary) > 10_000
    status = get_status(device)
    assert (status.model_name, status.evaluated_run_keys) == ("built-in", [])


def test_damaged_offer_changes_nothing(start_device, tmp_path):
    request = ModelOfferRequest.model_construct(generation=0, model_file=b"truncated")
    with pytest.raises(WordfleetError, match=r"candidate\.safetensors"):
        (device := start_device()).model_selector.evaluate_offer(request)
    assert get_status(device).model_name == "built-in"
    assert not list((tmp_path / "state").glob("*candidate*"))
