"""Keeps libraries that a device never calls out of its memory.

Flower imports gRPC for transports that a device does not use, and httpx imports its command-line
interface. Together they take about 12 MB. This relies on the pinned version of Flower.
"""

import sys
from types import ModuleType
from typing import NoReturn

_UNUSED_MODULES = ("grpc", "flwr.proto.transport_pb2_grpc", "httpx._main")


class _UnavailableError(Exception):
    """It is an exception, so that it is also valid as a base class and in an `except` clause."""

    def __new__(cls, *_: object, **__: object) -> NoReturn:
        raise ImportError(f"{cls.__name__} is not loaded on a device. Remove it from {__name__}.")


class _StubModule(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(f"{self.__name__}.{name}", (_UnavailableError,), {})


def stub_unused_modules() -> None:
    """Call this before importing Flower or httpx. A module that is already loaded is kept."""
    for name in _UNUSED_MODULES:
        sys.modules.setdefault(name, _StubModule(name))
