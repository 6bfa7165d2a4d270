"""Test hosts: Debian 13 systems in namespaces, each with its own address, sshd and Docker daemon.

A host starts without Docker, like a newly flashed Pi. Its apt source is a local directory of
Debian's packages, and it has no route beyond its own network.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tests.support import require_programs, skip_or_fail, wait_until

PASSWORD = "rasp'berry $(pi)"
_ROOT_FILESYSTEM = Path("/var/tmp/wordfleet-test-host-2")
_PREPARE_SCRIPT = """
apt-get install -y -qq --download-only --no-install-recommends docker.io docker-cli docker-compose
mkdir /srv/packages && mv /var/cache/apt/archives/*.deb /srv/packages
cd /srv/packages && apt-ftparchive packages . > Packages
useradd --create-home --shell /bin/bash --uid 1000 pi
useradd --create-home --uid 1001 ann
rm /etc/ssh/ssh_host_*
"""
_BOOT_SCRIPT = """
set -e
cd "$1"
mount -t overlay overlay -o "lowerdir=$2,upperdir=upper,workdir=work,index=off" root
mkdir -p root/var/lib/docker root/old
mount --bind docker root/var/lib/docker
mount -t proc proc root/proc
mount -t sysfs sysfs root/sys
mount --rbind /sys/fs/cgroup root/sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs root/run
mount -t tmpfs -o mode=755 tmpfs root/dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty root/dev
mkdir root/dev/pts root/dev/shm root/run/sshd root/run/lock
mount -t devpts -o newinstance,ptmxmode=666 devpts root/dev/pts
ln -s pts/ptmx root/dev/ptmx && ln -s /proc/self/fd root/dev/fd
cd root && pivot_root . old && cd / && umount -l /old
echo pi > /proc/sys/kernel/hostname
if [ -x /etc/init.d/docker ]; then service docker start; fi
/usr/sbin/sshd -E /var/log/sshd.log
exec bash -c 'while :; do sleep 3600; done'
"""


def _run_command(*command, **options):
    completed_process = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, **options
    )
    assert completed_process.returncode == 0, (
        f"{command}: {completed_process.stdout}{completed_process.stderr}"
    )
    return completed_process.stdout


def _ensure_root_filesystem():
    """Return the root filesystem that all hosts share, built once per machine."""
    with FileLock(f"{_ROOT_FILESYSTEM}.lock"):
        if not _ROOT_FILESYSTEM.exists():
            shutil.rmtree(
                temporary_directory := _ROOT_FILESYSTEM.with_suffix(".incomplete"),
                ignore_errors=True,
            )
            _run_command(
                *("mmdebstrap", "--mode=root", "--variant=apt", "--dpkgopt=force-unsafe-io"),
                "--include=openssh-server,sudo,procps,iproute2,ca-certificates,apt-utils,curl",
                '--customize-hook=chroot "$1" sh -ec "$PREPARE"',
                *("trixie", temporary_directory, "http://deb.debian.org/debian"),
                env=os.environ | {"PREPARE": _PREPARE_SCRIPT},
            )
            (temporary_directory / "etc/apt/sources.list").write_text(
                "deb [trusted=yes] file:/srv/packages ./\n"
            )
            (temporary_directory / "etc/hosts").write_text("127.0.0.1 localhost pi\n")
            (temporary_directory / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
            temporary_directory.rename(_ROOT_FILESYSTEM)
    return _ROOT_FILESYSTEM


class VirtualNetwork:
    """A bridge that this machine joins at `operator_address`, and an SSH configuration for it."""

    def __init__(self):
        require_programs("mmdebstrap", "ip", "unshare", "nsenter", "ssh", "ssh-keygen")
        if os.geteuid():
            skip_or_fail("test hosts need root")
        self.root_filesystem = _ensure_root_filesystem()
        self.name = f"wf{secrets.token_hex(3)}"
        self.exit_stack = ExitStack()
        self.directory = Path(
            self.exit_stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        )
        used_addresses = _run_command("ip", "-4", "address")
        self._address_prefix = next(
            prefix for subnet in range(256) if (prefix := f"198.18.{subnet}.") not in used_addresses
        )
        self._last_octet = 1
        self.operator_address = f"{self._address_prefix}1"
        self.create_namespace(self.name)
        self.configure_bridge("link", "add", "switch", "up", "type", "bridge")
        _run_command(
            "ip", "link", "add", self.name, "type", "veth", "peer", "up0", "netns", self.name
        )
        self.exit_stack.callback(_run_command, "ip", "link", "delete", self.name)
        self.configure_bridge("link", "set", "up0", "up", "master", "switch")
        _run_command("ip", "address", "add", f"{self.operator_address}/24", "dev", self.name)
        _run_command("ip", "link", "set", self.name, "up")

        self.key_file, self.known_hosts = self.directory / "key", self.directory / "known_hosts"
        self.ssh_config = self.directory / "ssh_config"
        _run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key_file)
        self.known_hosts.touch()
        self.ssh_config.write_text(
            f"User pi\nIdentityFile {self.key_file}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.exit_stack.close()

    def create_namespace(self, name):
        _run_command("ip", "netns", "add", name)
        self.exit_stack.callback(_run_command, "ip", "netns", "delete", name)

    def configure_bridge(self, *arguments):
        _run_command("ip", "-n", self.name, *arguments)

    def allocate_address(self):
        self._last_octet += 1
        return f"{self._address_prefix}{self._last_octet}"

    def add_ssh_alias(self, name, **options):
        """Prepend a Host block, since ssh uses the first value of each option."""
        lines = "".join(f"  {key} {value}\n" for key, value in options.items())
        self.ssh_config.write_text(f"Host {name}\n{lines}Host *\n{self.ssh_config.read_text()}")

    def open_unresponsive_port(self):
        """Return a loopback port that accepts connections and never responds."""
        listener = self.exit_stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        return listener.getsockname()[1]


class VirtualHost:
    """A host whose user `pi` has a key and passwordless sudo.

    With `password`, both SSH and sudo require PASSWORD instead.
    """

    def __init__(self, network, alias, containerd=False, password=False, is_known_host=True):
        self.network, self.alias, self.address = network, alias, network.allocate_address()
        self._name = f"{network.name}-{self.address.rpartition('.')[2]}"
        self._directory, self._process = network.directory / self._name, None
        for subdirectory in ("upper", "work", "root", "docker"):
            (self._directory / subdirectory).mkdir(parents=True)
        network.create_namespace(self._name)
        network.configure_bridge(
            "link", "add", self._name, "type", "veth", "peer", "eth0", "netns", self._name
        )
        network.configure_bridge("link", "set", self._name, "up", "master", "switch")
        self._run_ip_command("address", "add", f"{self.address}/24", "dev", "eth0")
        self._run_ip_command("link", "set", "eth0", "up")
        self._run_ip_command("link", "set", "lo", "up")
        network.add_ssh_alias(alias, HostName=self.address)

        daemon_config = {"cgroup-parent": f"/{self._name}"}
        daemon_config["features"] = {"containerd-snapshotter": containerd}
        self._write_overlay_file("etc/docker/daemon.json", json.dumps(daemon_config))
        # Docker's start script would raise limits, which a host in a namespace may not do.
        self._write_overlay_file("usr/lib/lsb/init-functions.d/00-keep-limits", "ulimit() { :; }\n")
        self._write_overlay_file(
            "etc/sudoers.d/pi", f"pi ALL=(ALL) {'' if password else 'NOPASSWD: '}ALL\n"
        )
        self._write_overlay_file(
            "etc/ssh/keys/pi", "" if password else Path(f"{network.key_file}.pub").read_text()
        )
        self._write_overlay_file(
            "etc/ssh/sshd_config.d/test.conf",
            "AuthorizedKeysFile /etc/ssh/keys/%u\nPerSourcePenalties no\nMaxStartups 100\n",
        )
        self._host_key_file = self._directory / "upper/etc/ssh/ssh_host_ed25519_key"
        _run_command(
            "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", self._host_key_file
        )
        self._public_key = Path(f"{self._host_key_file}.pub").read_text()
        if is_known_host:
            self._add_to_known_hosts()
        network.exit_stack.callback(self._remove_cgroups)
        network.exit_stack.callback(self.power_off)
        self.power_on()
        if password:
            self.run_script("chpasswd", input=f"pi:{PASSWORD}\n")

    def power_on(self):
        with (self._directory / "boot.log").open("w") as log:
            self._process = subprocess.Popen(
                [
                    *("nsenter", f"--net=/run/netns/{self._name}"),
                    *("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"),
                    *(
                        "sh",
                        "-c",
                        _BOOT_SCRIPT,
                        "boot",
                        self._directory,
                        self.network.root_filesystem,
                    ),
                ],
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(self._is_sshd_listening, 30)

    def power_off(self):
        """Kill the host's processes. Its address remains, and refuses connections."""
        if self._process and self._process.poll() is None:
            os.kill(self._read_init_pid(), signal.SIGKILL)
            self._process.wait()

    def change_address(self):
        """Simulate a new DHCP lease. The bridge takes the old address, and refuses connections."""
        old_address, self.address = self.address, self.network.allocate_address()
        self._run_ip_command("address", "flush", "dev", "eth0")
        self._run_ip_command("address", "add", f"{self.address}/24", "dev", "eth0")
        self.network.configure_bridge("address", "add", f"{old_address}/24", "dev", "switch")
        _run_command("ip", "neighbour", "flush", "dev", self.network.name)
        self.network.add_ssh_alias(self.alias, HostName=self.address)
        self._add_to_known_hosts()

    @contextmanager
    def replace_host_key(self):
        key = f"/etc/ssh/{self._host_key_file.name}"
        self.run_script(f"mv {key} {key}.old && ssh-keygen -q -t ed25519 -N '' -f {key}")
        self._restart_sshd()
        try:
            yield
        finally:
            self.run_script(f"mv {key}.old {key} && rm {key}.pub")
            self._restart_sshd()

    def configure_sshd(self, line):
        """Set the option `line` in the first file that sshd reads, so that it takes precedence."""
        self.run_script("cat > /etc/ssh/sshd_config.d/0.conf", input=f"{line}\n")
        self._restart_sshd()

    def run_script(self, script, *arguments, **options):
        """Run `script` as root through nsenter, independently of the SSH code under test."""
        nsenter_command = (
            "nsenter",
            "--target",
            self._read_init_pid(),
            "--mount",
            "--pid",
            "--net",
            "--uts",
        )
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        return _run_command(
            *nsenter_command, "sh", "-ec", script, "sh", *arguments, env=environment, **options
        )

    def write_file(self, path, text, owner="pi"):
        script = (
            'install -d -o "$2" -g "$2" "${1%/*}"; cat > "$1"; chown "$2:" "$1"; chmod 600 "$1"'
        )
        self.run_script(script, path, owner, input=text)

    def read_received_bytes(self):
        """Return the total bytes received on the host's network interface."""
        (link,) = json.loads(self._run_ip_command("-json", "-stats", "link", "show", "eth0"))
        return link["stats64"]["rx"]["bytes"]

    def _restart_sshd(self):
        self.run_script(
            "start-stop-daemon --stop --retry 5 --pidfile /run/sshd.pid; /usr/sbin/sshd"
        )
        wait_until(self._is_sshd_listening, 30)

    def _add_to_known_hosts(self):
        with self.network.known_hosts.open("a") as file:
            file.write(f"{self.address} {self._public_key}")

    def _read_init_pid(self):
        pid = self._process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    def _is_sshd_listening(self):
        assert self._process.poll() is None, (self._directory / "boot.log").read_text()
        with suppress(OSError), socket.create_connection((self.address, 22), 1):
            return True
        return False

    def _run_ip_command(self, *arguments):
        return _run_command("ip", "-n", self._name, *arguments)

    def _write_overlay_file(self, path, text):
        (file := self._directory / "upper" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def _remove_cgroups(self):
        root = Path("/sys/fs/cgroup")
        for cgroup in (root / self._name, *root.glob(f"*/{self._name}")):
            for directory, _, _ in os.walk(cgroup, topdown=False):
                with suppress(OSError):
                    Path(directory).rmdir()
