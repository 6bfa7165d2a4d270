"""Checks the docs' commands and links. Commands that need no Docker, Pi or cluster are run."""

import re
import shlex
import shutil
import subprocess
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT, TINY_ARGUMENTS, run_wordfleet
from tests.support.docker_images import require_docker, run_docker
from wordfleet import cli
from wordfleet_monitoring.__main__ import build_parser as build_monitoring_parser

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# These commands need other machines. Each maps to the directory of the tests that run it, if any.
TEST_DIRECTORY_BY_COMMAND = {
    "fleet": "deploy",
    "compose": "deploy",
    "aggregator": None,
    "device": None,
}
# Programs that the docs use only for setup. Their arguments are not checked.
THIRD_PARTY_PROGRAMS = {".", "cd", "curl", "git", "pip", "python3", "ray", "ssh"}
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse_markdown(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def extract_commands(page):
    blocks = (
        token.content
        for token in parse_markdown(page)
        if token.type == "fence" and token.info == "sh"
    )
    lines = (line for block in blocks for line in block.replace("\\\n", " ").splitlines())
    return [argv for line in lines if (argv := shlex.split(line, comments=True))]


def parse_arguments(arguments):
    """Parse `arguments` with the real CLI and return the parameters, without running it."""
    command, context = cli.build_command(arguments[0]), None
    while isinstance(command, click.Group):
        context = click.Context(command, context)
        _, command, arguments = command.resolve_command(context, list(arguments))
    return command.make_context(command.name, arguments, context).params


def validate_command(argv):
    match argv:
        case ["wordfleet", *arguments]:
            parse_arguments(arguments)
            if directory := TEST_DIRECTORY_BY_COMMAND.get(arguments[0]):
                test_source = "".join(
                    path.read_text() for path in (ROOT / "tests" / directory).rglob("test_*.py")
                )
                assert re.search(rf'\((?:"{arguments[0]}", )?"{arguments[1]}"', test_source), (
                    "no test runs this command"
                )
        case ["make", *arguments]:
            # Clear ARGS, which would otherwise be inherited from `make test`.
            command = ["make", "--dry-run", "ARGS=", *arguments]
            dry_run_output = subprocess.check_output(command, cwd=ROOT, text=True)
            for line in re.findall(
                r"^\.venv/bin/((?:wordfleet|python) .*)", dry_run_output, re.MULTILINE
            ):
                validate_command(shlex.split(line))
        case ["python", "-m", "wordfleet_monitoring", *arguments]:
            build_monitoring_parser().parse_args(arguments)
        case ["python", "-m", module, *_]:
            assert find_spec(module), module
        case ["pytest", *arguments]:
            assert all(
                (ROOT / argument.partition("::")[0]).exists()
                for argument in arguments
                if "/" in argument
            )
        case ["docker", "compose" | "buildx" as plugin, subcommand, *arguments]:
            # Docker rejects an unknown flag before it prints help.
            require_docker()
            assert f"docker {plugin} {subcommand} " in run_docker(
                plugin, subcommand, "--help", *arguments, cwd=ROOT
            )
        case [program, *_]:
            assert program in THIRD_PARTY_PROGRAMS, (
                f"Add a case to validate_command for {shlex.join(argv)}"
            )


@parametrize_pages
def test_every_documented_command_exists(page):
    for argv in extract_commands(page):
        validate_command(argv)


@pytest.mark.parametrize(
    "line",
    [
        "wordfleet fleet deploy --fast",
        "wordfleet fleet dance",
        "make tea",
        "docker compose up --fast",
        "docker compose dance",
        "tea",
    ],
)
def test_unknown_command_or_flag_is_detected(line):
    with pytest.raises((click.UsageError, subprocess.CalledProcessError, AssertionError)):
        validate_command(line.split())


@parametrize_pages
def test_documented_commands_succeed_in_order(page, tmp_path, corpus, trained_run):
    """A run directory that a page uses but does not create is copied from `trained_run`."""
    shutil.copy(corpus, tmp_path / "my-text.jsonl")
    for program, *arguments in extract_commands(page):
        if (
            program != "wordfleet"
            or arguments[0] in TEST_DIRECTORY_BY_COMMAND
            or "--ray" in arguments
        ):
            continue
        parameters = parse_arguments(arguments)
        for argument in arguments:
            is_missing_run = (
                re.fullmatch(r"runs/[\w-]+", argument) and not (tmp_path / argument).exists()
            )
            if is_missing_run and argument != str(parameters.get("out")):
                shutil.copytree(trained_run[0], tmp_path / argument)
        if "overrides" in parameters and not parameters.get("resume"):
            arguments += [*TINY_ARGUMENTS, "--rounds", "2"]
        run_wordfleet(*arguments, cwd=tmp_path, input="")


def extract_anchors(page):
    tokens = parse_markdown(page)
    titles = (
        tokens[index + 1].content
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def extract_links(page):
    inline_tokens = (child for token in parse_markdown(page) for child in token.children or ())
    urls = (
        urlsplit(url)
        for token in inline_tokens
        if (url := token.attrGet("href") or token.attrGet("src"))
    )
    return [
        ((page.parent / unquote(link.path)).resolve() if link.path else page, link.fragment)
        for link in urls
        if not link.scheme
    ]


@parametrize_pages
def test_link_targets_and_anchors_exist(page):
    for target, anchor in extract_links(page):
        assert target.exists(), target
        assert not anchor or anchor in extract_anchors(target)


def test_readme_links_to_every_page():
    linked = {target for target, _ in extract_links(ROOT / "README.md")}
    assert [
        page.name for page in (ROOT / "docs").glob("*.md") if page.resolve() not in linked
    ] == []
