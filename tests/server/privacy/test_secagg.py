"""Both ends of SecAgg+ in one process. Also the contract with the parts of Flower that they use."""

import numpy as np
import pytest
from flwr.supercore.task_identity import TaskIdentity

from wordfleet.protocol import secagg
from wordfleet.protocol.secagg import MAX_ABSOLUTE_VALUE, SecAggInput, SecAggResponse
from wordfleet_client.secagg import SecAggClient, UnsafeSumError
from wordfleet_server.privacy.secagg import compute_secure_sum

STAGES = ("setup", "share_keys", "collect_masked_vectors", "unmask")


@pytest.fixture(autouse=True)
def _task_identity():
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


def generate_inputs(count, length=100):
    rng = np.random.default_rng(0)
    return [
        SecAggInput(
            [5_000_000_000 + i, i],
            rng.uniform(-MAX_ABSOLUTE_VALUE, MAX_ABSOLUTE_VALUE, length).astype(np.float32),
        )
        for i in range(count)
    ]


def run_secure_sum(
    inputs, filter_response=lambda device, stage, response: response, edit_stage=lambda stage: None
):
    clients = [SecAggClient(secagg_input) for secagg_input in inputs]

    def send_requests(requests):
        for device, request in requests.items():
            edit_stage(stage := secagg.deserialize_stage(request.stage))
            edited = request.model_copy(update={"stage": secagg.serialize_stage(stage)})
            if response := filter_response(
                device, stage["stage"], clients[device].handle_request(edited)
            ):
                yield device, response

    return compute_secure_sum(range(len(inputs)), inputs[0], send_requests)


def assert_is_sum(result, inputs, expected_clients):
    total, included_clients = result
    assert included_clients == expected_clients
    assert total.totals == np.sum([inputs[i].totals for i in expected_clients], 0).tolist()
    expected_sum = np.sum([inputs[i].values for i in expected_clients], 0, np.float64)
    assert np.abs(total.values - expected_sum).max() <= 1.2 * len(expected_clients)


@pytest.mark.parametrize(("device_count", "length"), [(3, 150_000), (4, 0), (13, 100)])
def test_secure_sum_equals_unmasked_sum_within_rounding_error(device_count, length):
    inputs = generate_inputs(device_count, length)
    if length:
        assert_is_sum(run_secure_sum(inputs), inputs, list(range(device_count)))
    else:
        assert run_secure_sum(inputs)[0].totals == [20_000_000_006, 6]


def test_integers_sum_exactly_up_to_the_range_limits():
    values = np.array([-MAX_ABSOLUTE_VALUE, -1, 0, 1, MAX_ABSOLUTE_VALUE - 1, MAX_ABSOLUTE_VALUE])
    assert (
        run_secure_sum([SecAggInput([0], values)] * 3)[0].values.tolist() == (3 * values).tolist()
    )


@pytest.mark.parametrize("dropout_stage", STAGES)
def test_a_device_may_drop_out_at_any_stage(dropout_stage):
    inputs = generate_inputs(4)
    result = run_secure_sum(
        inputs,
        lambda device, stage, response: None if (device, stage) == (1, dropout_stage) else response,
    )
    assert_is_sum(result, inputs, [0, 1, 2, 3] if dropout_stage == "unmask" else [0, 2, 3])


@pytest.mark.parametrize("dropout_stage", STAGES)
def test_no_sum_of_two_is_unmasked(dropout_stage):
    assert (
        run_secure_sum(
            generate_inputs(3),
            lambda device, stage, response: (
                None if (device, stage) == (1, dropout_stage) else response
            ),
        )
        is None
    )


def test_wrong_shape_or_malformed_response_counts_as_dropout():
    inputs = generate_inputs(5)
    inputs[4] = SecAggInput([1, 2], np.zeros(7))
    result = run_secure_sum(
        inputs, lambda device, _, response: response if device else SecAggResponse(stage=b"\xff")
    )
    assert_is_sum(result, inputs, [1, 2, 3])


def test_an_upload_is_uniform_noise_of_four_bytes_a_value():
    uploads = []

    def record_upload(_, stage, response):
        if stage == "collect_masked_vectors":
            uploads.append(response.masked_vector)
        return response

    run_secure_sum([SecAggInput([7], np.zeros(60_000))] * 3, record_upload)
    for upload in uploads:
        assert len(upload) < 4 * 60_000 + 1000
        values = np.frombuffer(upload, "<i4")
        assert np.ptp(np.bincount(values >> 28, minlength=8)) < 800


def test_masks_depend_on_the_full_seed():
    """Flower's own masks are the same for these two seeds, and would not cancel with ours."""
    first, second = (
        secagg.generate_masks(seed, 0, [(8,), (8,)]) for seed in (bytes(32), b"\1\0\0\0" * 8)
    )
    assert len({mask.tobytes() for mask in (first[0], first[1], second[0])}) == 3
    from flwr.server.workflow.secure_aggregation import secaggplus_workflow

    assert secaggplus_workflow.pseudo_rand_gen is secagg.generate_masks


@pytest.mark.parametrize(
    ("stage_name", "key", "value"), [("setup", "threshold", 2), ("unmask", "dead_nids", [0])]
)
def test_device_rejects_settings_that_would_unmask_one_input(stage_name, key, value):
    def edit_stage(stage):
        if stage["stage"] == stage_name:
            stage[key] = value

    with pytest.raises(UnsafeSumError):
        run_secure_sum(generate_inputs(3), edit_stage=edit_stage)
