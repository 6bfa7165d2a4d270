"""Check that a Pi can reach the aggregator's port.

A refused connection passes, since nothing listens before the first deploy.
"""

from shlex import quote

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI,)


def build_probe_script(host: Host) -> str:
    if not host.aggregator_address:
        return "true"
    hostname, _, port = host.aggregator_address.rpartition(":")
    return f"""
        set -- $(timeout 5 getent ahostsv4 {quote(hostname)})
        case {quote(hostname)} in *[!0-9.]*) ;; *) set -- {quote(hostname)};; esac
        echo "$1"; [ "$1" ] || exit
        timeout 3 bash -c ': > "/dev/tcp/$0/{port}"' "$1" 2>&1 && echo open
    """


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    fix = "Set address under [aggregator] to one that the Pis can reach"
    if not host.aggregator_address:
        return CheckProblem("The aggregator's address on its network is not known.", f"{fix}.")
    address, _, connect_output = output.partition("\n")
    hostname, _, port = host.aggregator_address.rpartition(":")
    if connect_output != "open" and "refused" not in connect_output:
        return CheckProblem(
            f"It can't reach the aggregator at {host.aggregator_address}.",
            f"{fix}, or open port {port} in the aggregator's firewall.",
        )
    if hostname.endswith(".local"):  # mDNS names do not resolve inside a container.
        host.aggregator_address = f"{address}:{port}"
    return None
