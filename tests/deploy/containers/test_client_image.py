"""The client image, built natively and for ARM64, and run on emulated Pi CPUs."""

import os
import random
import shutil
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest

from tests.support import ROOT, docker_images, generate_sentence, require_programs
from tests.support.docker_images import run_docker
from wordfleet.data.tokenizer import SPECIAL_TOKENS, is_word, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.protocol import compression
from wordfleet.recipe import Recipe
from wordfleet_deploy.containers import build_context
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture

CPUINFO_TEMPLATE = """processor\t: {index}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: {part}
CPU revision\t: 3

"""


@pytest.fixture(scope="module")
def build_image(tmp_path_factory):
    tags = []

    def build_image(architecture, edit_context=lambda context_directory: None):
        context_directory = tmp_path_factory.mktemp("context")
        build_context.write_build_context("client", context_directory)
        edit_context(context_directory)
        tag = f"wordfleet-test-client:{uuid4().hex[:8]}"
        with pytest.MonkeyPatch.context() as patch:
            for variable, image in docker_images.build_base_image_environment(architecture).items():
                patch.setenv(variable, image)
            platform = f"linux/{architecture}"
            run_docker(
                *build_context.create_build_command("client", context_directory, platform, tag)[1:]
            )
        tags.append(tag)
        return tag

    yield build_image
    for tag in tags:
        run_docker("rmi", "--no-prune", tag)


@pytest.fixture(scope="module")
def native_image(build_image):
    return build_image(docker_images.NATIVE_ARCHITECTURE)


@pytest.fixture(scope="module")
def arm64_image(build_image):
    return build_image("arm64")


@pytest.fixture(scope="module")
def compute_update(tmp_path_factory):
    """Return a function that trains the default model for three steps in an image."""
    work_directory, rng = tmp_path_factory.mktemp("work"), random.Random(0)
    text = " ".join(generate_sentence(rng) for _ in range(80))
    (work_directory / "text.txt").write_text(text)
    words = sorted(set(filter(is_word, tokenize(text))))
    vocabulary = Vocabulary(
        words + [f"word{index}" for index in range(2000 - len(SPECIAL_TOKENS) - len(words))]
    )
    frequencies = np.full(len(vocabulary), 1 / len(vocabulary), np.float32)
    architecture = Architecture.from_recipe(Recipe.load(), len(vocabulary))
    weights = architecture.initialize_weights(frequencies, np.random.default_rng(0))
    with GraphCache() as graph_cache:
        Model(
            vocabulary,
            architecture.layout,
            graph_cache.get_graphs(architecture),
            frequencies,
            weights,
        ).save(work_directory)
    shutil.copy(Path(__file__).with_name("train_one_update.py"), work_directory)

    def compute_update(*image_and_python):
        name = uuid4().hex
        machine = run_docker(
            *("run", "--rm", "--init", "--read-only", "--tmpfs=/tmp", "--network=none"),
            *(f"--user={os.getuid()}", f"--volume={work_directory}:/work"),
            *(*image_and_python, "/work/train_one_update.py", name),
        )
        return machine, compression.decode_vector(
            (work_directory / name).read_bytes(), len(weights)
        )

    return compute_update


@pytest.mark.parametrize(("core", "part"), [("cortex-a53", "0xd03"), ("cortex-a72", "0xd08")])
def test_arm64_image_computes_the_same_update_as_the_native_image(
    core, part, native_image, arm64_image, compute_update, tmp_path
):
    require_programs("qemu-aarch64-static")
    qemu = Path(shutil.which("qemu-aarch64-static")).resolve()
    assert run_docker("inspect", "--format={{.Architecture}}", arm64_image) == "arm64"
    _, expected = compute_update(native_image, "python")
    # LiteRT picks its kernels by this file, and crashes on the x86 one that qemu would show it.
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(
        "".join(CPUINFO_TEMPLATE.format(index=index, part=part) for index in range(os.cpu_count()))
    )
    machine, actual = compute_update(
        *(f"--volume={qemu}:/qemu:ro", f"--volume={tmp_path}:/board:ro", arm64_image),
        *("/qemu", "-cpu", core, "-L", "/board", "/usr/local/bin/python"),
    )
    relative_error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"{core}: the update differs by {relative_error:.1e} of its norm")
    assert machine == "aarch64"
    assert np.linalg.norm(expected) > 1
    assert relative_error < 1e-4


def test_image_has_no_tensorflow_and_compiles_no_bytecode_at_startup(native_image):
    assert "tensorflow" not in run_docker("run", "--rm", native_image, "ls", "/opt/libraries")
    command = "python -v -m wordfleet device --help 2>&1"
    log = run_docker("run", "--rm", "--user=4321", native_image, "sh", "-c", command)
    loaded_lines = [line for line in log.splitlines() if line.startswith("# code object from")]
    assert len(loaded_lines) > 100
    assert [line for line in loaded_lines if not line.endswith(".pyc'")] == []


def test_pruned_image_has_every_imported_library(native_image):
    script = Path(__file__).with_name("import_all.py").read_text()
    packages = ("wordfleet", "wordfleet_client", "wordfleet_monitoring")
    assert (
        run_docker("run", "--rm", "-i", native_image, "python", "-", *packages, input=script) == ""
    )


@pytest.mark.parametrize("role", ["client", "server"])
def test_default_base_image_has_the_tested_python_version(role, native_image):
    script = "import sys; print(*sys.version_info[:2], sep='.')"
    version = run_docker("run", "--rm", native_image, "python", "-c", script)
    dockerfile = (ROOT / role / "Dockerfile").read_text()
    assert f"ARG WORDFLEET_PYTHON_IMAGE=python:{version}." in dockerfile


def test_document_libraries_are_importable(native_image):
    script = "import docx, lxml.etree, odfdo; docx.Document(); print(odfdo.Document().get_type())"
    assert run_docker("run", "--rm", native_image, "python", "-c", script) == "text"


def test_code_change_modifies_only_a_small_last_layer(native_image, build_image):
    def edit_context(context_directory):
        with (context_directory / "client/wordfleet_client/training/trainer.py").open("a") as file:
            file.write("CHANGED = True\n")

    changed_image = build_image(docker_images.NATIVE_ARCHITECTURE, edit_context)
    original_layers, changed_layers = (
        run_docker("inspect", '--format={{join .RootFS.Layers " "}}', tag).split()
        for tag in (native_image, changed_image)
    )
    assert original_layers[:-1] == changed_layers[:-1]
    assert original_layers[-1] != changed_layers[-1]
    size = run_docker("history", "--human=false", "--format={{.Size}}", changed_image).split()[0]
    assert 0 < int(size) < 2_500_000
