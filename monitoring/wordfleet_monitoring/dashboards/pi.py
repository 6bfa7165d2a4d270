"""The dashboard of one Pi. Its variable displays the Pi's name but interpolates only its ID."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, QueryVariable
from grafana_foundation_sdk.models.dashboard import DashboardLinkType, VariableRefresh, VariableSort

from wordfleet_monitoring.dashboards import panels, promql
from wordfleet_monitoring.dashboards.panels import Query, build_stat_panel, build_timeseries_panel

_PI_SELECTOR = 'pi="$pi"'


def build_pi_dashboard() -> Dashboard:
    pi_variable = (
        QueryVariable("pi")
        .label("Pi")
        .datasource(panels.DATA_SOURCE)
        .query('query_result(max by (device, pi) (up{job="pi"}))')
        .regex(r'/device="(?<text>.*)",\s*pi="(?<value>[0-9a-f]+)"/')
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.NATURAL_ASC)
        .allow_custom_value(False)
    )
    home_link = DashboardLink("Fleet").type(DashboardLinkType.LINK).url("/d/wordfleet-fleet")
    rows = (
        (4, _build_summary_panels()),
        (9, _build_main_panels()),
        (8, _build_training_panels()),
        (7, _build_firmware_panels()),
        (7, _build_system_panels()),
    )
    return (
        panels.build_dashboard("Pi", "wordfleet-pi", *rows)
        .with_variable(pi_variable)
        .link(home_link.keep_time(True))
    )


def _build_query(metric: str, legend: str = "", empty_when_healthy: bool = False) -> Query:
    return Query(f"wordfleet_{metric}{{{_PI_SELECTOR}}}", legend, empty_when_healthy)


def _build_rate_expr(metric: str) -> str:
    return f"rate(wordfleet_{metric}_total{{{_PI_SELECTOR}}}[$__rate_interval])"


def _build_summary_panels() -> list[panels.Panel]:
    temperature = build_stat_panel(
        "Temperature now", "celsius", _build_query("pi_temperature_celsius", "{{source}}")
    )
    return [
        build_stat_panel("State", "none", Query(promql.build_state_query(_PI_SELECTOR))).mappings(
            panels.build_value_mappings(promql.DEVICE_STATES)
        ),
        temperature.thresholds(panels.build_thresholds(promql.TEMPERATURE_COLORS, "green")),
        build_stat_panel(
            "Last epoch", "s", Query(promql.build_epoch_seconds_query(_PI_SELECTOR), "{{kind}}")
        ),
        build_stat_panel(
            "Epochs",
            "none",
            _build_query("trainer_epochs_total"),
            description="Since the trainer started.",
        ),
        build_stat_panel(
            "Missed rounds",
            "none",
            _build_query("device_late_total", "late"),
            _build_query("device_dropped_total", "dropped"),
        ),
        build_stat_panel("Disk free", "decbytes", _build_query("pi_disk_available_bytes")),
    ]


def _build_main_panels() -> list[panels.Panel]:
    temperature = build_timeseries_panel(
        "Temperature",
        "celsius",
        _build_query("pi_temperature_celsius", "chip ({{source}})"),
        _build_query("pi_throttle_limit_celsius", "throttle limit"),
    )
    used_memory_expr = (
        f"wordfleet_pi_memory_size_bytes{{{_PI_SELECTOR}}} - wordfleet_pi_memory_available_bytes"
    )
    ram = build_timeseries_panel(
        "RAM",
        "decbytes",
        Query(used_memory_expr, "in use"),
        _build_query("trainer_memory_bytes", "the trainer"),
        _build_query("pi_swap_used_bytes", "swap in use"),
        _build_query("pi_memory_size_bytes", "all the RAM"),
        description="An emulated Pi shows its host's RAM and swap.",
    )
    epoch_time = build_timeseries_panel(
        "Epoch time",
        "s",
        Query(promql.build_epoch_seconds_query(_PI_SELECTOR), "{{kind}}"),
        description="Training seconds for one pass over this Pi's text.",
    )
    return [
        panels.add_limit_line(temperature, "throttle limit"),
        panels.add_limit_line(ram, "all the RAM").min(0),
        epoch_time.min(0),
    ]


def _build_training_panels() -> list[panels.Panel]:
    phases = Query(_build_rate_expr("trainer_phase_seconds"), "{{phase}}")
    return [
        panels.stack_series(build_timeseries_panel("Time in each phase", "percentunit", phases)),
        build_timeseries_panel(
            "Training speed", "suffix:words/s", _build_query("trainer_words_per_second")
        ).min(0),
        build_timeseries_panel(
            "Resting to cool", "percentunit", Query(_build_rate_expr("trainer_paced_seconds"))
        )
        .min(0)
        .axis_soft_max(1),
        build_timeseries_panel(
            "Accuracy on its validation text",
            "percentunit",
            _build_query("device_top1_ratio", "top-1"),
            _build_query("device_top3_ratio", "top-3"),
        ).min(0),
    ]


def _build_firmware_panels() -> list[panels.Panel]:
    flags = _build_query("pi_throttle_active", "{{flag}} ({{source}})")
    power = _build_query("pi_power_watts", "at least ({{source}})", empty_when_healthy=True)
    no_value_text = "No answer from vcgencmd"
    return [
        # Stacked, because under-voltage sets two flags at once and their lines would overlap.
        panels.stack_series(build_timeseries_panel("Throttle flags", "none", flags))
        .axis_soft_max(2)
        .decimals(0),
        build_timeseries_panel("Clock", "hertz", _build_query("pi_clock_hertz", "{{source}}"))
        .min(0)
        .no_value(no_value_text),
        build_timeseries_panel(
            "Core voltage", "volt", _build_query("pi_core_volts", "{{source}}")
        ).no_value(no_value_text),
        build_timeseries_panel("Power", "watt", power)
        .min(0)
        .no_value("Only a Pi 5 measures its power"),
    ]


def _build_system_panels() -> list[panels.Panel]:
    cpu_expr = _build_rate_expr("pi_cpu_seconds")
    idle_expr = cpu_expr.replace(_PI_SELECTOR, f'{_PI_SELECTOR},mode="idle"')
    wifi = _build_query("pi_wifi_signal_dbm", "{{interface}}", empty_when_healthy=True)
    return [
        build_timeseries_panel(
            "CPU", "percentunit", Query(f"1 - sum({idle_expr}) / sum({cpu_expr})", "busy")
        )
        .min(0)
        .max(1),
        build_timeseries_panel(
            "Traffic",
            "Bps",
            Query(_build_rate_expr("trainer_sent_bytes"), "up"),
            Query(_build_rate_expr("trainer_received_bytes"), "down"),
        ).min(0),
        build_timeseries_panel("WiFi signal", "dBm", wifi).no_value("Not on WiFi"),
        panels.build_alerts_panel(f",{_PI_SELECTOR}"),
    ]
