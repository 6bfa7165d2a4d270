"""The messages with which the aggregator daemon offers models, and learns of deleted text."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from wordfleet.protocol.messages import NonNegativeCount, Packet, Request

# The values of `model_name` other than a run's number and `base_model.BUILT_IN`.
UNKNOWN_RUN, WITHHELD = "earlier-run", "withheld"
MAX_EVALUATED_RUNS = 4

Identifier = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,64}$")]
Decision = Literal["accepted", "rejected", "unscored", "withheld"]


class DeletionCounter(BaseModel):
    """How many times a device has lost text that a run had read.

    `state_id` is random, so a device whose state was erased does not repeat an earlier value.
    """

    model_config = Packet.model_config

    state_id: Identifier
    count: NonNegativeCount = 0


class DeviceStatusRequest(Request):
    """Requests a `DeviceStatusResponse`.

    `generation` increases at each deletion in the fleet, and revokes the models offered before it.
    If `is_private`, the fleet trains under `dp_epsilon`.
    """

    message_type = "query.status"
    generation: NonNegativeCount
    is_training: bool
    is_private: bool


class DeviceStatusResponse(Packet):
    """`deletion_counter` is None until a run reads the text, and if the request `is_private`.

    `evaluated_run_keys` has the `run_key` of the latest offers that need not be repeated.
    """

    model_name: Identifier
    evaluated_run_keys: Annotated[list[Identifier], Field(max_length=MAX_EVALUATED_RUNS)]
    deletion_counter: DeletionCounter | None = None


class ModelOfferRequest(Request):
    """Offers the content of a finished run's model file.

    `deletion_counter` is the device's own, as the aggregator last saw it. If `is_endorsed`, most
    devices that scored the model accepted it. If `is_private`, the run had `dp_epsilon`.
    """

    message_type = "evaluate.offer"
    run_name: Identifier
    run_key: Identifier
    generation: NonNegativeCount
    deletion_counter: DeletionCounter | None
    is_endorsed: bool
    is_private: bool
    model_file: bytes


class ModelOfferResponse(Packet):
    """A device's `decision` is "unscored" if it has too little held-out text, or a new deletion."""

    decision: Decision
    model_name: Identifier
