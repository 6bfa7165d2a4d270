"""A Pi's exporter: runs every collector and reports the success of each."""

import sys
import threading
from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules

from prometheus_client import Metric
from prometheus_client.registry import Collector

from wordfleet.tls.identity import Identity
from wordfleet_monitoring import collectors
from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.http_server import MetricsServer
from wordfleet_monitoring.samples import build_labeled_metric


class Exporter(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board
        self._collectors = {
            name: import_module(f"{collectors.__name__}.{name}").collect
            for _, name, _ in iter_modules(collectors.__path__)
        }
        self._scrape_lock = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        metrics: list[Metric] = []
        success_by_collector = {}
        with self._scrape_lock:
            for name, collect in self._collectors.items():
                try:
                    collected = [metric for metric in collect(self._board) if metric.samples]
                except (OSError, ValueError):
                    collected = []
                success_by_collector[name] = bool(collected)
                metrics += collected
        help_text = "Whether the collector returned any sample."
        return [
            *metrics,
            build_labeled_metric("collector_success", help_text, "collector", success_by_collector),
        ]


def serve_metrics(board: Board, identity: Identity, host: str, port: int) -> None:
    with MetricsServer(Exporter(board), identity, host, port) as server:
        print(f"Serving metrics on port {port}, read from {board.source}.", file=sys.stderr)
        server.serve_forever(poll_interval=60)
