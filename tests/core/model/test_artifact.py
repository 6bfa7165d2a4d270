import pytest

from wordfleet import Predictor, WordfleetError
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION


def test_loading_a_purged_run_names_the_deletion(tmp_path):
    write_json(tmp_path / "run.json", FORMAT_VERSION, {"purged": True})
    with pytest.raises(WordfleetError, match="deleted from a Pi"):
        Predictor.load(tmp_path)
