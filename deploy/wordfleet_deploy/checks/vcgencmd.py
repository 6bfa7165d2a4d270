"""Find vcgencmd and its device, so that the unprivileged exporter can query the firmware."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI,)


def build_probe_script(host: Host) -> str:
    """Print vcgencmd's path, then a device that this build opens and the device's group ID.

    The kernel may have newer devices than the program. The device must be group-readable, which
    some are not. Builds that open /dev/vchiq need libraries that the container lacks.
    """
    return """
        program=$(command -v vcgencmd) && echo "$program" || exit
        for device in /dev/vcio_gencmd /dev/vcio; do
            [ "$(find $device -type c -perm -g+r)" ] && grep -qw $device "$program" || continue
            echo $device; stat -c %g $device; exit
        done
    """


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    match output.splitlines():
        case [program, device, group]:
            host.vcgencmd = program, device, group
            return None
        case []:
            description, fix = "vcgencmd is missing", "On a Pi: sudo apt install raspi-utils-core."
        case _:
            description = "vcgencmd has no group-readable device"
            fix = "On Bookworm or later: sudo apt full-upgrade, then reboot."
    return CheckProblem(
        f"{description}, so throttling and voltage go unreported.", fix, is_blocking=False
    )
