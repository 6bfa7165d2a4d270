"""Runs each alert under `promtool test rules`, with series just above and below its threshold."""

import pytest
import yaml

from tests.support.prometheus import run_promtool
from wordfleet_monitoring.configuration import PROMETHEUS_DIRECTORY

GROUPS = yaml.safe_load((PROMETHEUS_DIRECTORY / "alerts.yml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
FLAG_SERIES = 'wordfleet_pi_throttle_active{{flag="{}",device="pi"}}'
UNDER_VOLTAGE = FLAG_SERIES.format("under_voltage")
UNDER_VOLTAGE_SINCE_BOOT = UNDER_VOLTAGE.replace("active", "occurred")
QUIET_SECONDS, FINISHED_METRIC = "wordfleet_run_quiet_seconds", "wordfleet_run_finished"
DEADLINE_SECONDS, ROUND_METRIC = "wordfleet_run_deadline_seconds", "wordfleet_run_round"
CLIPPED_SERIES = 'wordfleet_device_clipped_total{device="pi"}'


def format_series(metric, labels=""):
    return f'wordfleet_{metric}{{device="pi",{labels}}}'


# Each alert's input, as {series: (values that fire, values that almost fire)}, 5 s apart.
CASES = [
    ("PiDown", {'up{job="pi",device="pi"}': ("0x24", "1x21 0x2")}),
    ("TrainerDown", {format_series("trainer_up"): ("0x24", "1x21 0x2")}),
    ("PiTextUnreadable", {format_series("trainer_text_readable"): ("0x24", "1x24")}),
    (
        "PiHot",
        {
            format_series("pi_temperature_celsius", 'source="vcgencmd"'): ("78x24", "77.5x24"),
            format_series("pi_throttle_limit_celsius"): ("80x24", "80x24"),
        },
    ),
    (
        "PiThrottled",
        {
            FLAG_SERIES.format("frequency_capped"): ("1x24", "0x24"),
            FLAG_SERIES.format("throttled"): ("1x24", "0x24"),
            FLAG_SERIES.format("soft_temperature_limit"): ("0x24", "1x24"),
        },
    ),
    ("PiUnderVoltage", {UNDER_VOLTAGE: ("0 1 0x22", "0x24")}),
    ("PiUnderVoltage", {UNDER_VOLTAGE_SINCE_BOOT: ("0 1x23", "1x24")}),
    (
        "PiUnderVoltage",
        {UNDER_VOLTAGE_SINCE_BOOT: ("0 1x23", "1 0x23"), UNDER_VOLTAGE: ("0 1 0x22", "0x24")},
    ),
    (
        "PiLowMemory",
        {
            format_series("pi_memory_available_bytes"): ("49x24", "51x24"),
            format_series("pi_memory_size_bytes"): ("500x24", "500x24"),
        },
    ),
    ("PiLowDisk", {format_series("pi_disk_available_bytes"): ("900000000x24", "1100000000x24")}),
    ("AggregatorDown", {'up{job="aggregator"}': ("0x24", "1x24")}),
    (
        "UpdatesRefused",
        {format_series("device_refused_total", 'reason="absurd"'): ("0 1 2 3x21", "0 1 2x22")},
    ),
    ("UpdatesClipped", {CLIPPED_SERIES: ("0+2x24", "0+1x24"), ROUND_METRIC: ("0+3x24", "0+3x24")}),
    ("UpdatesClipped", {CLIPPED_SERIES: ("0+1x24", "0 1x23"), ROUND_METRIC: ("0+1x24", "0 1x23")}),
    ("TrainingStalled", {QUIET_SECONDS: ("300+5x24", "100+5x24")}),
    ("TrainingStalled", {QUIET_SECONDS: ("900x24", "900x24"), FINISHED_METRIC: ("0x24", "1x24")}),
    (
        "TrainingStalled",
        {QUIET_SECONDS: ("900x24", "900x24"), DEADLINE_SECONDS: ("60x24", "600x24")},
    ),
    (
        "TrainingStalled",
        {QUIET_SECONDS: ("3700x24", "3500x24"), DEADLINE_SECONDS: ("0x24", "0x24")},
    ),
    (
        "TrainingStalled",
        {QUIET_SECONDS: ("900x24", "900x24"), f"{ROUND_METRIC}_seconds": ("200x24", "400x24")},
    ),
]
EXTRA_LABELS = {
    "PiDown": {"job": "pi"},
    "PiUnderVoltage": {"flag": "under_voltage"},
    "AggregatorDown": {"job": "aggregator"},
}


def test_every_alert_has_a_case():
    assert {name for name, _ in CASES} == set(RULES)


@pytest.mark.parametrize(("name", "series"), CASES, ids=[name for name, _ in CASES])
def test_alert_fires_only_past_its_threshold(name, series, tmp_path):
    labels = RULES[name]["labels"] | EXTRA_LABELS.get(name, {})
    labels |= {"device": "pi"} if "device" in next(iter(series)) else {}
    summary = RULES[name]["annotations"]["summary"].replace("{{ $labels.device }}", "pi")
    alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
    tests = [
        {
            "interval": "5s",
            "input_series": [
                {"series": selector, "values": values[index]} for selector, values in series.items()
            ],
            "alert_rule_test": [{"eval_time": "2m", "alertname": name, "exp_alerts": alerts}],
        }
        for index, alerts in enumerate(([alert], []))
    ]
    rules = {"rule_files": [str(PROMETHEUS_DIRECTORY / "alerts.yml")], "evaluation_interval": "5s"}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(rules | {"tests": tests}))
    run_promtool("test", "rules", tmp_path / "test.yml")
