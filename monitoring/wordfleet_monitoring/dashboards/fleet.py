"""The home dashboard: training progress, time remaining, and hot, slow or unreachable Pis.

Time series show the fleet's minimum, median and maximum, and the table sorts unhealthy Pis first,
so the layout is the same for 100 Pis as for 2.
"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from wordfleet_monitoring.dashboards import panels, promql
from wordfleet_monitoring.dashboards.panels import (
    Column,
    Query,
    build_stat_panel,
    build_timeseries_panel,
)

_TEMPERATURE = "wordfleet_pi_temperature_celsius"
_WORDS_PER_SECOND = "wordfleet_trainer_words_per_second"
_MISSED_ROUNDS = "wordfleet_device_late_total + wordfleet_device_dropped_total"


def build_fleet_dashboard() -> Dashboard:
    return panels.build_dashboard(
        "Fleet",
        "wordfleet-fleet",
        (4, _build_summary_panels()),
        (8, [*_build_learning_panels(), panels.build_alerts_panel("")]),
        (9, [_build_device_table()]),
        (8, [*_build_distribution_panels(), _build_privacy_panel()]),
        (7, _build_round_panels()),
    )


def _build_summary_panels() -> list[panels.Panel]:
    red_if_nonzero = panels.build_override(
        "thresholds", panels.build_thresholds({1: "red"}, "green").build()
    )
    top1 = Query('wordfleet_run_top1_ratio{split="validation"}')
    remaining_seconds = Query("wordfleet_run_remaining_seconds - wordfleet_run_finished")
    return [
        build_stat_panel("Top-1 on validation text", "percentunit", top1).decimals(1),
        build_stat_panel(
            "Round",
            "none",
            Query("wordfleet_run_round", "played"),
            Query("wordfleet_run_planned_rounds", "at most"),
        ),
        build_stat_panel(
            "Time left, at most",
            "s",
            remaining_seconds,
            description="A run stops once it no longer improves.",
        ).mappings(panels.build_value_mappings({-1: ("finished", "green")})),
        build_stat_panel(
            "Pis",
            "none",
            Query("sum(wordfleet_device_connected)", "connected"),
            Query("sum(1 - wordfleet_device_connected)", "missing"),
        ).override_by_name("missing", [red_if_nonzero]),
        build_stat_panel(
            "Hottest Pi", "celsius", Query(f"topk(1, {_TEMPERATURE})", "{{device}} ({{source}})")
        ).thresholds(panels.build_thresholds(promql.TEMPERATURE_COLORS, "green")),
        build_stat_panel(
            "Slowest Pi", "suffix:words/s", Query(f"bottomk(1, {_WORDS_PER_SECOND})", "{{device}}")
        ),
    ]


def _build_learning_panels() -> list[panels.Panel]:
    return [
        build_timeseries_panel(
            "Accuracy",
            "percentunit",
            Query("wordfleet_run_top1_ratio", "top-1, {{split}}"),
            Query("wordfleet_run_top3_ratio", "top-3, {{split}}"),
        ).min(0),
        build_timeseries_panel(
            "Perplexity", "none", Query("wordfleet_run_perplexity", "{{split}}")
        ).min(0),
        build_timeseries_panel(
            "Loss",
            "suffix:nats",
            Query("wordfleet_run_loss", "{{split}}"),
            description="Training loss is over sampled words, with dropout.",
        ),
    ]


def _build_device_table() -> panels.Panel:
    usage_colors = {0.8: "orange", 0.9: "red"}
    emulated_query = f'0 * {_TEMPERATURE}{{source="emulated"}} + 1 or 0 * {_TEMPERATURE}'
    sensor_labels = {0: ("real", "text"), 1: ("emulated", "purple")}
    wide_column = panels.build_override("custom.minWidth", 200)
    no_decimals = panels.build_override("decimals", 0)
    columns = [
        Column(
            "State",
            promql.build_state_query(),
            "none",
            value_labels=promql.DEVICE_STATES,
            overrides=[wide_column],
        ),
        Column("Temperature", _TEMPERATURE, "celsius", promql.TEMPERATURE_COLORS),
        Column("Sensors", emulated_query, "none", value_labels=sensor_labels),
        Column("Words/s", _WORDS_PER_SECOND, "locale", overrides=[no_decimals]),
        Column("Epoch time", promql.build_epoch_seconds_query(), "s"),
        Column("Missed rounds", _MISSED_ROUNDS, "none", {1: "orange"}),
        Column("Top-1", "wordfleet_device_top1_ratio", "percentunit"),
        Column("RAM used", promql.build_used_fraction_query("memory"), "percentunit", usage_colors),
        Column("Disk used", promql.build_used_fraction_query("disk"), "percentunit", usage_colors),
    ]
    description = (
        "Trouble comes first, and a name opens its page. Top-1 is on the Pi's validation text. "
        "Its epoch time is an estimate until its first epoch ends."
    )
    return panels.build_pi_table("Every Pi", columns, description)


def _build_distribution_panels() -> list[panels.Panel]:
    def build_quantile_queries(expr: str, group_label: str = "") -> list[Query]:
        legend_suffix = f" ({{{{{group_label}}}}})" if group_label else ""
        return [
            Query(f"quantile by ({group_label}) ({quantile}, {expr})", legend + legend_suffix)
            for quantile, legend in ((1, "highest"), (0.5, "median"), (0, "lowest"))
        ]

    limit = Query("min(wordfleet_pi_throttle_limit_celsius)", "throttle limit")
    temperature_panel = build_timeseries_panel(
        "Temperature", "celsius", *build_quantile_queries(_TEMPERATURE, "source"), limit
    )
    return [
        panels.add_limit_line(temperature_panel, limit.legend),
        build_timeseries_panel(
            "Epoch time", "s", *build_quantile_queries(promql.build_epoch_seconds_query(), "kind")
        ).min(0),
        build_timeseries_panel(
            "Trainers' memory",
            "decbytes",
            *build_quantile_queries("wordfleet_trainer_memory_bytes"),
        ).min(0),
    ]


def _build_privacy_panel() -> panels.Panel:
    epsilon = Query("wordfleet_run_epsilon", "ε", empty_when_healthy=True)
    description = "A run with differential privacy withholds its scores, times and traffic."
    panel = build_timeseries_panel("Privacy spent", "none", epsilon, description=description)
    return panel.min(0).no_value("This run has no differential privacy")


def _build_round_panels() -> list[panels.Panel]:
    return [
        build_timeseries_panel("Round time", "s", Query("wordfleet_run_round_seconds")).min(0),
        build_timeseries_panel(
            "Cohort",
            "none",
            Query("wordfleet_run_cohort_devices", "updates used"),
            Query("count(wordfleet_device_connected)", "Pis in the fleet"),
        )
        .min(0)
        .decimals(0),
        build_timeseries_panel(
            "Faults in this run",
            "none",
            Query("sum(wordfleet_device_late_total)", "stragglers"),
            Query("sum(wordfleet_device_dropped_total)", "dropped updates"),
            Query("sum(wordfleet_device_refused_total)", "of which refused"),
            Query("sum(wordfleet_device_clipped_total)", "clipped, but used"),
        )
        .min(0)
        .axis_soft_max(4)
        .decimals(0),
        build_timeseries_panel(
            "Traffic",
            "Bps",
            Query("rate(wordfleet_run_bytes_total[$__rate_interval])", "{{direction}}"),
        ).min(0),
    ]
