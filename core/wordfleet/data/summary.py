"""Totals and skipped files of a Pi's text, with no file content, so that they may leave the Pi.

A deploy runs `python -m wordfleet.data.summary PATH [SELECTION_JSON]` there.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.readers import archives, directories
from wordfleet.readers.selection import Selection


def summarize_text(
    source: Path, selection: Selection | None, local_details: bool = False
) -> dict[str, Any]:
    """Return `words`, `messages` and `problems`. If `selection` is None, no message is read.

    With `local_details`, problems may name authors, and the result must stay on this machine.
    """
    try:
        unsupported = list_unsupported_files(source)
        if selection is None:
            return {"words": None, "messages": None, "problems": unsupported}
        from wordfleet.data.inspection import inspect_corpus

        totals = inspect_corpus(source, selection, local_details=local_details)
    except WordfleetError as error:
        problem = error.local_message if local_details else str(error)
        return {"words": 0, "messages": 0, "problems": [problem]}
    problems = [file["problem"] for file in totals["files"] if file["problem"]]
    return {
        "words": totals["words"],
        "messages": totals["messages"],
        "problems": problems + unsupported,
    }


def list_unsupported_files(source: Path) -> list[str]:
    """Return one line for each file or zip member that is skipped for its format."""
    return [
        f"{name} is skipped: unsupported format."
        for name, reason in _scan_files(source)
        if reason == directories.OTHER_FORMAT
    ]


def _scan_files(source: Path) -> Iterator[tuple[str, str | None]]:
    for path, reason in directories.scan_directory(source):
        yield str(path), reason
        if not reason and archives.get_content_suffix(path.name) == ".zip":
            # `inspect_corpus` reports a zip file that cannot be opened.
            with suppress(WordfleetError), archives.ZipArchive(path) as archive:
                for member, member_reason in directories.scan_zip(path.name, archive):
                    yield f"{path}/{member}", member_reason


if __name__ == "__main__":
    _selection = Selection(**json.loads(sys.argv[2])) if sys.argv[2:] else None
    print(json.dumps(summarize_text(Path(sys.argv[1]), _selection)))
