"""Rounds over real sockets, with fake devices that synchronize the model but do not train."""

import json
import math
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks.faults.device_threads import build_reply, extract_record, start_device_thread
from tests.support import wait_until
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import count_parameters
from wordfleet.protocol import compression
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.protocol.messages import (
    FinishRequest,
    MetricsResponse,
    Packet,
    SetupRequest,
    TextSizeRequest,
    TextSizeResponse,
    TrainRequest,
    TrainResponse,
    ValidateRequest,
)
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.model_replica import ModelReplica
from wordfleet_server.callbacks import Callback
from wordfleet_server.fleet.clients import FleetClients
from wordfleet_server.fleet.collector import UnmaskedCollector
from wordfleet_server.fleet.dispatcher import Dispatcher, Quorum
from wordfleet_server.training import server_step
from wordfleet_server.transport.grid import FleetGrid

LAYOUT = {"word_vectors": (64, 64)}
WORD_COUNT = 1000


class FakeClock:
    """Advances only while the aggregator waits and no device is processing a request."""

    def __init__(self, grid):
        self.now, self.devices, self._grid = 0.0, {}, grid

    def monotonic(self):
        return self.now

    def wait_for_replies(self, message_ids, timeout_seconds):
        deadline, store = self.now + timeout_seconds, self._grid.message_store
        while True:
            while any(map(self._is_being_processed, list(store.pending_requests.values()))):
                time.sleep(0.001)
            if (replies := self._grid.pull_messages(message_ids)) or self.now >= deadline:
                return replies
            wake_times = [device.wake_time for device in self.devices.values()]
            self.now = min([deadline, *(instant for instant in wake_times if instant > self.now)])

    def _is_being_processed(self, message):
        device = self.devices[message.metadata.dst_node_id]
        return device.responsive.is_set() and device.wake_time <= self.now


class FakeDevice:
    """Trains for `train_seconds`, or the request's limit. It blocks unless `responsive` is set."""

    def __init__(self, clock):
        self.clock, self.wake_time = clock, -math.inf
        self.train_seconds, self.metric_sums = 0, MetricSums(9, 8, 1, 2, 30)
        self.transform_record = lambda record: record
        self.responsive, self.requests = threading.Event(), []
        self.responsive.set()

    def sleep(self, seconds):
        self.wake_time = self.clock.now + seconds
        while self.clock.now < self.wake_time:
            time.sleep(0.001)

    def __call__(self, message, _):
        self.responsive.wait()
        record = self._handle_request(message.metadata.message_type, extract_record(message))
        return build_reply(message, record)

    def _handle_request(self, message_type, record):
        if message_type == SetupRequest.message_type:
            self.replica = ModelReplica(SetupRequest.from_record(record))
            return Packet().to_record()
        if message_type == TextSizeRequest.message_type:
            return TextSizeResponse(words_by_split={"test": 9}).to_record()
        if message_type != FinishRequest.message_type:
            request_type = TrainRequest if message_type == "train" else ValidateRequest
            self.requests.append(request := request_type.from_record(record))
            self.replica.apply_sync(request)
        if message_type == TrainRequest.message_type:
            return self.transform_record(self._train_round(request).to_record())
        return MetricsResponse(metric_sums=self.metric_sums).to_record()

    def _train_round(self, request):
        self.sleep(elapsed_seconds := min(self.train_seconds, request.train_limit_seconds))
        work_fraction = elapsed_seconds / self.train_seconds if self.train_seconds else 1
        word_count = max(1, round(WORD_COUNT * work_fraction))
        values = np.random.default_rng(request.round_number).normal(size=count_parameters(LAYOUT))
        return TrainResponse(
            encoded_delta=ModelDelta.from_vector(np.float32(values), LAYOUT).encode(),
            word_count=word_count,
            loss_sum=word_count,
            train_seconds=elapsed_seconds,
        )


class RoundHarness(Callback):
    def __init__(self, authority, stack):
        self._authority, self._stack, self.status_messages = authority, stack, []
        self.grid = stack.enter_context(
            FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", 0)
        )
        self.clock = FakeClock(self.grid)
        stack.callback(setattr, self.clock, "now", math.inf)
        weights = np.zeros(count_parameters(LAYOUT), np.float32)
        self.state, self.encoded_delta = server_step.ServerState.from_weights(weights), b""

    def on_status(self, text):
        self.status_messages.append(text)

    def wait_for_status(self, phrase):
        wait_until(lambda: any(phrase in text for text in self.status_messages))

    def connect_device(self, name, is_responsive=True):
        self._stack.callback((device := FakeDevice(self.clock)).responsive.set)
        if not is_responsive:
            device.responsive.clear()
        identity = self._authority.issue_device_identity(name)
        self._stack.enter_context(start_device_thread(device, self.grid.port, identity))
        (node,) = wait_until(lambda: [node for node in self.grid.get_nodes() if node.name == name])
        self.clock.devices[node.node_id] = device
        return device

    def start_run(self, names, **settings):
        devices = [self.connect_device(name) for name in names]
        self.recipe = Recipe.load().with_overrides(**{"update_clip": 3} | settings)
        graphs = {f"{name}_graph": b"" for name in ("train", "score", "predict")}
        config = ClientConfig.from_recipe(self.recipe)
        setup = SetupRequest(config=config, spellings=[], layout=LAYOUT, frequencies=b"", **graphs)
        self.dispatcher = Dispatcher(self.grid)
        collector = UnmaskedCollector(self.dispatcher, self.recipe, setup.layout)
        self.clients = FleetClients(
            self.dispatcher, setup, self.recipe, len(names), self, collector
        )
        return devices

    def run_round(self):
        """Return the word counts and the failures, each by device."""
        results = self.clients.train_round(self.state, self.encoded_delta)
        if results.updates:
            update = server_step.aggregate_round(self.state, results.updates, LAYOUT, self.recipe)
            self.state, self.encoded_delta = server_step.apply_server_step(
                self.state, update, LAYOUT, self.recipe
            )
        word_counts = {name: record["words"] for name, record in results.telemetry.items()}
        return word_counts, self.pop_failures()

    def validate_model(self):
        encoded_offset = compression.encode_vector(self.state.shared)
        return self.clients.validate_model(self.state, self.encoded_delta, encoded_offset)

    def pop_failures(self):
        return self.clients.pop_traffic_stats().failures.to_record()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = CertificateAuthority(tmp_path_factory.mktemp("fleet"))
    for name in "abc":
        authority.issue_device_identity(name)
    return authority


@pytest.fixture
def harness(authority):
    with ExitStack() as stack:
        yield RoundHarness(authority, stack)


@pytest.fixture
def clock(harness, monkeypatch):
    """Make lateness independent of this machine's load."""
    for module in ("clients", "quorums", "client_state", "dispatcher"):
        monkeypatch.setattr(f"wordfleet_server.fleet.{module}.time", harness.clock)
    monkeypatch.setattr(harness.grid, "wait_for_replies", harness.clock.wait_for_replies)
    return harness.clock


def override_fields(**fields):
    return lambda record: (
        record | {"json": json.dumps(json.loads(record["json"]) | fields).encode()}
    )


def replace_delta(values):
    return lambda record: (
        record | {"encoded_delta": ModelDelta.from_vector(np.float32(values), LAYOUT).encode()}
    )


INVALID_RESPONSES = [
    ("malformed", lambda record: {}),
    ("malformed", lambda record: record | {"json": b"[" * 100_000}),
    ("malformed", lambda record: record | {"encoded_delta": record["encoded_delta"][:-9]}),
    ("malformed", lambda record: record | {"encoded_delta": 7}),
    ("malformed", replace_delta(np.ones(count_parameters(LAYOUT) - 1))),
    ("malformed", replace_delta(np.zeros(10_000_000))),  # Small until it is decompressed.
    ("malformed", override_fields(word_count=-5)),
    ("malformed", override_fields(loss_sum=float("nan"))),
    ("not finite", replace_delta([np.nan] * count_parameters(LAYOUT))),
    ("not finite", replace_delta([1e30] * count_parameters(LAYOUT))),
    ("absurd", override_fields(word_count=10**9)),
    ("absurd", override_fields(loss_sum=1e6)),
    ("absurd", override_fields(loss_sum=-1e6)),
    ("absurd", override_fields(telemetry={"temperature_celsius": -1e308})),
    ("absurd", override_fields(epoch_losses=[1, 1e308])),
    ("an error, 'ZeroDivisionError'", lambda record: 1 / 0),
    ("oversized", lambda record: record | {"encoded_delta": bytes(17 << 20)}),
]


def test_each_invalid_update_is_rejected_and_recorded_and_round_continues(harness):
    *_, c = harness.start_run("abc")
    for expected_failure, transform_record in INVALID_RESPONSES:
        c.transform_record = lambda record: record
        assert harness.run_round() == (dict.fromkeys("abc", WORD_COUNT), {})
        c.transform_record = transform_record
        assert harness.run_round() == (dict.fromkeys("ab", WORD_COUNT), {"c": expected_failure})
    assert np.isfinite(harness.state.weights).all()


def test_large_update_is_recorded_as_clipped(harness):
    harness.start_run("abc")[1].transform_record = replace_delta([100] * count_parameters(LAYOUT))
    assert harness.run_round()[1] == {"b": "clipped"}


@pytest.mark.parametrize(
    "metric_sums",
    [
        MetricSums(9, 8, 1, 2, 1e6),
        MetricSums(9, 8, 50, 50, 30),
        MetricSums(10**6, 8, 1, 2, 30),
        MetricSums(9, 8, 1, 2, 0),
        MetricSums(9, 8, 0, 0, 8 * 69),  # The metrics of a model whose weights are NaN.
    ],
)
def test_implausible_metrics_are_rejected(harness, metric_sums):
    a, b = harness.start_run("ab")
    b.metric_sums = metric_sums
    harness.run_round()
    assert harness.validate_model().keys() == {"a"}
    assert harness.pop_failures() == {"b": "absurd"}
    assert harness.clients.test_model(a.replica.model).keys() == {"a"}


def test_validation_waits_past_deadline_except_for_failed_devices(harness):
    (a,) = harness.start_run("a", deadline_seconds=0.05)
    harness.run_round()
    a.responsive.clear()

    def resume_device():
        harness.wait_for_status("too few scores")
        a.responsive.set()

    (thread := threading.Thread(target=resume_device)).start()
    assert harness.validate_model() == {"a": a.metric_sums}
    thread.join()
    a.metric_sums = MetricSums(-1)
    assert harness.validate_model() == {}


def test_device_with_corrupt_replica_receives_full_model(harness):
    a, b = harness.start_run("ab")
    harness.run_round()
    b.replica.model.weights[0] = np.nan
    b.transform_record = lambda record: replace_delta(b.replica.model.weights)(record)
    assert harness.run_round()[1] == {"b": "not finite"}
    assert harness.run_round()[0].keys() == {"a", "b"}
    assert np.array_equal(b.replica.model.weights, a.replica.model.weights)


def test_large_update_is_clipped_when_it_is_the_only_update(harness):
    a, b, c = harness.start_run("abc")
    normal_norm = (
        harness.clients.train_round(harness.state, harness.encoded_delta).updates[0].delta.norm
    )
    a.transform_record = b.transform_record = lambda record: 1 / 0
    c.transform_record = replace_delta([1e12] * count_parameters(LAYOUT))
    (update,) = harness.clients.train_round(harness.state, harness.encoded_delta).updates
    assert update.delta.norm == pytest.approx(3 * normal_norm)
    assert harness.pop_failures()["c"] == "clipped"


def test_device_on_slow_network_contributes_in_inclusive_rounds(harness, clock):
    a, b, c = harness.start_run("abc")
    a.train_seconds = b.train_seconds = 2
    c.transform_record = lambda record: c.sleep(12) or record
    first_round, inclusive_round = [index for index in range(80) if "c" in harness.run_round()[0]]
    assert first_round == 0
    assert inclusive_round > 60  # An inclusive round takes up to 14 s: 10% of the elapsed time.
    assert [
        request.train_limit_seconds
        for request in c.requests
        if request.round_number == inclusive_round
    ] == [2]


def test_waiting_round_reports_failures_in_status(harness):
    harness.start_run("ab", min_devices=2)[1].transform_record = lambda record: 1 / 0

    def connect_late():
        harness.wait_for_status("ZeroDivisionError")
        harness.connect_device("c")

    (thread := threading.Thread(target=connect_late)).start()
    assert harness.run_round()[0].keys() == {"a", "c"}
    thread.join()


def test_stalled_device_is_awaited_once_then_synchronized_with_deltas(harness, clock):
    a, _, c = harness.start_run("abc", deadline_seconds=3600)
    harness.run_round()
    c.responsive.clear()
    for _ in range(4):
        assert harness.run_round() == (dict.fromkeys("ab", WORD_COUNT), {"c": "late"})
    assert clock.now == pytest.approx(5)
    c.responsive.set()
    wait_until(lambda: harness.grid.message_store.replies)
    harness.run_round()
    wait_until(lambda: len(c.requests) == 3)
    # Its response to round 1 was late, but identified its base round.
    assert (
        c.requests[2].base_round,
        c.requests[2].round_number,
        len(c.requests[2].delta_lengths),
    ) == (1, 5, 3)
    wait_until(lambda: "c" in harness.run_round()[0])
    assert np.array_equal(c.replica.model.weights, a.replica.model.weights)


def test_device_many_rounds_behind_receives_full_model(harness, clock):
    a, _, c = harness.start_run("abc")
    harness.run_round()
    c.responsive.clear()
    for _ in range(40):
        harness.run_round()
    c.responsive.set()
    wait_until(lambda: "c" in harness.run_round()[0])
    assert c.requests[2].base_round is None
    assert np.array_equal(c.replica.model.weights, a.replica.model.weights)


def test_straggler_gets_time_limit_and_still_contributes(harness, clock):
    a, b, c = harness.start_run("abc")
    a.train_seconds, b.train_seconds, c.train_seconds = 1, 1, 5
    assert [harness.run_round()[0]["c"] for _ in range(4)] == [
        WORD_COUNT,
        WORD_COUNT,
        WORD_COUNT,
        WORD_COUNT / 5,
    ]
    assert harness.run_round() == ({"a": WORD_COUNT, "b": WORD_COUNT, "c": WORD_COUNT / 5}, {})
    c.train_seconds = 1
    assert [harness.run_round()[0]["c"] for _ in range(2)] == [WORD_COUNT, WORD_COUNT]
    assert c.requests[-1].train_limit_seconds > 10


def test_aggregator_stall_marks_no_client_as_late(harness, clock):
    *_, c = harness.start_run("abc")
    harness.run_round()
    c.train_seconds = 2

    class StallingQuorum(Quorum):
        def accept_response(self, client, response, elapsed_seconds):
            clock.now += 10 * (client.name == "b")
            return super().accept_response(client, response, elapsed_seconds)

    full_model = compression.encode_vector(harness.state.shared)
    request = TrainRequest(round_number=1, encoded_delta=full_model, train_limit_seconds=60)
    requests, quorum = dict.fromkeys(harness.dispatcher.get_clients(), request), StallingQuorum(1)
    assert len(dict(harness.dispatcher.gather_responses(requests, TrainResponse, 600, quorum))) == 3


def test_query_without_quorum_cancels_its_late_requests(harness, clock):
    harness.start_run("ab")[1].responsive.clear()
    requests = dict.fromkeys(harness.dispatcher.get_clients(), TextSizeRequest())
    responses = harness.dispatcher.gather_responses(requests, TextSizeResponse, 7)
    assert [client.name for client, _ in responses] == ["a"]
    assert (clock.now, harness.pop_failures()) == (7, {"b": "late"})
    assert not harness.dispatcher.get_busy_clients()
    assert not harness.grid.message_store.pending_requests


def test_failure_reason_does_not_depend_on_exception_name(harness):
    def raise_error(record):
        raise type("lost", (Exception,), {})

    harness.start_run("ab")[1].transform_record = raise_error
    assert harness.run_round()[1] == {"b": "an error, 'lost'"}


def test_round_without_deadline_waits_for_every_device(harness, clock):
    harness.start_run("abc", deadline_seconds=0)[2].train_seconds = 100
    for _ in range(5):
        assert harness.run_round() == (dict.fromkeys("abc", WORD_COUNT), {})


def test_round_ends_at_deadline_when_most_devices_are_late(harness, clock):
    _, b, c = harness.start_run("abc", deadline_seconds=30)
    harness.run_round()
    b.responsive.clear(), c.responsive.clear()
    assert harness.run_round() == ({"a": WORD_COUNT}, {"b": "late", "c": "late"})
    assert clock.now == pytest.approx(30)


def test_new_client_does_not_delay_round(harness):
    harness.start_run("ab", deadline_seconds=0)
    harness.run_round()
    c = harness.connect_device("c", is_responsive=False)
    assert harness.run_round() == (dict.fromkeys("ab", WORD_COUNT), {})
    c.responsive.set()
    wait_until(lambda: "c" in harness.run_round()[0])


def test_round_without_quorum_waits_past_deadline_and_reports_status(harness):
    (a,) = harness.start_run("a", min_devices=2, deadline_seconds=0.05)

    def connect_late():
        harness.wait_for_status("1 of the 2 updates")
        time.sleep(0.5)
        harness.connect_device("b")

    (thread := threading.Thread(target=connect_late)).start()
    assert harness.run_round()[0].keys() == {"a", "b"}
    thread.join()
    assert len(a.requests) == 1


def test_round_is_empty_only_if_every_update_is_unusable(harness):
    a, b = harness.start_run("ab", cohort=1)
    a.transform_record = replace_delta([np.nan] * count_parameters(LAYOUT))
    assert [harness.run_round()[0] for _ in range(4)] == [{"b": WORD_COUNT}] * 4
    b.transform_record = a.transform_record
    assert harness.run_round() == ({}, dict.fromkeys("ab", "not finite"))


def test_repeatedly_failing_device_is_retried_with_backoff(harness):
    _, b = harness.start_run("ab")
    b.transform_record = lambda record: 1 / 0
    for _ in range(30):
        harness.run_round()
    assert 2 <= len(b.requests) <= 6
