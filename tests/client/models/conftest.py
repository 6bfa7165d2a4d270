"""A device's app, called without a transport."""

import pytest

from tests.support.fleet_project import generate_text
from wordfleet_client.app import DeviceApp


@pytest.fixture
def text_path(tmp_path):
    (path := tmp_path / "text" / "a.txt").parent.mkdir()
    path.write_text(generate_text(1, 60))
    return path


@pytest.fixture
def start_device(text_path, tmp_path):
    """Return a function that starts the device, or restarts it with the same state."""

    def create_device():
        (tmp_path / "state").mkdir(exist_ok=True)
        device = DeviceApp("pi", text_path.parent, tmp_path / "state", 1)
        device.dataset_loader.refresh_dataset()
        return device

    return create_device
