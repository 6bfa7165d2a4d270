"""An image as an archive for `docker load`, without the layers that a host already has.

The classic image store reads manifest.json, and never opens a layer whose chain it holds. The
containerd store reads index.json, and needs no blob that it holds. So the archive has both.
"""

import hashlib
import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

_OCI_MEDIA_TYPE_PREFIX = "application/vnd.oci.image"


class Layer(NamedTuple):
    """An image layer.

    `diff_id` is the digest of its tar; `digest` is that of the compressed `file`.
    """

    diff_id: str
    digest: str
    file: Path

    @property
    def size(self) -> int:
        return self.file.stat().st_size


@dataclass(frozen=True)
class ImageArchive:
    image: str
    config: bytes
    layers: Sequence[Layer]

    def find_missing_layers(self, remote_layer_chains: Iterable[Sequence[str]]) -> Sequence[Layer]:
        """Return the layers after the longest prefix shared with any of `remote_layer_chains`."""
        local_chain = [layer.diff_id for layer in self.layers]
        shared_lengths = (
            length
            for remote_chain in remote_layer_chains
            for length in range(len(local_chain) + 1)
            if remote_chain[:length] == local_chain[:length]
        )
        return self.layers[max(shared_lengths, default=0) :]

    def stream_tar(self, layers: Iterable[Layer]) -> Iterator[bytes]:
        """Yield the archive. Metadata comes last, so that a truncated archive loads nothing."""
        for layer in dict.fromkeys(layers):
            with layer.file.open("rb") as file:
                chunks = iter(partial(file.read, 1 << 18), b"")
                yield from _stream_member(_get_blob_path(layer.digest), layer.size, chunks)
        for name, content in self._build_metadata_files().items():
            yield from _stream_member(name, len(content), [content])
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _build_metadata_files(self) -> dict[str, bytes]:
        config_descriptor = _create_descriptor(self.config, "config")
        layers = [
            {
                "mediaType": f"{_OCI_MEDIA_TYPE_PREFIX}.layer.v1.tar+zstd",
                "digest": layer.digest,
                "size": layer.size,
            }
            for layer in self.layers
        ]
        media_type = f"{_OCI_MEDIA_TYPE_PREFIX}.manifest.v1+json"
        manifest = _encode_json(
            {
                "schemaVersion": 2,
                "mediaType": media_type,
                "config": config_descriptor,
                "layers": layers,
            }
        )
        manifest_descriptor = _create_descriptor(manifest, "manifest")
        manifest_descriptor["annotations"] = {
            "io.containerd.image.name": _qualify_image_name(self.image)
        }
        classic_manifest = {
            "Config": _get_blob_path(config_descriptor["digest"]),
            "RepoTags": [self.image],
            "Layers": [_get_blob_path(layer.digest) for layer in self.layers],
        }
        return {
            _get_blob_path(config_descriptor["digest"]): self.config,
            _get_blob_path(manifest_descriptor["digest"]): manifest,
            "oci-layout": _encode_json({"imageLayoutVersion": "1.0.0"}),
            "index.json": _encode_json({"schemaVersion": 2, "manifests": [manifest_descriptor]}),
            "manifest.json": _encode_json([classic_manifest]),
        }


def _stream_member(name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = size
    yield header.tobuf()
    yield from chunks
    yield bytes(-size % tarfile.BLOCKSIZE)


def _create_descriptor(content: bytes, kind: str) -> dict[str, Any]:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {
        "mediaType": f"{_OCI_MEDIA_TYPE_PREFIX}.{kind}.v1+json",
        "digest": digest,
        "size": len(content),
    }


def _get_blob_path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _qualify_image_name(image: str) -> str:
    """Return the name that containerd stores.

    The first component is a registry only if it looks like a hostname.
    """
    registry, _, name = image.partition("/")
    if not name or not re.search(r"[.:]|^localhost$", registry):
        registry, name = "docker.io", image
    return f"{registry}/{'library/' * (registry == 'docker.io' and '/' not in name)}{name}"


def _encode_json(value: object) -> bytes:
    return json.dumps(value).encode()
