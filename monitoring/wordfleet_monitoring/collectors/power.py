"""A Pi 5's power, from the current and voltage of each rail."""

import re
from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    output = board.vcgencmd.run_command("pmic_read_adc")
    amperes = dict(re.findall(r"(\w+)_A current\(\d+\)=([\d.]+)A", output))
    volts = dict(re.findall(r"(\w+)_V volt\(\d+\)=([\d.]+)V", output))
    if rails := sorted(amperes.keys() & volts.keys()):
        watts = sum(float(amperes[rail]) * float(volts[rail]) for rail in rails)
        help_text = "Summed over the measured rails: a lower bound, without USB."
        yield one("pi_power_watts", help_text, watts, source=board.source)
