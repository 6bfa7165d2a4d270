"""`python -m wordfleet_monitoring`: the exporter and the health checks.

Both run continuously on a small device, so this entry point imports neither Typer nor NumPy.
"""

import argparse
import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.tls.identity import Identity
from wordfleet_monitoring import AGGREGATOR_PORT, EXPORTER_PORT, FLEET_PORT, health


def main() -> None:
    options = build_parser().parse_args()
    try:
        options.command(options)
    except WordfleetError as error:
        sys.exit(f"Error: {error}")


def _run_exporter(options: argparse.Namespace) -> None:
    from wordfleet_monitoring import exporter
    from wordfleet_monitoring.hardware import emulated
    from wordfleet_monitoring.hardware.board import Board

    if not options.disk.exists():
        raise WordfleetError(f"--disk {options.disk} does not exist. Pass a path on the Pi's disk.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        board = Board(options.status, options.disk)
        if options.emulate:
            board = emulated.start_emulation(
                board, emulated.ThermalModel(options.full_load_celsius)
            )
        exporter.serve_metrics(board, Identity(options.keys), options.host, options.port)


def _run_health_check(options: argparse.Namespace) -> None:
    if options.part == "trainer":
        result = health.check_trainer(options.status)
    elif options.part == "exporter":
        result = health.check_exporter(Identity(options.keys), options.port)
    else:
        result = health.check_aggregator(Identity(options.keys), options.port, options.device_port)
    print(json.dumps(result) if options.json else result["reason"])
    sys.exit(0 if result["healthy"] else 1)


def parse_port(text: str) -> int:
    if not 0 < int(text) < 1 << 16:
        raise ValueError
    return int(text)


def parse_celsius(text: str) -> float:
    if not 0 <= float(text) <= 200:
        raise ValueError
    return float(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m wordfleet_monitoring")
    commands = parser.add_subparsers(required=True)
    exporter = commands.add_parser("exporter", help="Serve this Pi's metrics to the aggregator.")
    exporter.set_defaults(command=_run_exporter)
    health_parser = commands.add_parser(
        "health", help="Exit with 0 if a component is healthy; otherwise print why."
    )
    health_parser.set_defaults(command=_run_health_check)
    components = health_parser.add_subparsers(dest="part", required=True)
    check_trainer, check_exporter, check_aggregator = map(
        components.add_parser, ("trainer", "exporter", "aggregator")
    )
    for subparser in (exporter, check_trainer):
        subparser.add_argument("--status", type=Path, required=True, help="The trainer's --status.")
    for subparser in (exporter, check_exporter, check_aggregator):
        subparser.add_argument(
            "--keys", type=Path, required=True, help="This machine's key directory."
        )
        default_port = AGGREGATOR_PORT if subparser is check_aggregator else EXPORTER_PORT
        subparser.add_argument(
            "--port", type=parse_port, default=default_port, help="The port for metrics."
        )
    for subparser in (check_trainer, check_exporter, check_aggregator):
        subparser.add_argument("--json", action="store_true", help="Print one JSON object.")
    check_aggregator.add_argument(
        "--device-port", type=parse_port, default=FLEET_PORT, help="The port for devices."
    )
    exporter.add_argument("--host", default="0.0.0.0", help="The address to listen on.")
    exporter.add_argument("--disk", type=Path, default="/", help="A path on the disk to report.")
    exporter.add_argument("--emulate", action="store_true", help="Use the emulated vcgencmd.")
    exporter.add_argument(
        "--full-load-celsius",
        type=parse_celsius,
        default=70,
        help="The emulated chip's steady-state temperature at full load.",
    )
    return parser


if __name__ == "__main__":
    main()
