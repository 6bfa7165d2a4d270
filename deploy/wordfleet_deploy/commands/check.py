"""`fleet check`: run the read-only preflight checks, and report problems with their fixes."""

from collections.abc import Collection, Sequence
from dataclasses import asdict

from wordfleet.data.summary import list_unsupported_files
from wordfleet_deploy.aggregator import control
from wordfleet_deploy.commands import CommandReport, format_table, text_summary
from wordfleet_deploy.config import FleetFile
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.session import Session


def check_fleet(session: Session, names: Sequence[str]) -> CommandReport:
    control.validate_recipe(session.fleet_file.load_recipe(), session.get_active_pis(names))
    session.check_hosts(pis := session.get_pi_hosts(names))
    hosts = [session.aggregator, *pis]
    problems_by_host = {
        host.name: {check: problem.to_json() for check, problem in host.problems.items()}
        for host in hosts
    }
    return add_text_summaries(
        CommandReport(
            all(host.is_deployable for host in hosts),
            {"hosts": problems_by_host},
            format_problems(hosts),
        ),
        session.fleet_file,
        pis,
    )


def add_text_summaries(
    report: CommandReport,
    fleet_file: FleetFile,
    hosts: Sequence[Host],
    unchanged_hosts: Collection[Host] = (),
) -> CommandReport:
    """Prepend what `hosts` would learn, and every file that is skipped, to `report`."""
    summaries, rows = text_summary.collect_text_summaries(hosts, unchanged_hosts), []
    for name, summary in summaries.items():
        word_count = "?" if summary.words is None else f"{summary.words:,}"
        first_problem, *other_problems = summary.problems or [""]
        rows += [
            (name, word_count, first_problem),
            *(("", "", problem) for problem in other_problems),
        ]
    corpus = fleet_file.corpus_path if any(host.machine.uses_partition for host in hosts) else None
    corpus_problems = list_unsupported_files(corpus) if corpus else []
    rows += [("(corpus)", "", problem) for problem in corpus_problems]
    text = (
        f"{format_table(('Pi', 'Words to learn', ''), rows)}\n\n{report.text}"
        if rows
        else report.text
    )
    summaries_json = {name: asdict(summary) for name, summary in summaries.items()}
    return CommandReport(
        report.is_success,
        report.json_fields | {"text": summaries_json, "corpus_problems": corpus_problems},
        text,
    )


def format_problems(hosts: Sequence[Host]) -> str:
    """Format a table with one row per distinct problem, blocking problems first."""
    names_by_problem: dict[tuple[bool, str, str], list[str]] = {}
    for host in hosts:
        for description, fix, is_blocking in host.problems.values():
            names_by_problem.setdefault((not is_blocking, description, fix), []).append(host.name)
    rows = [
        ("note" if is_warning else "STOP", ", ".join(names), description, fix)
        for (is_warning, description, fix), names in sorted(names_by_problem.items())
    ]
    footer = f"{sum(host.is_deployable for host in hosts)} of {len(hosts)} hosts are ready."
    return f"{format_table(('', 'Host', 'Problem', 'Fix'), rows)}\n{footer}" if rows else footer
