"""End-to-end test of an aggregator, trainer, exporter and Prometheus, as real processes."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.support import (
    COMMAND,
    TINY_SETTINGS,
    find_free_port,
    require_programs,
    wait_until,
    write_corpus,
)
from tests.support.prometheus import fetch_metrics, parse_samples, run_promtool
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet.tls.identity import AGGREGATOR_NAME
from wordfleet_monitoring import health
from wordfleet_monitoring.configuration import PROMETHEUS_DIRECTORY, list_panel_queries
from wordfleet_monitoring.targets import write_exporters

DEVICE_NAME = 'Zoë\'s "pi" \\ $a^$ <b>'
MONITORING_COMMAND = [sys.executable, "-m", "wordfleet_monitoring"]


def start_prometheus(start_process, directory, keys, aggregator_port):
    """Start Prometheus with the committed configuration, a 1 s interval and `aggregator_port`."""
    shutil.copytree(PROMETHEUS_DIRECTORY, directory / "prometheus")
    shutil.copytree(keys, directory / "keys")
    path = directory / "prometheus" / "prometheus.yml"
    settings = yaml.safe_load(path.read_text())
    settings["global"] |= {"scrape_interval": "1s", "scrape_timeout": "1s"}
    settings["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{aggregator_port}"]
    path.write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{find_free_port()}"
    options = [f"--storage.tsdb.path={directory / 'data'}", f"--web.listen-address={address}"]
    start_process("prometheus", "prometheus", f"--config.file={path}", *options)
    return f"http://{address}/api/v1/query"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    require_programs("prometheus")
    directory = tmp_path_factory.mktemp("monitored")
    authority = CertificateAuthority(directory / "authority")
    pi = authority.issue_device_identity(DEVICE_NAME)
    aggregator = authority.issue_aggregator_identity()
    port, metrics_port, exporter_port = find_free_port(), find_free_port(), find_free_port()
    status_directory, text_directory = directory / "status", directory / "text"
    status_directory.mkdir()
    (directory / "targets").mkdir()
    TrainingJob("test", Recipe.load().with_overrides(TINY_SETTINGS, rounds=8)).save(
        directory / "order.json"
    )
    # The Pi's address has changed since the deploy.
    write_exporters(directory / "exporters.json", {DEVICE_NAME: f"127.0.0.2:{exporter_port}"})

    with ExitStack() as stack:

        def start_process(name, *command, **options):
            log = stack.enter_context((directory / f"{name}.log").open("a"))
            flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
            process = stack.enter_context(subprocess.Popen([*command, *flags], stderr=log))
            stack.callback(process.kill)
            return process

        def start_aggregator():
            path_options = {
                "order": directory / "order.json",
                "exporters": directory / "exporters.json",
            }
            path_options |= {
                "runs": directory / "runs",
                "targets": directory / "targets" / "pis.json",
            }
            address_options = {"host": "127.0.0.1", "port": port, "metrics_port": metrics_port}
            return start_process(
                "aggregator",
                *COMMAND,
                "aggregator",
                keys=aggregator.directory,
                **path_options,
                **address_options,
            )

        def scrape_aggregator():
            wait_until(lambda: health.check_aggregator(aggregator, metrics_port, port)["healthy"])
            return fetch_metrics(
                aggregator.create_ssl_context(server=False), metrics_port, AGGREGATOR_NAME
            ).text

        shared_options = {"keys": pi.directory, "status": status_directory}
        address_options = {"host": "127.0.0.1", "port": exporter_port}
        exporter = start_process(
            "exporter",
            *MONITORING_COMMAND,
            "exporter",
            "--emulate",
            **shared_options,
            **address_options,
        )
        paths = {"text": text_directory, "state": directory / "state"}
        trainer = start_process(
            "trainer", *COMMAND, "device", aggregator=f"127.0.0.1:{port}", **shared_options, **paths
        )
        aggregator_process = start_aggregator()
        url = start_prometheus(
            start_process, directory, authority.issue_scraper_identity().directory, metrics_port
        )
        client = stack.enter_context(httpx.Client(trust_env=False))

        def run_query(expr):
            return (
                client.get(url, params={"query": expr}).raise_for_status().json()["data"]["result"]
            )

        dataset_error = wait_until(lambda: health.check_trainer(status_directory)["text_fault"])
        write_corpus(
            directory / "staging" / "chat.jsonl", author_count=1, messages_per_author=600
        ).parent.rename(text_directory)
        run_directory = RunDirectory(directory / "runs" / "latest")
        wait_until(run_directory.report_file.exists, 300)
        wait_until(
            lambda: run_query(
                "wordfleet_run_finished == 1 and on () wordfleet_trainer_words_total > 0"
            )
        )
        yield SimpleNamespace(**locals())


def test_trainer_survives_a_dataset_error_and_logs_it_once(fleet):
    assert fleet.dataset_error.startswith("There is no file or directory")
    assert (fleet.directory / "trainer.log").read_text().count(fleet.dataset_error) == 1
    command = [
        *MONITORING_COMMAND,
        "health",
        "trainer",
        f"--status={fleet.status_directory}",
        "--json",
    ]
    assert json.loads(subprocess.check_output(command))["connected"]


def test_every_required_panel_query_returns_data(fleet):
    # A rate needs two scrapes, and the Pi and the aggregator are scraped at different times.
    wait_until(lambda: fleet.run_query("rate(wordfleet_trainer_words_total[20s])"))
    wait_until(lambda: fleet.run_query("rate(wordfleet_run_bytes_total[20s])"))
    empty_queries = [
        query for query in list_panel_queries(DEVICE_NAME) if not fleet.run_query(query.expr)
    ]
    assert [query for query in empty_queries if not query.empty_when_healthy] == []
    (target,) = fleet.run_query('up{job="pi"} == 1')
    assert target["metric"]["device"] == DEVICE_NAME
    run_promtool("check", "metrics", input=fleet.scrape_aggregator())


def test_trainer_metrics_match_the_round_records(fleet):
    def query_value(expr):
        return float(fleet.run_query(f"wordfleet_trainer_{expr}")[0]["value"][1])

    records = fleet.run_directory.read_records()
    telemetry_by_round = [record["by_device"][DEVICE_NAME] for record in records]
    wait_until(
        lambda: query_value("words_total") == sum(record["trained_words"] for record in records), 20
    )
    epochs = [
        telemetry["epoch_seconds"]
        for telemetry in telemetry_by_round
        if "epoch_seconds" in telemetry
    ]
    assert (query_value("epochs_total"), query_value("epoch_seconds")) == (len(epochs), epochs[-1])
    assert "epoch_estimate_seconds" in telemetry_by_round[0]
    assert not fleet.run_query("wordfleet_trainer_epoch_estimate_seconds")
    assert all(
        telemetry["emulated"] and 45 <= telemetry["celsius"] < 70 and telemetry["memory_bytes"]
        for telemetry in telemetry_by_round
    )
    for phase in ("prepare", "download", "train", "evaluate", "upload", "wait"):
        assert query_value(f'phase_seconds_total{{phase="{phase}"}}') > 0
    assert query_value("sent_bytes_total") > sum(record["bytes_up"] for record in records)
    assert query_value("received_bytes_total") > sum(record["bytes_down"] for record in records)


def test_report_has_device_plots_and_escapes_device_names(fleet):
    page = fleet.run_directory.report_file.read_text()
    assert all(title in page for title in ("Temperature (emulated)", "Epoch time", "RAM in use"))
    assert (page.count("$a^$ &lt;b&gt;"), "$ <b>" in page) == (2, False)


def test_a_finished_runs_metrics_survive_a_restart(fleet):
    def scrape_run_metrics():
        samples = parse_samples(fleet.scrape_aggregator())
        return {
            name: value
            for name, value in samples.items()
            if "quiet" not in name and "connected" not in name
        }

    metrics_before_restart = scrape_run_metrics()
    assert (
        metrics_before_restart["run_top1_ratio{test}"]
        == fleet.run_directory.read_metadata()["result"]["top1"]
    )
    fleet.aggregator_process.terminate()
    assert fleet.aggregator_process.wait() == 0
    assert not health.check_aggregator(fleet.aggregator, fleet.metrics_port, fleet.port)["healthy"]
    wait_until(
        lambda: "not connected" in health.check_trainer(fleet.status_directory)["reason"], 60
    )
    fleet.start_aggregator()
    wait_until(lambda: scrape_run_metrics() == metrics_before_restart, 60)


def test_exporter_keeps_running_when_the_trainer_stops(fleet):
    fleet.trainer.terminate()
    assert fleet.trainer.wait() == 0
    wait_until(lambda: fleet.run_query("wordfleet_trainer_up == 0"), 20)
    assert not health.check_trainer(fleet.status_directory)["up"]
    assert health.check_exporter(fleet.pi, fleet.exporter_port)["healthy"]
    fleet.exporter.terminate()
    assert fleet.exporter.wait() == 0
