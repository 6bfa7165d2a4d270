"""Summaries of each Pi's training text. Text on a Pi is read there and never transferred."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from wordfleet.data.summary import summarize_text
from wordfleet.errors import WordfleetError
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.scripts import docker

_TIMEOUT_SECONDS = 20
_TIMEOUT_EXIT_STATUS = "124"


@dataclass(frozen=True)
class TextSummary:
    """A count is None if unknown, and `problems` names each skipped file.

    The field names are keys of `--json` and of the output of `wordfleet.data.summary`.
    """

    words: int | None = None
    messages: int | None = None
    problems: list[str] = field(default_factory=list)


def collect_text_summaries(
    hosts: Sequence[Host], unchanged_hosts: Collection[Host] = ()
) -> dict[str, TextSummary]:
    """Return a summary by name for each Pi that has its own text.

    The text of a host in `unchanged_hosts` is listed but not read, so it has a summary only if a
    file's format is unsupported.
    """
    pis = [
        host
        for host in hosts
        if host.is_deployable and host.machine.is_pi and not host.machine.uses_partition
    ]
    summaries = map_in_parallel(
        pis, lambda host: _summarize_host_text(host, count_words=host not in unchanged_hosts)
    )
    return {
        pi.name: summary
        for pi, summary in zip(pis, summaries, strict=True)
        if summary.problems or pi not in unchanged_hosts
    }


def _summarize_host_text(host: Host, count_words: bool) -> TextSummary:
    selection = host.machine.selection if count_words else None
    if upload := host.machine.upload:
        return TextSummary(**summarize_text(upload, selection, local_details=True))
    try:
        if not (image := host.shell.run_short_script(docker.find_newest_image(host.role)).strip()):
            return TextSummary(problems=["Its words are counted after its first deploy."])
        script = docker.summarize_text(host, image, selection, _TIMEOUT_SECONDS)
        output = host.shell.run_script(script).strip()
    except WordfleetError as error:
        return TextSummary(problems=[str(error)])
    if output == _TIMEOUT_EXIT_STATUS:
        return TextSummary(problems=[f"It couldn't count its text in {_TIMEOUT_SECONDS} s."])
    try:
        return TextSummary(**json.loads(output))
    except (TypeError, ValueError):
        return TextSummary(
            problems=["Its image cannot summarize its text. Deploy to update the image."]
        )
