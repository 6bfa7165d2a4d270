"""Scripts for a host's Docker images and the containers of its Compose project."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from shlex import join, quote

from wordfleet.readers import Selection
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import build_uninterruptible_script, quote_remote_path

# Only images with this name prefix are pruned or assumed to be present.
RELEASE_IMAGE_PREFIX = "wordfleet-release-"
LOAD_COMMAND = "docker load --quiet"
SANDBOXED_RUN_ARGUMENTS = (
    *("run", "--rm", "--pull=never", "--network=none", "--read-only", "--tmpfs=/tmp"),
    *("--cap-drop=ALL", "--log-driver=none", "--no-healthcheck"),
)
_CONTAINER_FORMAT = (
    '{{index .Config.Labels "com.docker.compose.service"}} {{.State.Status}} '
    "{{if .State.Health}}{{.State.Health.Status}}{{else}}healthy{{end}} {{.RestartCount}}"
)


def probe_image(image: str) -> str:
    """Print `yes` if the image exists."""
    return f"docker image inspect --format yes {quote(image)} 2>/dev/null || true"


def describe_image(arguments: Iterable[str]) -> str:
    """Print the image's ID and platform, or nothing if it does not exist."""
    output_format = "{{.Id}} {{.Os}}/{{.Architecture}}"
    return f"docker image inspect --format '{output_format}' {join(arguments)} 2>/dev/null || true"


def save_image(arguments: Iterable[str]) -> str:
    return f"docker save {join(arguments)}"


def tag_image(image: str, name: str) -> str:
    return join(["docker", "tag", image, name])


def list_layers() -> str:
    """Print one JSON list of layer digests per release image."""
    return f"""
        images=$(docker images --quiet --filter 'reference={RELEASE_IMAGE_PREFIX}*')
        [ -z "$images" ] || docker image inspect --format '{{{{json .RootFS.Layers}}}}' $images
    """


def find_newest_image(role: str) -> str:
    return f"docker images --quiet {RELEASE_IMAGE_PREFIX}{role} 2>/dev/null | head -n 1"


def summarize_text(
    host: Host, image: str, selection: Selection | None, timeout_seconds: int
) -> str:
    """Print the JSON of `wordfleet.data.summary` for a Pi's text, or the exit status on failure.

    Standard error is discarded, since a traceback may quote the text.
    """
    # Docker reads --mount as a row of CSV.
    fields = (
        "type=bind",
        "readonly",
        f"source={host.text_path}",
        f"target={host.container_text_path}",
    )
    mount = ",".join('"' + field.replace('"', '""') + '"' for field in fields)
    summary_command = ["python", "-m", "wordfleet.data.summary", host.container_text_path]
    summary_command += [json.dumps(asdict(selection))] if selection else []
    command = [
        *("docker", *SANDBOXED_RUN_ARGUMENTS),
        *(f"--user={host.container_user}", f"--mount={mount}", image),
        *("timeout", str(timeout_seconds), *summary_command),
    ]
    return f"{join(command)} 2>/dev/null || echo $?"


def remove_image(image: str) -> str:
    return f"docker rmi {quote(image)} >/dev/null 2>&1 || true"


def prune_images(role: str, retained_images: Iterable[str]) -> str:
    """Remove the release images of `role`, except `retained_images` and those in use."""
    return f"""
        format='{{{{.Repository}}}}:{{{{.Tag}}}}'
        for image in $(docker images --format "$format" {RELEASE_IMAGE_PREFIX}{role}); do
            case {quote(f" {' '.join(retained_images)} ")} in
                *" $image "*) ;;
                *) docker rmi "$image" >/dev/null 2>&1 || true;;
            esac
        done
    """


def list_containers(host: Host) -> str:
    """Print service, state, health and restart count per container.

    Containers that are removed during the query are omitted.
    """
    return f"""
        ids=$({_list_container_ids(host)} 2>/dev/null) || true
        [ -z "$ids" ] || docker inspect --format {quote(_CONTAINER_FORMAT)} $ids 2>/dev/null || true
    """


def start_services(host: Host, release_name: str) -> str:
    compose_path = quote_remote_path(host, f"releases/{release_name}/compose.yml")
    script = f"""
        rm -f {quote_remote_path(host, "started")}
        {_build_compose_prefix(host)} --file {compose_path} \\
            up --detach --remove-orphans --quiet-pull
        printf %s {release_name} > {quote_remote_path(host, "started")}
    """
    return build_uninterruptible_script(host, script)


def stop_services(host: Host) -> str:
    """Remove the containers and their volumes. Persistent data is in the data directory."""
    script = f"""
        rm -f {quote_remote_path(host, "started")}
        if command -v docker; then
            {_build_compose_prefix(host)} down --volumes --remove-orphans
        fi
    """
    return build_uninterruptible_script(host, script)


def read_logs(host: Host, line_count: int, follow: bool = False) -> str:
    return f"""
        [ "$({_list_container_ids(host)})" ] || {{ echo 'It is not deployed.' >&2; exit 1; }}
        {_build_compose_prefix(host)} logs --no-color --tail {line_count}{" --follow" * follow} 2>&1
    """


def read_health_logs(host: Host) -> str:
    """Print the recent output of each failing health check."""
    output_format = (
        '{{with .State.Health}}{{if ne .Status "healthy"}}'
        "{{range .Log}}{{.Output}}{{end}}{{end}}{{end}}"
    )
    command = f"docker inspect --format {quote(output_format)} $({_list_container_ids(host)})"
    return f"{command} 2>/dev/null | uniq | tail -n 4"


def check_trainer_health(host: Host) -> str:
    health_command = "python -m wordfleet_monitoring health trainer --status /run/wordfleet --json"
    return f"docker exec {host.compose_project}-trainer-1 {health_command} 2>/dev/null || true"


def _build_compose_prefix(host: Host) -> str:
    """Run Compose from `/`, so that it discovers no unrelated Compose file."""
    return f"cd / && docker compose --project-name {host.compose_project}"


def _list_container_ids(host: Host) -> str:
    return (
        f"docker ps --all --quiet --filter label=com.docker.compose.project={host.compose_project}"
    )
