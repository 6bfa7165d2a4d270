"""The preflight checks, one per module, discovered automatically.

A connection check defines `diagnose_failure`, which explains a connection error. Every other check
defines `HOST_KINDS`, the hosts that it applies to; `build_probe_script`, which returns a read-only
script; and `parse_probe_output`, which records its findings on the `Host` and returns any problem.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from wordfleet.errors import WordfleetError
from wordfleet_deploy.checks import other_fleet, reachability
from wordfleet_deploy.remote.host import CheckProblem, Host


def diagnose_failure(host: Host, failure: Exception) -> None:
    """Record the problem behind `failure`. `reachability` runs last, since it matches any error."""
    for check in sorted(_find_checks("diagnose_failure"), key=lambda check: check is reachability):
        if problem := check.diagnose_failure(failure, host):
            host.problems[_get_check_name(check)] = problem
            return


def run_checks(host: Host) -> None:
    _run_probes(
        host,
        *(check for check in _find_checks("build_probe_script") if host.kind in check.HOST_KINDS),
    )


def check_fleet_membership(host: Host) -> None:
    _run_probes(host, other_fleet)


def _find_checks(function_name: str) -> list[ModuleType]:
    checks = (
        import_module(f"{__name__}.{module_info.name}") for module_info in iter_modules(__path__)
    )
    return [check for check in checks if hasattr(check, function_name)]


def _run_probes(host: Host, *checks: ModuleType) -> None:
    """Run the probes of all `checks` as one script, in one round trip."""
    probes = (
        f"printf '\\0'; (set +e\n{check.build_probe_script(host)}\n) 2>/dev/null || true"
        for check in checks
    )
    try:
        outputs = host.shell.run_short_script("\n".join(probes)).split("\0")[-len(checks) :]
    except WordfleetError as error:
        diagnose_failure(host, error)
        return
    for check, output in zip(checks, outputs, strict=True):
        try:
            problem = check.parse_probe_output(output.strip("\n"), host)
        except (ValueError, IndexError):
            problem = CheckProblem(
                f"Its {_get_check_name(check)} can't be checked.", "Use a Debian-based system."
            )
        if problem:
            host.problems[_get_check_name(check)] = problem


def _get_check_name(check: ModuleType) -> str:
    return check.__name__.rpartition(".")[2].replace("_", " ")
