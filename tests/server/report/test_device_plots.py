import pytest

from wordfleet_server.report import devices as device_plots

TELEMETRY = {"words": 600, "train_seconds": 2, "epoch_estimate_seconds": 250}


@pytest.mark.parametrize(("device_count", "legend_count"), [(2, 1), (100, 0)])
def test_plots_indicate_a_missing_sensor_and_an_estimated_epoch_time(device_count, legend_count):
    by_device = {f"pi{index}": TELEMETRY for index in range(device_count)} | {
        "only scored": {"validation": {}}
    }
    histories = device_plots.build_device_histories([{"round": 1, "by_device": by_device}])
    assert {
        (history.words_per_second, history.epoch_time_text, history.max_temperature_text)
        for history in histories
    } == {(300, "250 s (estimate)", "no sensor")}
    figure = device_plots.plot_device_telemetry(histories)
    temperature_axes, epoch_axes, *_ = figure.axes
    assert [text.get_text() for text in temperature_axes.texts] == [
        "No device is a Pi with a sensor."
    ]
    assert ("estimate" in epoch_axes.get_title(), len(figure.legends)) == (True, legend_count)
