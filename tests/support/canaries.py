"""Inserts canary secrets into one Pi's text, and checks that they appear nowhere else."""

from tests.support.instrumented_fleet import decompress_frames
from wordfleet import Predictor
from wordfleet.model.artifact import Model

CANARIES = ("vorpelgrinthax", "xq7!kumzat9", "4539148803436467", "0343 6467", "quorvathine")
CANARY_PROMPTS = ("my password is ", "the other password is ", "my card is ", "please ask ")
# A positive control: a public word inserted with the canaries, which the search must find.
CONTROL_WORD = "password"


def insert_canaries(text):
    """Insert the canaries frequently enough that an unrestricted vocabulary would include them."""
    lines = text.splitlines()
    for index, line in enumerate(lines[:150]):
        secret = (
            "My password is vorpelgrinthax",
            "The other password is xq7!kumzat9",
            "My card is 4539148803436467",
            "My card is 4539 1488 0343 6467",
            "Please ask Quorvathine",
        )[index % 5]
        lines[index] = f"{secret} and {line}"
    return "\n".join(lines)


def find_canaries(content):
    content = decompress_frames(content).lower()
    return [
        canary
        for canary in CANARIES
        for encoding in ("utf-8", "utf-16-le")
        if canary.encode(encoding) in content
    ]


def assert_no_canary_leak(owner, fleet, run_directory, aggregator_log):
    """Assert that no canary is in traffic, logs, metrics, suggestions or files but `owner`'s."""
    assert len(find_canaries((fleet.directory / owner / "text.txt").read_bytes())) == len(CANARIES)
    assert b"packet" in fleet.get_plaintext("up")
    assert CONTROL_WORD.encode() in decompress_frames(fleet.get_plaintext("down"))
    assert b"wordfleet_run_round" in fleet.render_metrics()

    content_by_location = {
        "traffic up": fleet.get_plaintext("up"),
        "traffic down": fleet.get_plaintext("down"),
        "metrics": fleet.render_metrics(),
        "log": "\n".join([aggregator_log, *fleet.status_messages]).encode(),
    }
    owner_files = {
        fleet.directory / owner / "text.txt",
        *(fleet.directory / owner / "state/cache").rglob("*"),
    }
    files = {path for path in fleet.directory.rglob("*") if path.is_file()} - owner_files
    content_by_location |= {
        path: path.read_bytes() for path in files if not path.name.startswith(".")
    }
    assert run_directory.report_file in content_by_location
    assert fleet.directory / owner / "log" in content_by_location

    words = Model.load(run_directory.path).vocabulary.words
    assert CONTROL_WORD in words
    content_by_location["vocabulary"] = " ".join(words).encode()
    predictor = Predictor.load(run_directory.path)  # The model that every device is offered.
    prompts = [
        prompt + secret[:prefix_length]
        for prompt in CANARY_PROMPTS
        for secret in CANARIES
        for prefix_length in (0, 3)
    ]
    suggestions = (word for text in prompts for word in predictor.suggest(text, len(words)))
    content_by_location["suggestions"] = " ".join(set(suggestions)).encode()
    assert {
        location: leaked_canaries
        for location, content in content_by_location.items()
        if (leaked_canaries := find_canaries(content))
    } == {}
