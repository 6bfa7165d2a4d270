"""Tests of thermal throttling and epoch timing, with a thermal model and a fake clock."""

import pytest

from wordfleet_client.training import thermal
from wordfleet_client.training.epoch_timer import EpochTimer
from wordfleet_monitoring.hardware.emulated import ThermalModel
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, TemperatureSensor


class FakeCpu:
    def __init__(self, full_load_celsius):
        self.model, self.now, self.peak_celsius = ThermalModel(full_load_celsius), 0.0, 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds, load=0):
        self.now += max(seconds, 1e-4)
        self.model.advance_time(load, seconds)
        self.peak_celsius = max(self.peak_celsius, self.model.celsius)

    def run_steps(self, throttle, step_count, timeout_seconds):
        return [
            self.sleep(0.2, load=1)
            for _ in throttle.iter_steps(step_count, self.now + timeout_seconds)
        ]


@pytest.fixture
def fake_cpu(monkeypatch):
    monkeypatch.setattr(thermal, "time", fake_cpu := FakeCpu(full_load_celsius=110))
    return fake_cpu


@pytest.mark.parametrize("step_count", [1, 40])
def test_throttling_stays_below_the_limit_near_maximum_throughput(fake_cpu, step_count):
    throttle = thermal.ThermalThrottle(lambda: fake_cpu.model.celsius)
    completed_steps = sum(
        len(fake_cpu.run_steps(throttle, step_count, 42)) for _ in range(2000 // step_count)
    )
    assert (completed_steps, fake_cpu.peak_celsius < THROTTLE_CELSIUS - 2) == (2000, True)
    assert 0.2 * completed_steps / fake_cpu.now > 0.85 * (THROTTLE_CELSIUS - 45) / (110 - 45)


def test_no_sensor_disables_throttling(fake_cpu):
    throttle = thermal.ThermalThrottle(lambda: None)
    assert len(fake_cpu.run_steps(throttle, 200, 42)) == 200
    assert (throttle.sleep_seconds, fake_cpu.peak_celsius > THROTTLE_CELSIUS) == (0, True)


@pytest.mark.parametrize(("celsius", "step_count"), [(60, 25), (74.5, 13), (90, 1)])
def test_steps_end_by_the_deadline(fake_cpu, celsius, step_count):
    throttle = thermal.ThermalThrottle(lambda: celsius)
    assert len(fake_cpu.run_steps(throttle, 1000, 5.1)) == step_count
    # Only the first step, whose duration is unknown, may exceed the deadline.
    assert fake_cpu.now == pytest.approx(5.3) if step_count == 1 else fake_cpu.now <= 5.1


def test_only_a_real_or_emulated_pi_reports_a_temperature(tmp_path):
    (thermal_zone := tmp_path / "temp").write_text("91000\n")
    (cpuinfo := tmp_path / "cpuinfo").write_text("model name\t: A laptop's processor\n")
    assert TemperatureSensor(tmp_path, cpuinfo, thermal_zone).read_temperature() is None
    cpuinfo.write_text("Model\t\t: Raspberry Pi 4 Model B Rev 1.4\n")
    sensor = TemperatureSensor(tmp_path, cpuinfo, thermal_zone)
    assert (sensor.read_temperature(), sensor.is_emulated) == (91, False)
    ThermalModel(70).save(tmp_path)
    assert (sensor.read_temperature(), sensor.is_emulated) == (45, True)


def test_epoch_time_is_summed_across_rounds():
    timer = EpochTimer(100)
    assert timer.record_training(40, 2) == {"epoch_estimate_seconds": 5}
    assert timer.record_training(40, 6) == {"epoch_estimate_seconds": 10}
    assert timer.record_training(40, 4) == {"epoch_seconds": 2 + 6 + 2}
    assert timer.record_training(40, 1) == {}
    assert timer.record_training(40, 3) == {"epoch_seconds": 2 + 1 + 3}
    assert timer.record_training(100, 7) == {"epoch_seconds": 7}
