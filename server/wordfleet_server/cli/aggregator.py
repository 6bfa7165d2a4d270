"""The `aggregator` command."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from wordfleet.errors import WordfleetError
from wordfleet_monitoring import AGGREGATOR_PORT, FLEET_PORT


def aggregator(
    keys: Annotated[Path, Option(help="The aggregator's key directory.")],
    order: Annotated[Path, Option(help="The file that says what to train; it is watched.")],
    runs: Annotated[Path, Option(help="The directory that holds the fleet's runs.")],
    host: Annotated[str, Option(help="The address to listen on.")] = "0.0.0.0",
    port: Annotated[int, Option(min=1, max=65535, help="The port for devices.")] = FLEET_PORT,
    metrics_port: Annotated[
        int, Option(min=1, max=65535, help="The port for Prometheus.")
    ] = AGGREGATOR_PORT,
    exporters: Annotated[
        Path | None, Option(help="The file in which a deploy lists the Pis' exporters.")
    ] = None,
    targets: Annotated[
        Path | None, Option(help="Prometheus's targets file, to keep current as Pis move.")
    ] = None,
) -> None:
    from wordfleet.tls.identity import Identity
    from wordfleet_server.callbacks import CallbackList
    from wordfleet_server.cli.progress import ProgressCallback
    from wordfleet_server.fleet.dispatcher import Dispatcher
    from wordfleet_server.service.daemon import AggregatorDaemon
    from wordfleet_server.service.discovery import TargetDiscovery
    from wordfleet_server.service.metrics import AggregatorMetrics
    from wordfleet_server.transport.grid import FleetGrid

    if exporters and not targets:
        raise WordfleetError("--exporters is only used to write --targets. Give both.")
    identity = Identity(keys)
    # Ctrl-C and SIGTERM are the normal ways to stop an aggregator.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        grid = stack.enter_context(FleetGrid(identity, host, port))
        metrics = AggregatorMetrics(identity, Dispatcher(grid))
        stack.enter_context(metrics.serve_metrics(host, metrics_port))
        if targets:
            TargetDiscovery(identity, grid.get_addresses, exporters, targets).start_updates()
        progress = stack.enter_context(ProgressCallback())
        AggregatorDaemon(
            grid, identity, order, runs, CallbackList(progress, metrics)
        ).serve_forever()
