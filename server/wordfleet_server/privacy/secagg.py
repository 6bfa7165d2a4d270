"""The aggregator's side of a secure sum: Flower's SecAgg+ workflow over our own messages."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.common import (
    Code,
    FitIns,
    FitRes,
    Parameters,
    Status,
    ndarray_to_bytes,
    parameters_to_ndarrays,
)
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server.workflow import constant
from flwr.server.workflow.secure_aggregation import secaggplus_workflow

from wordfleet.array_types import Array
from wordfleet.errors import WordfleetError
from wordfleet.protocol import secagg
from wordfleet.protocol.secagg import SecAggInput, SecAggRequest, SecAggResponse
from wordfleet.recipe_checks import MIN_SECAGG_CLIENTS

vars(secaggplus_workflow)["pseudo_rand_gen"] = secagg.generate_masks

ClientT = TypeVar("ClientT")
# A device shares its secrets among this many at most, itself included. A majority must respond.
_MAX_SHARE_COUNT = 11
_EMPTY_PARAMETERS = Parameters([], "")
_ZERO = ndarray_to_bytes(np.zeros(1, np.int32))
_MALFORMED_RESPONSE_ERRORS = (IndexError, KeyError, TypeError, ValueError)


def compute_secure_sum(
    clients: Sequence[ClientT],
    template: SecAggInput,
    send_requests: Callable[
        [Mapping[ClientT, SecAggRequest]], Iterable[tuple[ClientT, SecAggResponse]]
    ],
) -> tuple[SecAggInput, list[ClientT]] | None:
    """Return the sum of the `clients`' inputs, shaped as `template`, and the clients included.

    Return None if too many dropped out or one sent invalid data. Nothing is unmasked then.
    """
    if len(clients) < MIN_SECAGG_CLIENTS:
        return None
    if len(clients) > secagg.MAX_SECAGG_CLIENTS:
        raise WordfleetError(
            f"Secure aggregation can sum {secagg.MAX_SECAGG_CLIENTS} devices at most, and "
            f"{len(clients)} are connected. Use fewer devices, or turn it off."
        )
    share_count = min(len(clients), _MAX_SHARE_COUNT)
    workflow = secaggplus_workflow.SecAggPlusWorkflow(
        share_count,
        max(MIN_SECAGG_CLIENTS, share_count // 2 + 1) / share_count,
        max_weight=1.0,
        clipping_range=float(secagg.MAX_ABSOLUTE_VALUE),
        quantization_range=2 * secagg.MAX_ABSOLUTE_VALUE,
        modulus_range=secagg.MODULUS,
    )
    adapter: Any = _WorkflowAdapter(clients, template, send_requests)
    state = secaggplus_workflow.WorkflowState()
    try:
        if not workflow.setup_stage(adapter, adapter, state):
            return None
        if not workflow.share_keys_stage(adapter, adapter, state):
            return None
        # Flower would then request shares of devices that left before they gave any, and fail.
        state.sampled_node_ids = set(state.active_node_ids)
        for neighbors in state.nid_to_neighbours.values():
            neighbors &= state.sampled_node_ids
        if not workflow.collect_masked_vectors_stage(adapter, adapter, state):
            return None
        included_clients = [clients[client_index] for client_index in sorted(state.active_node_ids)]
        if not workflow.unmask_stage(adapter, adapter, state):
            return None
    except _MALFORMED_RESPONSE_ERRORS:
        return None
    return SecAggInput.from_chunks(
        [np.rint(chunk * len(included_clients)) for chunk in adapter.mean]
    ), included_clients


class _WorkflowAdapter(Generic[ClientT]):
    """The Grid, LegacyContext and Strategy methods that the workflow calls."""

    def __init__(
        self,
        clients: Sequence[ClientT],
        template: SecAggInput,
        send_requests: Callable[
            [Mapping[ClientT, SecAggRequest]], Iterable[tuple[ClientT, SecAggResponse]]
        ],
    ) -> None:
        self._clients, self._send_requests = clients, send_requests
        self._client_indices = {client: client_index for client_index, client in enumerate(clients)}
        self._shapes = [(1,), *(chunk.shape for chunk in template.to_chunks())]
        self.mean: list[Array] = []
        self.strategy = self.client_manager = self
        self.state = RecordDict(
            {
                constant.MAIN_CONFIGS_RECORD: ConfigRecord({constant.Key.CURRENT_ROUND: 0}),
                constant.MAIN_PARAMS_RECORD: ArrayRecord(),
            }
        )

    def num_available(self) -> int:
        return len(self._clients)

    def configure_fit(self, *_: object) -> list[tuple[SimpleNamespace, FitIns]]:
        client_indices = self._client_indices.values()
        return [
            (SimpleNamespace(node_id=client_index), FitIns(_EMPTY_PARAMETERS, {}))
            for client_index in client_indices
        ]

    def aggregate_fit(
        self, _: int, results: list[tuple[object, FitRes]], __: object
    ) -> tuple[None, dict[str, float]]:
        self.mean = parameters_to_ndarrays(results[0][1].parameters)
        return None, {}

    def send_and_receive(self, messages: list[Message], timeout: object) -> list[Message]:
        messages_by_index = {message.metadata.dst_node_id: message for message in messages}
        stages = {
            client_index: message.content.config_records[RECORD_KEY_CONFIGS]
            for client_index, message in messages_by_index.items()
        }
        requests = {
            self._clients[client_index]: SecAggRequest(
                client_index=client_index, stage=secagg.serialize_stage(stage)
            )
            for client_index, stage in stages.items()
        }
        sizes = [math.prod(shape) for shape in self._shapes]
        total = np.zeros(sum(sizes), np.int32)
        responses: dict[int, ConfigRecord] = {}
        for client, packet in self._send_requests(requests):
            client_index = self._client_indices[client]
            try:
                response = secagg.deserialize_stage(packet.stage)
                if stages[client_index][Key.STAGE] == Stage.COLLECT_MASKED_VECTORS:
                    # Added up as they come: the workflow would hold every device's at once.
                    total += np.frombuffer(packet.masked_vector, "<i4").reshape(total.shape)
                    response[Key.MASKED_PARAMETERS] = [_ZERO] * len(sizes)
            except _MALFORMED_RESPONSE_ERRORS:
                continue  # As if it had dropped out.
            responses[client_index] = response
        if first_response := next(
            (record for record in responses.values() if Key.MASKED_PARAMETERS in record), None
        ):
            chunks = zip(np.split(total, np.cumsum(sizes)[:-1]), self._shapes, strict=True)
            first_response[Key.MASKED_PARAMETERS] = [
                ndarray_to_bytes(chunk.reshape(shape)) for chunk, shape in chunks
            ]
        return [
            Message(_build_content(response), reply_to=messages_by_index[client_index])
            for client_index, response in responses.items()
        ]


def _build_content(response: ConfigRecord) -> RecordDict:
    content = fitres_to_recorddict(
        FitRes(Status(Code.OK, ""), _EMPTY_PARAMETERS, 1, {}), keep_input=True
    )
    content[RECORD_KEY_CONFIGS] = response
    return content
