"""A whole fleet on this machine: a real aggregator, and a process for each device."""

import contextlib

from wordfleet import recipe_checks
from wordfleet.cpu import count_usable_cores
from wordfleet.data import partitioning
from wordfleet.errors import WordfleetError
from wordfleet.processes import create_temporary_directory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_server.callbacks import CallbackList
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.simulation.device_processes import DeviceProcesses
from wordfleet_server.simulation.experiment import Experiment

_DEFAULT_DEVICE_COUNT = 4


def run_emulation(
    experiment: Experiment, device_count: int | None, prolific: bool, port: int
) -> None:
    writer, recipe, callback = experiment.writer, experiment.recipe, experiment.callback
    stored_metadata = writer.directory.read_metadata() if writer.is_resuming else {}
    device_count, prolific = (
        device_count or stored_metadata.get("devices", _DEFAULT_DEVICE_COUNT),
        prolific or stored_metadata.get("prolific", False),
    )
    if recipe.min_devices > device_count:
        raise WordfleetError(
            f"min_devices is {recipe.min_devices}. Set --devices to at least that."
        )
    recipe_checks.validate_privacy_settings(recipe, device_count)
    with contextlib.ExitStack() as stack:
        graph_cache = stack.enter_context(experiment.open_graph_cache())
        temporary_directory = stack.enter_context(create_temporary_directory())
        device_names = [f"pi{index + 1}" for index in range(device_count)]
        authority = CertificateAuthority(temporary_directory / "keys")
        identities = [authority.issue_device_identity(name) for name in device_names]

        # Imported late, so that the import overlaps with TensorFlow's compilation.
        from wordfleet_server.app import RunConfig, create_server_app
        from wordfleet_server.transport.grid import FleetGrid

        grid = stack.enter_context(
            FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", port)
        )
        callback.on_status("Reading the text")
        text_directories = [temporary_directory / "text" / name for name in device_names]
        corpus_info = partitioning.partition_corpus(
            experiment.corpus, text_directories, prolific, experiment.selection
        )
        metadata = experiment.build_metadata(corpus_info) | {
            "devices": device_count,
            "prolific": prolific,
        }
        processes = stack.enter_context(DeviceProcesses())
        cores_per_device = max(1, count_usable_cores() // device_count)
        for name, identity, text_directory in zip(
            device_names, identities, text_directories, strict=True
        ):
            processes.start_device(
                identity, grid.port, text_directory, temporary_directory / name, cores_per_device
            )
        run_config = RunConfig(
            writer,
            recipe,
            device_count,
            graph_cache,
            metadata,
            ledger=PrivacyLedger.from_corpus(corpus_info),
        )
        grid.run_app(
            create_server_app(run_config, CallbackList(callback, processes)), processes.on_tick
        )
