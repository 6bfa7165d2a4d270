"""Resolving routes from the output of the real `ssh -G`."""

import getpass

import pytest

from tests.support import require_programs
from wordfleet.errors import WordfleetError
from wordfleet_deploy.config.hosts import Destination
from wordfleet_deploy.remote.ssh import route


@pytest.fixture(autouse=True)
def _require_ssh():
    require_programs("ssh")


def resolve_with_options(tmp_path, options):
    (config := tmp_path / "config").write_text(f"Host shed\nHostName shed.example\n{options}\n")
    return route.resolve_route(Destination("shed", "ann"), None, config)


@pytest.mark.parametrize(
    ("specification", "host"),
    [("192.0.2.1", "192.0.2.1"), ("[2001:db8::1]", "2001:db8::1"), ("gate", "gate")],
)
def test_jump_host_may_be_an_ip_address(tmp_path, specification, host):
    jump = resolve_with_options(tmp_path, f"ProxyJump first,me@{specification}:2222").jump
    assert (jump.user, jump.host, jump.port, jump.jump.host) == ("me", host, 2222, "first")


def test_tokens_and_variables_are_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("KEYS", "/keys")
    ssh_route = resolve_with_options(
        tmp_path, "IdentityFile ${KEYS}/%u-%r-%n\nProxyCommand reach %h %n %%h $KEYS"
    )
    assert ssh_route.identity_files == (f"/keys/{getpass.getuser()}-ann-shed",)
    assert ssh_route.proxy_command == "reach shed.example shed %h $KEYS"


def test_missing_ssh_is_reported_as_a_local_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WordfleetError, match="ssh is not installed"):
        resolve_with_options(tmp_path, "")
