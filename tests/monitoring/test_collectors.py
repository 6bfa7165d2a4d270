import shutil
import subprocess
import time
from collections import namedtuple

import psutil
import pytest
from prometheus_client import generate_latest

from tests.support import ROOT, require_programs
from tests.support.prometheus import parse_samples, run_promtool
from wordfleet_monitoring import collectors, status
from wordfleet_monitoring.exporter import Exporter
from wordfleet_monitoring.hardware import vcgencmd
from wordfleet_monitoring.hardware.emulated import ThermalModel, create_emulated_board

PI_5_SCRIPT = """
case "$*" in
measure_temp) echo "temp=55.3'C";;
get_throttled) echo throttled=0x50005;;
"measure_clock arm") echo "frequency(0)=1500000000";;
"measure_volts core") echo volt=0.8500V;;
pmic_read_adc) printf '%s\\n' "  HDMI_A current(22)=0.02000000A" " VDD_CORE_A current(7)=2.0000A" \\
  " VDD_CORE_V volt(15)=0.75000000V" "  HDMI_V volt(23)=5.00000000V" "EXT5V_V volt(24)=4.9245V";;
esac
"""
OLDER_PI_SCRIPT = """
[ "$*" = "measure_clock arm" ] && echo "frequency(48)=600117184" && exit
echo "vc_gencmd_read_response returned -1"; echo 'error=1 error_msg="Command not registered"'
exit 255
"""
PROC_NET_WIRELESS = """\
Inter-| sta-|   Quality        |   Discarded packets               | Missed | WE
 face | tus | link level noise |  nwid  crypt   frag  retry   misc | beacon | 22
 wlan0: 0000   54.  -56.  -256        0      0      0      3      0        0
 wlan1: 0000    0     0     0         0      0      0      0      0        0
"""
NON_SENSOR_PREFIXES = (
    "pi_memory",
    "pi_swap",
    "pi_cpu",
    "pi_disk",
    "collector_success",
    "trainer_up",
)


def install_vcgencmd(board, script):
    (path := board.status_directory / "vcgencmd").write_text(
        f'#!/bin/sh\necho "$1" >> "$0.calls"\n{script}'
    )
    path.chmod(0o755)
    return board.status_directory / "vcgencmd.calls"


def install_kernel_sensors(board):
    board.thermal_zone.write_text("61250\n")
    (directory := board.hwmon / "hwmon1").mkdir(parents=True)
    (directory / "name").write_text("rpi_volt\n")
    (directory / "in0_lcrit_alarm").write_text("1\n")


def scrape_metrics(board):
    return generate_latest(Exporter(board)).decode()


def scrape_sensor_samples(board):
    return {
        name: value
        for name, value in parse_samples(scrape_metrics(board)).items()
        if not name.startswith(NON_SENSOR_PREFIXES)
    }


def test_pi_5_vcgencmd_output_produces_exact_metrics(sensorless_board):
    install_vcgencmd(sensorless_board, PI_5_SCRIPT)
    sensorless_board.wireless.write_text(PROC_NET_WIRELESS)
    flags = {"under_voltage": 1, "frequency_capped": 0, "throttled": 1, "soft_temperature_limit": 0}
    assert scrape_sensor_samples(sensorless_board) == {
        "pi_temperature_celsius{vcgencmd}": 55.3,
        "pi_throttle_limit_celsius": 80,
        **{f"pi_throttle_active{{{flag},vcgencmd}}": value for flag, value in flags.items()},
        **{f"pi_throttle_occurred{{{flag},vcgencmd}}": value for flag, value in flags.items()},
        "pi_clock_hertz{vcgencmd}": 1.5e9,
        "pi_core_volts{vcgencmd}": 0.85,
        "pi_power_watts{vcgencmd}": pytest.approx(1.6),
        "pi_wifi_signal_dbm{wlan0}": -56,
    }


def test_names_and_units_pass_promtool(sensorless_board):
    install_vcgencmd(sensorless_board, PI_5_SCRIPT)
    sensorless_board.wireless.write_text(PROC_NET_WIRELESS)
    timings = {"words_per_second": 1, "epoch_seconds": 2, "epoch_estimate_seconds": 3}
    status.write_status(sensorless_board.status_directory, status.TrainerStatus(**timings))
    run_promtool("check", "metrics", input=scrape_metrics(sensorless_board))


def test_missing_sensor_produces_no_sample(sensorless_board):
    assert scrape_sensor_samples(sensorless_board) == {}
    samples = parse_samples(scrape_metrics(sensorless_board))
    assert (samples["collector_success{temperature}"], samples["collector_success{memory}"]) == (
        0,
        1,
    )
    assert 0 < samples["pi_memory_available_bytes"] < samples["pi_memory_size_bytes"]


def test_documented_example_collector_needs_only_one_file(sensorless_board, tmp_path, monkeypatch):
    documentation = (ROOT / "docs" / "monitoring.md").read_text()
    (tmp_path / "example.py").write_text(documentation.split("```python\n")[1].partition("```")[0])
    install_vcgencmd(sensorless_board, '[ "$2" = sdram_c ] && echo volt=1.1000V')
    monkeypatch.setattr(collectors, "__path__", [*collectors.__path__, str(tmp_path)])
    assert scrape_sensor_samples(sensorless_board) == {"pi_sdram_volts{vcgencmd}": 1.1}


def test_unsupported_power_command_runs_only_once(sensorless_board):
    calls_file = install_vcgencmd(sensorless_board, OLDER_PI_SCRIPT)
    for _ in range(2):
        assert scrape_sensor_samples(sensorless_board) == {"pi_clock_hertz{vcgencmd}": 600117184}
    assert calls_file.read_text().count("pmic_read_adc") == 1


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        (None, "can't be run"),
        ("""echo "Can't open device file: /dev/vcio_gencmd"; exit 255""", "can't open"),
        ('echo "ioctl_set_msg failed:-1"; echo "$*"', None),  # It echoes the command, and succeeds.
        ("echo", None),
    ],
)
def test_failing_vcgencmd_produces_no_sample_and_logs_at_most_once(
    sensorless_board, capsys, script, expected_message
):
    if script:
        install_vcgencmd(sensorless_board, script)
    assert scrape_sensor_samples(sensorless_board) == scrape_sensor_samples(sensorless_board) == {}
    assert [expected_message in line for line in capsys.readouterr().err.splitlines()] == [
        True
    ] * bool(expected_message)


def test_cpu_counters_do_not_decrease_when_iowait_moves_to_idle(sensorless_board, monkeypatch):
    def scrape_cpu_counters(**times):
        monkeypatch.setattr(psutil, "cpu_times", lambda: namedtuple("Times", times)(**times))
        return {
            name: value
            for name, value in parse_samples(scrape_metrics(sensorless_board)).items()
            if name.startswith("pi_cpu")
        }

    assert (
        scrape_cpu_counters(idle=100, iowait=20) == scrape_cpu_counters(idle=101, iowait=19) != {}
    )


def test_kernel_sensors_are_the_fallback_for_vcgencmd(sensorless_board):
    install_kernel_sensors(sensorless_board)
    assert scrape_sensor_samples(sensorless_board) == {
        "pi_temperature_celsius{kernel}": 61.25,
        "pi_throttle_limit_celsius": 80,
        "pi_throttle_active{under_voltage,kernel}": 1,
    }


def test_hung_vcgencmd_times_out_only_once(sensorless_board, monkeypatch):
    monkeypatch.setattr(vcgencmd, "_TIMEOUT_SECONDS", 0.5)
    calls_file = install_vcgencmd(sensorless_board, "exec sleep 1000")
    sensorless_board.thermal_zone.write_text("50000\n")
    for _ in range(3):
        assert scrape_sensor_samples(sensorless_board)["pi_temperature_celsius{kernel}"] == 50
    assert len(calls_file.read_text().splitlines()) == 1


def test_stale_status_reports_trainer_down_and_drops_its_metrics(sensorless_board, monkeypatch):
    status.write_status(
        sensorless_board.status_directory,
        status.TrainerStatus(trained_words=7, dataset_error="diary.txt is not UTF-8"),
    )
    assert "diary" not in scrape_metrics(sensorless_board)
    samples = parse_samples(scrape_metrics(sensorless_board))
    assert [samples[f"trainer_{suffix}"] for suffix in ("up", "words_total", "text_readable")] == [
        1,
        7,
        0,
    ]
    stale_time = time.time() + status.STALE_SECONDS
    monkeypatch.setattr(time, "time", lambda: stale_time)
    samples = parse_samples(scrape_metrics(sensorless_board))
    assert {name: value for name, value in samples.items() if name.startswith("trainer")} == {
        "trainer_up": 0
    }


def test_emulated_board_heats_throttles_cools_and_labels_its_source(sensorless_board):
    board, model = create_emulated_board(sensorless_board), ThermalModel(full_load_celsius=95)

    def scrape_after(load, elapsed_seconds):
        model.advance_time(load, elapsed_seconds)
        model.save(board.status_directory)
        return scrape_sensor_samples(board)

    assert scrape_after(1, 30)["pi_temperature_celsius{emulated}"] == 76.6  # 95 - 50 / e
    hot_samples, cool_samples = scrape_after(1, 600), scrape_after(0, 600)
    assert all("emulated" in name for name in hot_samples.keys() - {"pi_throttle_limit_celsius"})
    assert hot_samples["pi_throttle_active{throttled,emulated}"] == 1
    assert cool_samples["pi_throttle_active{throttled,emulated}"] == 0
    assert cool_samples["pi_throttle_occurred{throttled,emulated}"] == 1
    assert cool_samples["pi_temperature_celsius{emulated}"] == 45
    assert cool_samples["pi_power_watts{emulated}"] < hot_samples["pi_power_watts{emulated}"]


def test_emulated_board_ignores_host_sensors(sensorless_board):
    install_kernel_sensors(sensorless_board)
    # The emulated vcgencmd fails, because no thermal model has saved its state.
    assert scrape_sensor_samples(create_emulated_board(sensorless_board)) == {}


def test_emulated_vcgencmd_keeps_lf_line_endings_with_autocrlf(tmp_path):
    require_programs("git")
    shutil.copytree(ROOT / "monitoring", tmp_path / "source")
    shutil.copy(ROOT / ".gitattributes", tmp_path / "source")
    for command in ("init", "add .", "checkout-index --all --prefix=../clone/"):
        git = ["git", "-c", "core.autocrlf=true", *command.split()]
        subprocess.run(git, cwd=tmp_path / "source", capture_output=True, check=True)
    clone = tmp_path / "clone" / "wordfleet_monitoring" / "hardware"
    assert b"\r" in (clone / "emulated.py").read_bytes()
    assert b"\r" not in (clone / "vcgencmd.sh").read_bytes()
