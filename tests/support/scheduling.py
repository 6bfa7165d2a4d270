"""Assigns tests to pytest-xdist workers, for `--dist loadgroup`.

A module stays on one worker, since its tests share fixtures and may depend on their order.
"""

import pytest

# These share Docker, the network namespaces or Ray, so they never run concurrently.
_SYSTEM_TEST_PREFIXES = ("tests/deploy/", "tests/server/simulation/workers/test_ray_pool.py")


def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    # The system tests are the longest group, so they start first.
    items.sort(key=lambda item: not _is_system_test(item))
    for item in items:
        group = "system" if _is_system_test(item) else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def _is_system_test(item):
    return item.nodeid.startswith(_SYSTEM_TEST_PREFIXES)
