"""Writes fixtures of this version's stored formats: `python -m tests.stored.make NAME`.

Run it when a format's version increases. Never change or remove an existing fixture directory. The
keys in the fixtures are generated for the tests and belong to no fleet.
"""

import json
import shutil
import sys
from pathlib import Path

from tests.stored.fleet_fixtures import write_fleet_fixtures
from tests.support import run_wordfleet, write_corpus
from wordfleet import Predictor
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_server.privacy.ledger import PrivacyLedger

SETTINGS = ["embedding=8", "hidden=16", "batch_size=8", "window=5", "warm_start_words=0"]
PROMPTS = ["", "The sailor ran to the ", "on fr"]


def write_fixtures(directory):
    directory.mkdir()
    corpus = write_corpus(directory / "text.jsonl", author_count=1, messages_per_author=150)
    options = [corpus, "--json", *(f"--set={setting}" for setting in SETTINGS), "--out"]
    expected = {}
    for name, command in {
        "run": ["emulate", "--devices=2", "--rounds=20", "--set=patience=0"],
        "ngram": ["baseline", "ngram"],
    }.items():
        result = run_wordfleet(*command, *options, run_directory := directory / name).json
        for disposable_file in (
            *run_directory.glob(".*"),
            *run_directory.glob("report*"),
            *run_directory.glob("*.previous.*"),
        ):
            disposable_file.unlink()
        metadata_file = run_directory / "run.json"
        metadata_file.write_text(
            metadata_file.read_text().replace(str(corpus.resolve()), corpus.name)
        )
        suggestions = {prompt: Predictor.load(run_directory).suggest(prompt) for prompt in PROMPTS}
        expected[name] = {"top1": result["top1"], "suggestions": suggestions}

    # Loading the text in two stages gives splits that differ from a new device's.
    lines, state_directory = corpus.read_text().splitlines(keepends=True), directory / "device"
    for line_count in (100, len(lines)):
        corpus.write_text("".join(lines[:line_count]))
        expected["words"] = LocalDataset(corpus, state_directory / "cache").words_by_split
    for file in (state_directory / "cache").iterdir():
        if not file.name.startswith("splits."):  # The other files are rebuilt at each start.
            shutil.rmtree(file) if file.is_dir() else file.unlink()
    shutil.copy(directory / "run" / "model.safetensors", state_directory)

    authority = CertificateAuthority(directory / "keys")
    authority.issue_device_identity("pi")
    authority.issue_scraper_identity()
    TrainingJob("stored", Recipe.load().with_overrides(SETTINGS)).save(directory / "order.json")
    (ledger := PrivacyLedger.from_fleet(directory)).register_run("stored", 2.0, 1.0)
    ledger.record_release("stored")
    for lock_file in directory.glob(".*"):
        lock_file.unlink()
    (directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    write_fleet_fixtures(directory / "scenarios")


if __name__ == "__main__":
    write_fixtures(Path(__file__).with_name(sys.argv[1]))
