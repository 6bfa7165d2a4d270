"""Scripts that acquire a host's deploy lock and install Docker."""

from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import build_uninterruptible_script, quote_remote_path

_LOCK_EXPIRY_SECONDS = 30
# Long enough for the lock of an interrupted deploy to expire.
_LOCK_TIMEOUT_SECONDS = _LOCK_EXPIRY_SECONDS + 5


def acquire_lock(host: Host) -> str:
    """Hold the lock while heartbeat lines arrive on stdin, so that it expires after a crash."""
    return f"""
        mkdir -p {quote_remote_path(host)}
        exec 9> {quote_remote_path(host, "deploy.lock")}
        flock -w {_LOCK_TIMEOUT_SECONDS} 9 || {{
            echo 'Another deploy is running on this host. Wait for it to finish.' >&2; exit 1; }}
        echo
        exec bash -c 'while read -r -t {_LOCK_EXPIRY_SECONDS}; do :; done'
    """


def install_docker(host: Host) -> str:
    """Install and start Docker.

    `apt-get update` is retried because it does not wait for its lock, which automatic updates may
    hold on a new system.
    """
    script = """
        export DEBIAN_FRONTEND=noninteractive
        command -v dockerd || packages="docker.io docker-cli"
        docker compose version || packages="$packages docker-compose"
        if command -v dpkg; then dpkg --configure -a || true; fi
        if [ "$packages" ]; then
            if grep -qs Y /sys/module/apparmor/parameters/enabled; then
                packages="$packages apparmor"
            fi
            for attempt in $(seq 300); do
                output=$(LC_ALL=C apt-get update -qq 2>&1) && break
                case $output in *'Could not get lock'*) sleep 1 ;; *) break ;; esac
            done
            echo "$output"
            apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends $packages ||
                { echo "Docker installation failed. Check this host's internet access."; exit 1; }
        fi
        docker version || service docker start
        for attempt in $(seq 60); do docker version && exit; sleep 1; done
        echo "Docker failed to start. For the cause, run: sudo journalctl -u docker"; exit 1
    """
    return build_uninterruptible_script(host, script)
