"""Reading and writing files in a host's data directory."""

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from wordfleet.storage.files import check_version, create_corrupt_file_error
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import files

FileContents = Mapping[str, bytes | Path]


def read_remote_files(host: Host, *names: str) -> list[str]:
    return host.shell.run_short_script(files.read_files(host, *names)).split("\0")[1:]


def parse_versioned_json(text: str, name: str, version: int) -> dict[str, Any]:
    """Parse `text` from `read_remote_files`. A missing file, which is empty, gives `{}`."""
    try:
        document: dict[str, Any] = json.loads(text or '{"format": 0}')
        check_version(Path(name), document, version)
    except (KeyError, TypeError, ValueError) as error:
        raise create_corrupt_file_error(Path(name)) from error
    return document


def hash_files(contents: FileContents) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(contents.items()):
        if isinstance(content, Path):
            with content.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        digest.update(f"{name!r} {len(content)} ".encode() + content)
    return digest.hexdigest()[:12]


def upload_files(host: Host, contents: FileContents) -> None:
    _send_archive(host, files.install_files(host, contents), contents)


def upload_directory(host: Host, name: str, contents: FileContents) -> None:
    """Upload `contents` unless the directory exists, since `name` is a digest of `contents`."""
    if not host.shell.run_script(files.probe_path(host, name)):
        _send_archive(host, files.install_directory(host, name), contents)


def _send_archive(host: Host, script: str, contents: FileContents) -> None:
    with tempfile.TemporaryFile() as archive_file:
        with tarfile.open(fileobj=archive_file, mode="w:gz", compresslevel=6) as archive:
            for name, content in contents.items():
                with (
                    content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file
                ):
                    header = tarfile.TarInfo(name)
                    header.size, header.mode = file.seek(0, io.SEEK_END), 0o600
                    file.seek(0)
                    archive.addfile(header, file)
        archive_file.seek(0)
        host.shell.run_script(script, iter(partial(archive_file.read, 1 << 18), b""))
