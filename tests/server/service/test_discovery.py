import os

import pytest

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import write_json
from wordfleet_monitoring.targets import read_targets, write_exporters
from wordfleet_server.service.discovery import TargetDiscovery


def test_target_changes_only_to_an_address_that_authenticates_with_the_pis_key(
    authority, start_exporter, tmp_path
):
    moved_identity, _ = (
        authority.issue_device_identity("moved"),
        authority.issue_device_identity("behind NAT"),
    )
    aggregator_identity = authority.issue_aggregator_identity()
    port = start_exporter(moved_identity)
    exporters_file, targets_file = tmp_path / "exporters.json", tmp_path / "targets.json"
    deployed_addresses = {"moved": f"127.0.0.2:{port}", "behind NAT": f"127.0.0.3:{port}"}
    write_exporters(exporters_file, deployed_addresses | {"removed": f"127.0.0.4:{port}"})
    os.utime(exporters_file, (0, 0))
    client_addresses = {}

    def create_discovery():
        return TargetDiscovery(
            aggregator_identity, client_addresses.copy, exporters_file, targets_file
        )

    def update_and_read_targets(discovery):
        discovery.update_targets()
        return read_targets(targets_file)

    discovery = create_discovery()
    assert update_and_read_targets(discovery) == deployed_addresses
    client_addresses |= dict.fromkeys(deployed_addresses, "127.0.0.1")
    expected_addresses = deployed_addresses | {"moved": f"127.0.0.1:{port}"}
    assert update_and_read_targets(discovery) == expected_addresses

    client_addresses.clear()
    assert update_and_read_targets(discovery := create_discovery()) == expected_addresses
    write_exporters(exporters_file, deployed_addresses | {"moved": "127.0.0.5:1"})
    assert update_and_read_targets(discovery)["moved"] == "127.0.0.5:1"
    write_json(aggregator_identity.allowlist_file, 1, {"devices": {}})
    assert update_and_read_targets(discovery) == {}


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format":1,"devices":{"a":"host"}}'])
def test_corrupt_exporters_file_is_named_in_the_error(authority, tmp_path, text):
    (path := tmp_path / "exporters.json").write_text(text)
    with pytest.raises(WordfleetError, match=r"exporters\.json is damaged"):
        TargetDiscovery(
            authority.issue_aggregator_identity(), dict, path, tmp_path / "targets.json"
        )
