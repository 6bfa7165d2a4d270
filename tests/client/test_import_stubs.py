"""A device's code imports without the libraries that `import_stubs` replaces."""

import subprocess
import sys

_SCRIPT = """
from wordfleet_client.import_stubs import stub_unused_modules
stub_unused_modules()
import wordfleet_client.app, wordfleet_client.secagg, wordfleet_client.transport, grpc
print("cygrpc" in open("/proc/self/maps").read())
grpc.insecure_channel("")
"""


def test_device_does_not_load_grpc_and_a_call_to_it_names_the_fix():
    process = subprocess.run([sys.executable, "-c", _SCRIPT], capture_output=True, text=True)
    assert process.stdout == "False\n"
    assert "grpc.insecure_channel is not loaded on a device" in process.stderr
