"""The protocol version changes whenever the packets' fields do."""

import zlib

from wordfleet.protocol import messages, secagg
from wordfleet.protocol.version import PROTOCOL_VERSION

# If the test fails, increment PROTOCOL_VERSION and add its checksum here.
CHECKSUMS_BY_VERSION = {2: 0xAB6382F5}


def list_field_names():
    field_names = set()
    for value in (vars(messages) | vars(secagg)).values():
        if isinstance(value, type) and issubclass(value, messages.Packet):
            schema = value.model_json_schema()
            for definition in (schema, *schema.get("$defs", {}).values()):
                field_names |= {
                    f"{value.__name__}.{name}" for name in definition.get("properties", ())
                }
    return sorted(field_names)


def test_packet_fields_match_protocol_version():
    field_names = list_field_names()
    assert "SetupRequest.learning_rate" in field_names
    assert zlib.crc32(" ".join(field_names).encode()) == CHECKSUMS_BY_VERSION[PROTOCOL_VERSION]
