"""The client side of a secure sum: Flower's SecAgg+ mod, applied to one staged input."""

import logging
import sys
import time
from typing import Any

from flwr.app import ConfigRecord, Context, Message, Metadata, RecordDict
from flwr.app.message.message import make_message
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, bytes_to_ndarray, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict

from wordfleet.protocol import secagg
from wordfleet.protocol.secagg import SecAggInput, SecAggRequest, SecAggResponse
from wordfleet.recipe_checks import MIN_SECAGG_CLIENTS

vars(sys.modules[secaggplus_mod.__module__])["pseudo_rand_gen"] = secagg.generate_masks
logging.getLogger("flwr").setLevel(logging.ERROR)


class UnsafeSumError(Exception):
    """Responding to the request would reveal this device's input to the aggregator."""


class SecAggClient:
    """An input enters only one sum: two sums over different devices could be subtracted."""

    def __init__(self, secagg_input: SecAggInput) -> None:
        self._unused_inputs = [secagg_input]
        self._context = Context(0, 0, {}, RecordDict(), {})

    def handle_request(self, request: SecAggRequest) -> SecAggResponse:
        stage = secagg.deserialize_stage(request.stage)
        _validate_stage(stage)
        metadata = Metadata(0, "", 0, request.client_index, "", "", time.time(), 3600, "train")
        message = make_message(metadata, RecordDict({RECORD_KEY_CONFIGS: stage}))
        reply = secaggplus_mod(message, self._context, self._release_input)
        reply_stage: Any = reply.content.config_records[RECORD_KEY_CONFIGS]
        chunks = map(bytes_to_ndarray, reply_stage.pop(Key.MASKED_PARAMETERS, ()))
        masked_vector = b"".join(chunk.astype("<i4").tobytes() for chunk in chunks)
        return SecAggResponse(
            stage=secagg.serialize_stage(reply_stage), masked_vector=masked_vector
        )

    def _release_input(self, message: Message, _: Context) -> Message:
        if not self._unused_inputs:
            raise UnsafeSumError
        parameters = ndarrays_to_parameters(self._unused_inputs.pop().to_chunks())
        result = FitRes(Status(Code.OK, ""), parameters, 1, {})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)


def _validate_stage(stage: ConfigRecord) -> None:
    """Check the threshold and the node lists, which Flower's mod does not."""
    fields = dict(stage)
    if fields[Key.STAGE] == Stage.SETUP and int(str(fields[Key.THRESHOLD])) < MIN_SECAGG_CLIENTS:
        raise UnsafeSumError
    active_ids, dead_ids = fields.get(Key.ACTIVE_NODE_ID_LIST), fields.get(Key.DEAD_NODE_ID_LIST)
    if isinstance(active_ids, list) and isinstance(dead_ids, list):
        node_ids = [*active_ids, *dead_ids]
        # Shares of both secrets of a device that is listed twice would unmask its input.
        if len(set(node_ids)) < len(node_ids):
            raise UnsafeSumError
