"""Safetensors files whose header holds JSON attributes and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from wordfleet.array_types import Array
from wordfleet.storage.files import check_version, create_corrupt_file_error, replace_atomically


def write_tensors(
    path: Path,
    version: int,
    tensors: Mapping[str, Array],
    attributes: Mapping[str, Any],
    backup_path: Path | None = None,
) -> None:
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    header_json = json.dumps({"format": version, **attributes})
    metadata = {"wordfleet": header_json, "crc32": _compute_checksum(header_json, arrays)}
    with replace_atomically(path, backup_path=backup_path) as temporary_path:
        try:
            safetensors.numpy.save_file(arrays, temporary_path, metadata)
        except SafetensorError as error:
            raise OSError(str(error).rpartition(": ")[2]) from error


def read_tensors(path: Path, version: int) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the tensors and attributes. A file written by another tool may have no checksum."""
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header_json = metadata["wordfleet"]
        if "crc32" in metadata and metadata["crc32"] != _compute_checksum(header_json, arrays):
            raise create_corrupt_file_error(path)
        check_version(path, attributes := json.loads(header_json), version)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise create_corrupt_file_error(path) from error
    return arrays, attributes


def _compute_checksum(header_json: str, arrays: Mapping[str, Array]) -> str:
    crc = zlib.crc32(header_json.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), crc)
        crc = zlib.crc32(array.data, crc)
    return f"{crc:08x}"
