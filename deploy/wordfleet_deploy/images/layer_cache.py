"""A local cache of compressed layers, shared by all hosts."""

import gzip
import hashlib
import json
import tarfile
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

import zstandard

from wordfleet_deploy.images.archive import ImageArchive, Layer
from wordfleet_deploy.images.builder import ImageBuilder, LocalImage

_COMPRESSION_LEVEL = 9
_RETENTION_SECONDS = 30 * 86_400


class LayerCache:
    def __init__(self, directory: Path, builder: ImageBuilder) -> None:
        self._directory, self.builder = directory, builder
        self._archives: dict[LocalImage, ImageArchive] = {}
        self._lock = threading.Lock()

    def get_archive(self, image: LocalImage) -> ImageArchive:
        with self._lock:
            if image not in self._archives:
                self._directory.mkdir(exist_ok=True)
                self._archives[image] = self._create_archive(image)
                self._evict_expired_layers()
            return self._archives[image]

    def _create_archive(self, image: LocalImage) -> ImageArchive:
        with tempfile.TemporaryFile(dir=self._directory) as saved_image:
            self.builder.save_image(image, saved_image)
            saved_image.seek(0)
            with tarfile.open(fileobj=saved_image) as archive:
                manifest = json.load(_open_member(archive, "manifest.json"))[0]
                config = _open_member(archive, manifest["Config"]).read()
                pairs = zip(
                    json.loads(config)["rootfs"]["diff_ids"], manifest["Layers"], strict=True
                )
                layers = [
                    self._cache_layer(diff_id, _open_member(archive, name))
                    for diff_id, name in pairs
                ]
        return ImageArchive(image.name, config, layers)

    def _cache_layer(self, diff_id: str, layer_stream: IO[bytes]) -> Layer:
        path = self._directory / diff_id.replace(":", "-")
        if not path.exists():
            temporary_path = self._directory / "incomplete"
            with temporary_path.open("wb") as output:
                zstandard.ZstdCompressor(_COMPRESSION_LEVEL, threads=-1).copy_stream(
                    _open_decompressed(layer_stream), output
                )
            temporary_path.replace(path)
        path.touch()
        with path.open("rb") as compressed_file:
            return Layer(
                diff_id,
                f"sha256:{hashlib.file_digest(compressed_file, 'sha256').hexdigest()}",
                path,
            )

    def _evict_expired_layers(self) -> None:
        for path in self._directory.iterdir():
            if path.stat().st_mtime < time.time() - _RETENTION_SECONDS:
                path.unlink()


def _open_member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    member = archive.extractfile(name)
    assert member
    return member


def _open_decompressed(layer_stream: Any) -> Any:
    """Decompress `layer_stream` if needed, since the containerd store saves compressed layers."""
    magic_bytes = layer_stream.read(4)
    layer_stream.seek(0)
    if magic_bytes.startswith(b"\x1f\x8b"):
        return gzip.open(layer_stream)
    return zstandard.open(layer_stream) if magic_bytes == zstandard.FRAME_HEADER else layer_stream
