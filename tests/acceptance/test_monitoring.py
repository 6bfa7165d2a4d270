import pytest

from tests.support.acceptance_runs import run_benchmark
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS

pytestmark = pytest.mark.acceptance


def test_exporter_meets_its_memory_and_cpu_limits():
    results = run_benchmark("exporter")
    assert results["exporter_peak_megabytes"] < 30
    assert results["exporter_percent_of_a_core"] < 1


def test_thermal_throttling_keeps_temperature_below_the_firmware_limit():
    results = run_benchmark("heat")
    assert results["paced"]["peak_celsius"] < THROTTLE_CELSIUS < results["unpaced"]["peak_celsius"]
    assert results["paced"]["missed_rounds"] == 0
