"""SSH connections to real hosts, and the problems that `check` reports for them."""

import os
import pty
import socket
import subprocess
import termios
import threading
from contextlib import suppress

import pytest

from tests.support import COMMAND, find_free_port, wait_until
from tests.support.fleet_project import (
    DEVICE_DATA_DIRECTORY,
    SHELL_UNSAFE_NAME,
    FleetProject,
    connect_host,
)
from tests.support.ssh_hosts import PASSWORD, VirtualHost, VirtualNetwork
from wordfleet_deploy import checks
from wordfleet_deploy.remote.scripts import system
from wordfleet_deploy.remote.shell import ScriptError
from wordfleet_deploy.remote.ssh.shell import ConnectionLostError, SudoError
from wordfleet_deploy.session import Session
from wordfleet_deploy.state import DeployState


@pytest.fixture
def network():
    with VirtualNetwork() as network:
        yield network


def list_blocking_checks(project, *arguments, expected_status=1):
    """Run `fleet check`, and return the names of each Pi's blocking checks."""
    hosts = project.run_fleet_command("check", *arguments, expected_status=expected_status)["hosts"]
    assert not hosts.pop("aggregator")
    return {
        name: [check for check, problem in problems.items() if problem["blocks"]]
        for name, problems in hosts.items()
    }


def mock_password_prompt(monkeypatch, *passwords):
    responses = iter(passwords)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.prompt", lambda *_, **__: next(responses))


def run_check_in_terminal(project, responses):
    """Run `check` on a PTY with (prompt, input) `responses`. Return its exit status and output."""
    master_fd, slave_fd = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
    command = ["setsid", "--ctty", "--wait", *COMMAND, "fleet", "check"]
    with subprocess.Popen(command, cwd=project.directory, **streams) as process:
        os.close(slave_fd)
        output, offset = b"", 0
        with suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                output += chunk
                if (
                    responses
                    and responses[0][0].encode() in output[offset:]
                    and output.endswith(b" ")
                ):
                    offset = len(output)
                    while "Password" in responses[0][0] and _is_echo_enabled(master_fd):
                        pass
                    os.write(master_fd, f"{responses.pop(0)[1]}\n".encode())
    os.close(master_fd)
    return process.returncode, output.decode()


def _is_echo_enabled(terminal_fd):
    return termios.tcgetattr(terminal_fd)[3] & termios.ECHO


def test_check_reports_each_hosts_problem(network):
    hosts = {
        name: VirtualHost(network, name)
        for name in ("good", "nosudo", "notext", "private", "firewalled")
    }
    VirtualHost(network, "new", is_known_host=False)
    VirtualHost(network, "locked", password=True)
    for name in ("good", "private", "firewalled"):
        hosts[name].write_file(f"/home/pi/{SHELL_UNSAFE_NAME}/a.txt", "hello")
    hosts["nosudo"].run_script("rm /usr/bin/sudo")
    hosts["private"].run_script(
        'install -m 600 /etc/hosts "$1"', f"/home/pi/{SHELL_UNSAFE_NAME}/b.txt"
    )
    network.add_ssh_alias(
        "unresponsive", HostName="127.0.0.1", Port=network.open_unresponsive_port()
    )
    network.add_ssh_alias("closed", HostName="127.0.0.1", Port=find_free_port())
    names = [*hosts, "new", "locked", "unresponsive", "closed"]
    project = FleetProject(network, hosts=names, text=f"~/{SHELL_UNSAFE_NAME}", timeout=5)
    hosts["firewalled"].run_script(
        f"ip rule add dport {project.settings['aggregator']['port']} prohibit"
    )

    assert list_blocking_checks(project) == {
        "good": [],
        "nosudo": ["sudo"],
        "notext": ["text"],
        "private": ["text"],
        "firewalled": ["path to aggregator"],
        "new": ["host key"],
        "locked": ["login"],
        "unresponsive": ["reachability"],
        "closed": ["reachability"],
    }
    assert not hosts["good"].run_script("find /var/lib -name wordfleet")
    assert not (project.directory / ".wordfleet").exists()


def test_root_only_firmware_device_is_not_used(network):
    host = VirtualHost(network, "a")
    host.run_script(
        "echo /dev/vcio_gencmd /dev/vcio > /usr/bin/vcgencmd; chmod 755 /usr/bin/vcgencmd"
    )
    host.run_script("mknod -m 600 /dev/vcio_gencmd c 1 3; mknod -m 600 /dev/vcio c 1 3")
    with connect_host(network) as pi:
        checks.run_checks(pi)
        assert "full-upgrade" in pi.problems["vcgencmd"].fix
        host.run_script("chgrp video /dev/vcio; chmod 660 /dev/vcio")
        checks.run_checks(pi)
        assert pi.vcgencmd == ("/usr/bin/vcgencmd", "/dev/vcio", "44")


def test_host_keys_and_password_are_prompted_once_and_password_is_not_stored(network):
    hosts = [
        VirtualHost(network, name, password=True, is_known_host=False) for name in ("a", "b", "c")
    ]
    project = FleetProject(network, hosts=["a", "b", "c"], corpus="built-in")
    exit_status, output = run_check_in_terminal(project, [("Trust", "y"), ("Password", PASSWORD)])

    assert exit_status == 0, output
    assert (output.count("Trust and"), output.count("Password for")) == (1, 1)
    assert output.count("SHA256:") == 3
    assert PASSWORD not in output
    assert [line.split()[0] for line in network.known_hosts.read_text().splitlines()] == [
        host.address for host in hosts
    ]
    files = [*project.directory.rglob("*"), *network.directory.glob("*/upper/**/*.log")]
    assert not any(PASSWORD in file.read_text() for file in files if file.is_file())


def test_sudos_password_never_reaches_a_script(network, monkeypatch):
    VirtualHost(network, "a", password=True)
    mock_password_prompt(monkeypatch, PASSWORD)
    with connect_host(network) as pi:
        for _ in range(2):
            assert pi.shell.run_script("id -u; cat", [b"only this"]) == "0\nonly this"


@pytest.mark.parametrize(
    ("stderr", "is_password_required"),
    [
        (b"sudo: a password is required", True),
        (b"sudo-rs: interactive authentication is required", True),
        (b"pi is not in the sudoers file.", False),
    ],
)
def test_sudo_and_sudo_rs_errors_are_classified(stderr, is_password_required):
    assert SudoError(ScriptError(stderr)).is_password_required == is_password_required


def test_wrong_password_is_attempted_only_once(network, monkeypatch):
    host = VirtualHost(network, "a", password=True)
    mock_password_prompt(monkeypatch, "wrong")
    with connect_host(network) as pi:
        assert list(pi.problems) == ["login"]
    assert host.run_script("cat /var/log/sshd.log").count("Failed password") == 1


def test_password_is_tried_after_keys_exhaust_max_auth_tries(network, monkeypatch):
    VirtualHost(network, "a", password=True).configure_sshd("MaxAuthTries 1")
    mock_password_prompt(monkeypatch, PASSWORD)
    with connect_host(network) as pi:
        assert pi.is_deployable


def test_sshd_source_penalty_is_diagnosed(network):
    VirtualHost(network, "a", password=True).configure_sshd(
        "PerSourcePenalties authfail:60 noauth:0"
    )

    def describe_problems():
        with connect_host(network) as pi:
            return pi.describe_blocking_problems()

    assert "refused the login" in describe_problems()
    wait_until(lambda: "Wait a minute" in describe_problems(), 10)


@pytest.mark.parametrize("command", ["true", 'echo Welcome; eval "$SSH_ORIGINAL_COMMAND"'])
def test_login_shell_with_missing_or_extra_output_is_rejected(network, command):
    VirtualHost(network, "a").configure_sshd(f"ForceCommand {command}")
    with connect_host(network) as pi:
        assert "printed unexpected output" in pi.describe_blocking_problems()


def test_every_resolved_address_is_tried(network, monkeypatch):
    host, getaddrinfo = VirtualHost(network, "a"), socket.getaddrinfo
    closed_addresses = getaddrinfo("127.0.0.1", find_free_port(), type=socket.SOCK_STREAM)
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda *args, **kwargs: closed_addresses + getaddrinfo(*args, **kwargs),
    )
    with connect_host(network) as pi:
        assert pi.address == host.address


def test_lost_link_ends_a_read_without_timeout(network):
    host = VirtualHost(network, "a")
    with connect_host(network, timeout=2) as pi:
        pi.shell.read_timeout_seconds = None
        with pytest.raises(ConnectionLostError):
            pi.shell.run_script("sleep 1; ip link set eth0 down; sleep 600")
    assert "DOWN" in host.run_script("ip link show eth0")


def test_proxy_command_runs_in_a_shell_and_its_exit_is_detected(network, monkeypatch):
    VirtualHost(network, "gate")
    target_host = VirtualHost(network, "inner")
    monkeypatch.setenv("CONFIG", str(network.ssh_config))
    command = 'ssh -F "$CONFIG" -W %h:%p gate 2>/dev/null'
    network.add_ssh_alias("a", HostName=target_host.address, ProxyCommand=command)
    network.add_ssh_alias("b", HostName=target_host.address, ProxyCommand="true")
    with connect_host(network) as pi:
        assert pi.is_deployable
    with connect_host(network, "b") as pi:
        assert "closed the connection" in pi.describe_blocking_problems()


def test_docker_install_waits_for_the_apt_lock_and_reports_missing_packages(network):
    host = VirtualHost(network, "a")
    lock_script = """
        open my $file, ">", "/var/lib/apt/lists/lock";
        fcntl $file, 6, my $lock = pack "s x62", 1 or die;  # F_SETLK, F_WRLCK
        open my $held, ">", "/held"; sleep 3
    """
    with connect_host(network) as pi:
        host.run_script("mv /srv/packages /srv/away; rm -rf /var/lib/apt/lists/*Packages*")
        with pytest.raises(ScriptError, match="internet access"):
            pi.shell.run_script(system.install_docker(pi))
        host.run_script("mv /srv/away /srv/packages")
        (
            lock_thread := threading.Thread(
                target=host.run_script, args=('perl -e "$1"', lock_script)
            )
        ).start()
        wait_until(lambda: host.run_script("find /held || true"))
        pi.shell.run_script(system.install_docker(pi))
        lock_thread.join()
    assert host.run_script("docker ps -q && docker compose version")


def test_jump_host_is_used_and_its_key_is_verified(network):
    jump_host, target_host = VirtualHost(network, "gate"), VirtualHost(network, "inner")
    network.add_ssh_alias("behind", HostName=target_host.address, ProxyJump=jump_host.address)
    subprocess.run(["ssh-keygen", "-H", "-f", network.known_hosts], check=True, capture_output=True)
    network.add_ssh_alias(
        "proxied",
        HostName=target_host.address,
        ProxyCommand=f"ssh -F {network.ssh_config} -W %h:%p gate",
    )
    tables = [{"host": "behind"}, {"host": "inner:22", "jump": "gate"}, {"host": "proxied"}]
    project = FleetProject(network, pi=tables, corpus="built-in")
    assert set(map(tuple, list_blocking_checks(project).values())) == {("path to aggregator",)}

    project.update_settings(
        aggregator=project.settings["aggregator"] | {"address": network.operator_address}
    )
    assert list_blocking_checks(project, expected_status=0) == {
        "behind": [],
        "inner:22": [],
        "proxied": [],
    }
    accepted_logins = [
        line
        for line in target_host.run_script("cat /var/log/sshd.log").splitlines()
        if "Accepted" in line
    ]
    assert all(f"from {jump_host.address} " in line for line in accepted_logins)
    assert len(accepted_logins) == 6
    with jump_host.replace_host_key():
        assert list_blocking_checks(project, "behind", "inner:22") == {
            "behind": ["host key"],
            "inner:22": ["host key"],
        }


def test_identity_agent_and_identities_only_are_honored(network, monkeypatch):
    """The authorized key has a passphrase, and is the last of the agent's eight keys."""
    host, agent_socket = VirtualHost(network, "a"), network.directory / "agent"
    other_keys = [network.directory / f"other{index}" for index in range(7)]
    for key in other_keys:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    agent = network.exit_stack.enter_context(
        subprocess.Popen(["ssh-agent", "-D", "-a", agent_socket])
    )
    network.exit_stack.callback(agent.terminate)
    wait_until(agent_socket.exists)
    variables = os.environ | {"SSH_AUTH_SOCK": str(agent_socket)}
    subprocess.run(["ssh-add", *other_keys, network.key_file], env=variables, check=True)
    subprocess.run(
        ["ssh-keygen", "-p", "-a", "1", "-N", "secret", "-f", network.key_file], check=True
    )
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("MY_AGENT", str(agent_socket))

    def can_connect(**options):
        original_config = network.ssh_config.read_text()
        network.add_ssh_alias("a", **options)
        with connect_host(network) as pi:
            network.ssh_config.write_text(original_config)
            return pi.is_deployable

    assert not can_connect()
    assert can_connect(IdentityAgent=agent_socket)
    assert can_connect(IdentityAgent="$MY_AGENT")
    host.run_script(f"echo '{other_keys[0].with_suffix('.pub').read_text()}' > /etc/ssh/keys/pi")
    assert not can_connect(IdentityAgent=agent_socket)
    assert can_connect(IdentityAgent=agent_socket, IdentitiesOnly="no")


def test_pi_in_another_fleet_is_unchanged_without_take_over(network):
    host = VirtualHost(network, "a")
    local_project, other_project = (
        FleetProject(network, hosts="a", corpus="built-in") for _ in "12"
    )
    ca_certificate = (
        DeployState(other_project.directory)
        .authority.issue_device_identity("a")
        .ca_certificate_file.read_text()
    )
    host.write_file(f"{DEVICE_DATA_DIRECTORY}/keys/authority.pem", ca_certificate)

    assert list_blocking_checks(other_project, expected_status=0) == {"a": []}
    assert list_blocking_checks(local_project) == {"a": ["other fleet"]}
    assert "--take-over" in local_project.run_fleet_command("deploy", expected_status=1)["error"]
    assert (
        "another fleet"
        in local_project.run_fleet_command("remove", "a", expected_status=1)["hosts"]["a"]["detail"]
    )
    assert host.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/authority.pem") == ca_certificate
    with Session(local_project.directory / "fleet.toml", take_over=True) as session:
        session.check_hosts(pis := session.get_pi_hosts(["a"]))
    assert (pis[0].is_deployable, pis[0].is_in_another_fleet) == (True, True)


def test_host_lock_blocks_a_deploy_from_another_project(network, monkeypatch):
    VirtualHost(network, "a")
    first_file, second_file = (
        FleetProject(network, hosts="a", corpus="built-in").directory / "fleet.toml" for _ in "12"
    )

    def describe_second_session_problems():
        with Session(second_file, is_mutating=True) as session:
            session.connect_hosts(pis := session.get_pi_hosts())
            return pis[0].describe_blocking_problems()

    with Session(first_file, is_mutating=True) as session:
        session.connect_hosts(session.get_pi_hosts())
        monkeypatch.setattr(system, "_LOCK_TIMEOUT_SECONDS", 1)
        assert "Another deploy" in describe_second_session_problems()
    assert not describe_second_session_problems()
