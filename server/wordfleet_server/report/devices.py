"""Per-device telemetry in a report: temperature, memory and epoch times."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS
from wordfleet_server.report.plotting import (
    COLORS,
    LineStyle,
    add_legend,
    create_subplots,
    create_tick_locator,
    plot_line,
)

_PLOTTED_KEYS = (
    "celsius",
    "memory_bytes",
    "ram_used_bytes",
    "epoch_seconds",
    "epoch_estimate_seconds",
)


@dataclass(frozen=True)
class DeviceHistory:
    """`round_telemetry` has one entry for each round that aggregated the device's update."""

    name: str
    round_telemetry: list[dict[str, Any]]

    def get_values(self, key: str) -> list[float]:
        return [telemetry[key] for telemetry in self.round_telemetry if key in telemetry]

    def get_round_numbers(self, key: str) -> list[int]:
        return [telemetry["round"] for telemetry in self.round_telemetry if key in telemetry]

    def compute_totals(self) -> dict[str, Any]:
        epoch_times = self.get_values("epoch_seconds")
        return {
            "rounds": len(self.round_telemetry),
            "trained_words": sum(self.get_values("words")),
            "train_seconds": sum(self.get_values("train_seconds")),
            "paced_seconds": sum(self.get_values("paced_seconds")),
            "median_epoch_seconds": median(epoch_times) if epoch_times else None,
            "most_celsius": max(self.get_values("celsius"), default=None),
            "emulated": any(self.get_values("emulated")),
            "most_memory_bytes": max(self.get_values("memory_bytes"), default=None),
            "most_ram_used_bytes": max(self.get_values("ram_used_bytes"), default=None),
        }

    @property
    def has_telemetry(self) -> bool:
        return any(key in telemetry for telemetry in self.round_telemetry for key in _PLOTTED_KEYS)

    @property
    def words_per_second(self) -> float:
        seconds = sum(self.get_values("train_seconds"))
        return sum(self.get_values("words")) / seconds if seconds else 0

    @property
    def epoch_time_text(self) -> str:
        if epoch_times := self.get_values("epoch_seconds"):
            return f"{_format_seconds(median(epoch_times))} s"
        estimates = self.get_values("epoch_estimate_seconds")
        return f"{_format_seconds(estimates[-1])} s (estimate)" if estimates else "–"

    @property
    def max_temperature_text(self) -> str:
        note = " (emulated)" if self.get_values("emulated") else ""
        return (
            f"{max(values):.1f} °C{note}" if (values := self.get_values("celsius")) else "no sensor"
        )

    @property
    def max_memory_text(self) -> str:
        return f"{max(values) / 1e6:.0f} MB" if (values := self.get_values("memory_bytes")) else "–"


def build_device_histories(records: Sequence[dict[str, Any]]) -> list[DeviceHistory]:
    telemetry_by_device = defaultdict(list)
    for record in records:
        for name, telemetry in record.get("by_device", {}).items():
            if "train_seconds" in telemetry:
                telemetry_by_device[name].append(telemetry | {"round": record["round"]})
    return [DeviceHistory(name, telemetry_by_device[name]) for name in sorted(telemetry_by_device)]


def plot_device_telemetry(devices: Sequence[DeviceHistory]) -> Figure:
    figure, ((temperature_axes, epoch_axes), (memory_axes, ram_axes)) = create_subplots(2, 2, 6)
    # With more devices than `COLORS`, all use one style, and only the table lists their names.
    has_distinct_colors = len(devices) <= len(COLORS)
    legend_entries = []
    for index, device in enumerate(devices):
        style: LineStyle = (
            {"color": COLORS[index]} if has_distinct_colors else {"color": "C0", "alpha": 0.3}
        )
        for axes, key, scale in (
            (temperature_axes, "celsius", 1),
            (memory_axes, "memory_bytes", 1e6),
            (ram_axes, "ram_used_bytes", 1e6),
        ):
            if values := [value / scale for value in device.get_values(key)]:
                plot_line(axes, device.get_round_numbers(key), values, **style)
        if epoch_times := device.get_values("epoch_seconds"):
            plot_line(epoch_axes, range(1, len(epoch_times) + 1), epoch_times, **style)
        elif estimates := device.get_values("epoch_estimate_seconds"):
            epoch_axes.plot([1], estimates[-1:], "o", fillstyle="none", **style)
        legend_entries.append((device.name, style))

    has_estimates = any(not device.get_values("epoch_seconds") for device in devices)
    title = "Epoch time" + " (a ring is an estimate)" * has_estimates
    epoch_axes.set(title=title, xlabel="epoch", ylabel="seconds of training")
    memory_axes.set(title="The trainer's memory", xlabel="round", ylabel="MB")
    ram_axes.set(title="RAM in use on its machine", xlabel="round", ylabel="MB")
    for axes in (epoch_axes, memory_axes, ram_axes):
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    for axes in figure.axes:
        axes.xaxis.set_major_locator(create_tick_locator())
    _label_temperature_axes(temperature_axes, devices)
    if has_distinct_colors:
        add_legend(figure, legend_entries)
    return figure


def _label_temperature_axes(axes: Axes, devices: Sequence[DeviceHistory]) -> None:
    is_emulated = any(device.get_values("emulated") for device in devices)
    axes.set_title("Temperature" + " (emulated)" * is_emulated)
    if any(device.get_values("celsius") for device in devices):
        limit_line = axes.axhline(THROTTLE_CELSIUS, color="0.3", linestyle="--")
        axes.legend([limit_line], ["throttle limit"], frameon=False)
        axes.set(xlabel="round", ylabel="°C")
    else:
        axes.text(0.5, 0.5, "No device is a Pi with a sensor.", ha="center", color="0.4")
        axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1))


def _format_seconds(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}"
