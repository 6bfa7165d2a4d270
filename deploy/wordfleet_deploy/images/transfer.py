"""Sending an image to a host."""

import json
import re
from collections.abc import Iterator, Sequence

from wordfleet_deploy.images.archive import ImageArchive, Layer
from wordfleet_deploy.images.layer_cache import LayerCache
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import docker
from wordfleet_deploy.remote.shell import ScriptError


def send_image(image: str, host: Host, layer_cache: LayerCache, progress: ProgressDisplay) -> None:
    """Send the layers of `image` that `host` lacks.

    The host pulls the image itself if it is not available locally, has no tag, or is named by a
    digest, which `docker load` does not preserve.
    """
    if (
        not re.fullmatch(r"[^@]+:[\w.-]+", image)
        or host.shell.run_script(docker.probe_image(image)).strip()
    ):
        return
    if not (local_image := layer_cache.builder.find_image(image, host.platform)):
        return
    progress.update_task(host.name, "packing the image")
    archive = layer_cache.get_archive(local_image)
    missing_layers = archive.find_missing_layers(
        map(json.loads, host.shell.run_script(docker.list_layers()).splitlines())
    )
    try:
        _load_layers(archive, missing_layers, host, progress)
    except ScriptError:
        # containerd may store the same layers under other digests, if it pulled or built them.
        if len(missing_layers) == len(archive.layers):
            raise
        _load_layers(archive, archive.layers, host, progress)


def _load_layers(
    archive: ImageArchive, layers: Sequence[Layer], host: Host, progress: ProgressDisplay
) -> None:
    total_bytes = sum(layer.size for layer in layers)
    progress.update_task(
        host.name,
        f"sending {len(layers)} of {len(archive.layers)} layers, {total_bytes / 1e6:.1f} MB",
    )

    def stream_with_progress() -> Iterator[bytes]:
        sent_bytes = 0
        for chunk in archive.stream_tar(layers):
            yield chunk
            sent_bytes += len(chunk)
            line = f"sending {sent_bytes / 1e6:.1f} of {total_bytes / 1e6:.1f} MB"
            progress.update_task(
                host.name, line if sent_bytes < total_bytes else "unpacking", is_transient=True
            )

    output = host.shell.run_script(docker.LOAD_COMMAND, stream_with_progress())
    if "Error unpacking" in output:  # `docker load` exits with 0 after this error.
        host.shell.run_script(docker.remove_image(archive.image))
        raise ScriptError(output.encode())
