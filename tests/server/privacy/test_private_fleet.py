"""One fleet over real sockets, trained with each privacy setting in turn."""

import json
import time

import numpy as np
import pytest

from tests.support import wait_until
from tests.support.canaries import assert_no_canary_leak, insert_canaries
from tests.support.fleet_project import generate_text
from tests.support.instrumented_fleet import start_instrumented_fleet
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol.messages import MetricsResponse, Packet, ReadinessResponse, TrainResponse
from wordfleet.protocol.model_lifecycle import DeviceStatusResponse, ModelOfferResponse
from wordfleet.protocol.secagg import SecAggResponse
from wordfleet.storage.tensors import read_tensors
from wordfleet_server.privacy import secagg


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with start_instrumented_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_device("a", insert_canaries(generate_text(1, 300)))
        fleet.start_device("b", generate_text(2, 100))
        fleet.start_device("c", generate_text(3, 40))
        yield fleet


@pytest.fixture(scope="module")
def short_run_settings(tmp_path_factory):
    """Settings for a quick run."""
    words = tmp_path_factory.mktemp("list") / "words.txt"
    words.write_text(generate_text(0))
    return {"rounds": 3, "word_list": str(words)}


@pytest.fixture
def lossless_settings(short_run_settings):
    disabled_settings = dict.fromkeys(("rounding_up", "update_clip", "weight_cap"), 0)
    return short_run_settings | disabled_settings | {"rounds": 1, "strategy": "fedavg"}


def read_weights(run):
    return read_tensors(run.checkpoint_file, 99)[0]["weights"]


def assert_no_device_statistics(responses):
    assert {type(packet) for packet in responses} <= {
        Packet,
        ReadinessResponse,
        TrainResponse,
        MetricsResponse,
        SecAggResponse,
        DeviceStatusResponse,
        ModelOfferResponse,
    }
    assert all(
        packet.metric_sums == MetricSums()
        for packet in responses
        if isinstance(packet, MetricsResponse)
    )
    for response in (packet for packet in responses if isinstance(packet, TrainResponse)):
        fields = response.model_dump(exclude={"encoded_delta", "telemetry"}, exclude_none=True)
        assert fields == {"word_count": 1, "loss_sum": 0, "train_seconds": 0}


def test_canaries_do_not_leak(fleet, caplog):
    assert_no_canary_leak("a", fleet, fleet.train_run("secrets", rounds=10), caplog.text)


def test_secure_aggregation_matches_unmasked_run_and_hides_single_updates(fleet, lossless_settings):
    plain = fleet.train_run("plain", **lossless_settings)
    secure = fleet.train_run("secure", **lossless_settings, secure_aggregation=True)
    assert_no_device_statistics(fleet.responses)
    assert not any(isinstance(packet, TrainResponse) for packet in fleet.responses)
    assert np.abs(read_weights(secure) - read_weights(plain)).max() < 2e-4
    assert secure.read_metadata()["words"] == plain.read_metadata()["words"]
    for key in ("loss", "trained_words", "devices", "perplexity"):
        assert secure.read_records()[0][key] == pytest.approx(
            plain.read_records()[0][key], rel=1e-3
        )
    for key in ("words", "perplexity", "devices_tested"):
        assert secure.read_metadata()["result"][key] == pytest.approx(
            plain.read_metadata()["result"][key], 1e-3
        )
    assert not secure.read_metadata()["words_by_device"]
    assert not any(
        "words" in device_record for device_record in secure.read_records()[0]["by_device"].values()
    )


def test_under_secure_aggregation_new_text_still_starts_a_run(fleet, lossless_settings):
    before = fleet.train_run(
        "growing", **lossless_settings, secure_aggregation=True
    ).read_metadata()["words"]
    (fleet.directory / "b/text.txt").write_text(generate_text(2, 300))
    wait_until(
        lambda: (
            fleet.wait_for_run("growing").read_metadata()["words"]["train"] > before["train"] + 1000
        )
    )
    assert_no_device_statistics(fleet.responses)


def test_pi_without_text_does_not_count_toward_secure_sum_minimum(fleet, lossless_settings):
    (file := fleet.directory / "c/text.txt").write_text("")
    fleet.submit_job("two with text", **lossless_settings, secure_aggregation=True)
    wait_until(
        lambda: any("needs 3 devices that have text" in line for line in fleet.status_messages)
    )
    file.write_text(generate_text(3, 40))
    assert fleet.wait_for_run("two with text").read_records()[0]["devices"] == 3


def test_secure_only_pi_joins_only_secure_runs_and_may_drop_out(
    fleet, short_run_settings, monkeypatch
):
    fleet.start_device("d", generate_text(4, 50), "--secure-only")
    plain = fleet.train_run("without d", **short_run_settings)
    assert plain.read_metadata()["words_by_device"].keys() == {"a", "b", "c"}
    assert (
        plain.read_records()[0]["devices"] == plain.read_metadata()["result"]["devices_tested"] == 3
    )
    assert "only in runs with secure aggregation" in (fleet.directory / "d/log").read_text()

    send_and_receive, message_counts = secagg._WorkflowAdapter.send_and_receive, []

    def kill_d_once_its_keys_are_shared(host, messages, timeout):
        message_counts.append(len(messages))
        if (
            len(message_counts) == 4 + 4 + 3
        ):  # Word counts, a round, and then the next one's vectors.
            fleet.remove_device("d")
        return send_and_receive(host, messages, timeout)

    monkeypatch.setattr(
        secagg._WorkflowAdapter, "send_and_receive", kill_d_once_its_keys_are_shared
    )
    secure = fleet.train_run(
        "with d", **short_run_settings, validate_every=3, secure_aggregation=True
    )
    assert [record["devices"] for record in secure.read_records()] == [4, 3, 3]
    assert message_counts[8:12] == [4, 4, 4, 3]
    assert secure.read_records()[2]["loss"] < secure.read_records()[0]["loss"]


def test_small_fleet_is_rejected_and_epsilon_composes_across_runs(fleet, short_run_settings):
    private_settings = short_run_settings | {"dp_anyway": True}
    fleet.submit_job("too few", **short_run_settings, dp_epsilon=4)
    wait_until(lambda: any("3 devices are too few" in line for line in fleet.status_messages))
    assert not (fleet.runs_directory / "privacy.json").exists()

    first = fleet.train_run("first", **private_settings, dp_epsilon=4)
    assert 3.95 < first.read_metadata()["result"]["epsilon"] <= 4
    assert first.read_metadata()["privacy"]["sampling"] == 1
    assert b"top1" not in fleet.render_metrics()

    (fleet.directory / "c/text.txt").write_text(generate_text(3, 900))
    time.sleep(2.5)
    assert (fleet.runs_directory / "latest").resolve() == first.path
    assert_no_device_statistics(fleet.responses)

    fleet.submit_job("again", **private_settings, dp_epsilon=4)
    wait_until(
        lambda: any("Earlier runs have spent ε = " in line for line in fleet.status_messages)
    )

    second = fleet.train_run("second", **private_settings, dp_epsilon=6, secure_aggregation=True)
    assert_no_device_statistics(fleet.responses)
    assert not any(isinstance(packet, TrainResponse) for packet in fleet.responses)
    assert 5.95 < second.read_metadata()["result"]["epsilon"] <= 6
    assert second.read_records()[0]["epsilon"] > 4
    ledger = json.loads((fleet.runs_directory / "privacy.json").read_text())["runs"]
    assert [run["releases"] for run in ledger.values()] == [3, 3]
    offers = [packet for packet in fleet.responses if isinstance(packet, ModelOfferResponse)]
    assert [(offer.decision, offer.model_name) for offer in offers] == [("withheld",) * 2] * 3
    assert {
        (packet.model_name, packet.deletion_counter)
        for packet in fleet.responses
        if isinstance(packet, DeviceStatusResponse)
    } == {("withheld", None)}
