import re

import pytest

from wordfleet import WordfleetError


def assert_raises_local_message(pattern):
    """As `pytest.raises`, but `pattern` is searched for in the error's `local_message`."""
    return pytest.raises(WordfleetError, check=lambda e: bool(re.search(pattern, e.local_message)))
