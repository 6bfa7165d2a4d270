"""Building images with the operator's local Docker."""

import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wordfleet.errors import WordfleetError
from wordfleet_deploy.containers import build_context
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.remote.file_transfer import FileContents, hash_files
from wordfleet_deploy.remote.scripts import docker
from wordfleet_deploy.remote.shell import LocalShell, ScriptError, Shell


class LocalImage(NamedTuple):
    """An image for one platform, and the `arguments` that select it in a `docker` command."""

    name: str
    id: str
    arguments: tuple[str, ...]


def compute_image_name(role: build_context.Role, platform: str) -> str:
    sources: FileContents = {
        **build_context.list_context_files(role),
        platform: repr(build_context.get_base_image_arguments()).encode(),
    }
    return f"{docker.RELEASE_IMAGE_PREFIX}{role}:{hash_files(sources)}"


class ImageBuilder:
    """Builds with the `docker` CLI, so that it uses the same engine as buildx and Compose."""

    @cached_property
    def _shell(self) -> Shell:
        try:
            (shell := LocalShell()).run_script("docker version")
        except ScriptError as error:
            raise WordfleetError(
                "Docker doesn't respond on this machine, which builds the images. "
                "Install and start it, and check that `docker ps` works without sudo."
            ) from error
        return shell

    def find_image(self, image: str, platform: str) -> LocalImage | None:
        """Return the local `image` for `platform`, if there is one.

        Without --platform, the containerd store describes only the native variant of a
        multi-platform image. That option needs Docker 28.1, so it is tried second.
        """
        for arguments in ([image], [f"--platform={platform}", image]):
            fields = self._shell.run_script(docker.describe_image(arguments)).split()
            if fields[1:] == [platform]:
                return LocalImage(image, fields[0], tuple(arguments))
        return None

    def save_image(self, image: LocalImage, output: BinaryIO) -> None:
        self._shell.stream_script(docker.save_image(image.arguments), (), output)

    def tag_custom_image(self, role: build_context.Role, platform: str, image: str) -> str:
        """Tag the user's own `image` as a release image, and return the new name."""
        if not (local_image := self.find_image(image, platform)):
            raise WordfleetError(
                f"This machine's Docker has no {platform} image {image!r}. "
                "Build it, or remove it from [images]."
            )
        name = f"{docker.RELEASE_IMAGE_PREFIX}{role}:{local_image.id.removeprefix('sha256:')[:12]}"
        self._shell.run_script(docker.tag_image(image, name))
        return name

    def build_image(
        self, role: build_context.Role, platform: str, progress: ProgressDisplay
    ) -> str:
        """Build the image unless it exists, and return its name: a digest of its sources."""
        if self.find_image(image := compute_image_name(role, platform), platform):
            return image
        title, output_lines = f"{role} image", []
        progress.update_task(title, f"building for {platform}")
        with tempfile.TemporaryDirectory(prefix="wordfleet-") as context_directory:
            build_context.write_build_context(role, Path(context_directory))
            command = build_context.create_build_command(
                role, Path(context_directory), platform, image
            )
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            ) as process:
                for line in process.stdout or ():
                    output_lines.append(line)
                    progress.update_task(title, f"building: {line.strip()[:60]}", is_transient=True)
        if process.returncode:
            progress.print_text("".join(output_lines[-20:]))
            raise WordfleetError(
                f"The {title} didn't build. See above; a build needs `docker buildx`, and the "
                "internet for its base image and libraries."
            )
        progress.finish_task(title, "built")
        return image
