"""The `wordfleet device` command."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from wordfleet.cli.options import (
    AuthorColumnOption,
    EveryoneOption,
    OwnerOption,
    TextColumnOption,
    build_device_selection,
)


def device(
    aggregator: Annotated[str, Option(help="The aggregator's HOST or HOST:PORT.")],
    keys: Annotated[Path, Option(help="This device's key directory.")],
    text: Annotated[
        Path, Option(help="The file or directory to learn from. It is never modified.")
    ],
    state: Annotated[Path, Option(help="A directory for the splits and the model in use.")],
    cores: Annotated[int, Option(min=0, help="Cores to train on; 0 for all available.")] = 0,
    status: Annotated[
        Path | None,
        Option(help="A directory in RAM, shared with the exporter and the health check."),
    ] = None,
    owner: OwnerOption = None,
    everyone: EveryoneOption = False,
    author_column: AuthorColumnOption = None,
    text_column: TextColumnOption = None,
    suggest_port: Annotated[
        int,
        Option(min=0, max=65535, help="Serve suggestions on this port of 127.0.0.1; 0 for off."),
    ] = 0,
    secure_only: Annotated[
        bool, Option("--secure-only", help="Take part only in runs with secure aggregation.")
    ] = False,
    tethered: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    from wordfleet_client.import_stubs import stub_unused_modules

    stub_unused_modules()
    from wordfleet.cpu import count_usable_cores
    from wordfleet.processes import exit_with_parent
    from wordfleet.tls.identity import Identity
    from wordfleet_client import transport
    from wordfleet_client.app import DeviceApp
    from wordfleet_client.memory import configure_allocator
    from wordfleet_client.periodic_tasks import run_periodically
    from wordfleet_client.status import StatusReporter
    from wordfleet_monitoring import FLEET_PORT

    configure_allocator()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wordfleet_client").setLevel(logging.INFO)
    if tethered:
        exit_with_parent()
    identity, status_reporter = Identity(keys), StatusReporter(status)
    cores = cores or count_usable_cores()
    address = aggregator if ":" in aggregator else f"{aggregator}:{FLEET_PORT}"
    selection = build_device_selection(owner, everyone, author_column, text_column)
    with suppress(OSError):  # The first read of the text reports the error.
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
    device_app = DeviceApp(
        identity.name, text, state, cores, status_reporter, selection, secure_only
    )
    selector = device_app.model_selector
    # SIGINT and SIGTERM raise KeyboardInterrupt, which is a normal shutdown.
    with (
        suppress(KeyboardInterrupt),
        status_reporter.publish_status(cores),
        ExitStack() as services,
    ):
        tasks: list[Callable[[], object]] = [selector.revert_if_revoked]
        services.enter_context(device_app.dataset_loader.poll_in_background())
        if suggest_port:
            from wordfleet_client.serving.http_server import serve_suggestions
            from wordfleet_client.serving.suggestions import SuggestionService, is_text_owner

            personalized_service = SuggestionService(selector.get_model, device_app.dataset_loader)
            shared_service = SuggestionService(selector.get_model)
            tasks += [
                personalized_service.release_replaced_model,
                shared_service.release_replaced_model,
            ]
            is_owner = partial(is_text_owner, text_path=text)
            services.enter_context(
                serve_suggestions(
                    suggest_port,
                    personalized_service.handle_request,
                    shared_service.handle_request,
                    is_owner,
                )
            )
        # Two threads, so that a deletion never waits for a comparison.
        services.enter_context(run_periodically(tasks))
        services.enter_context(run_periodically([selector.compare_with_base]))
        if tethered:
            # Raise a dataset error for the parent process to report, instead of retrying.
            device_app.dataset_loader.refresh_dataset()
        device_app.dataset_loader.wait_until_readable()
        transport.serve_requests(device_app.app, address, identity, status_reporter)
