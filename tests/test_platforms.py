"""Checks for other platforms that can run on this one, and checks of the locked versions."""

import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from autograder.authoring.handouts import build_kit
from autograder.common.formatting import quote_shell_argument

ROOT = Path(__file__).parents[1]
INTEL_MAC = "x86_64-apple-darwin"
PLATFORMS = [
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
]


def run_uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "python_version"),
    [(platform, "3.13") for platform in [INTEL_MAC, *PLATFORMS]]
    + [(platform, "3.15") for platform in PLATFORMS],
)
def test_requirements_resolve_to_numba_wheel(platform, python_version, tmp_path):
    """pip takes the newest version, wheel or not, and llvmlite cannot be built without LLVM."""
    requirements = ROOT / "requirements.txt"
    if python_version == "3.13":  # only the hand-outs support it
        requirements = tmp_path / "requirements.txt"
        requirements.write_bytes(build_kit()["requirements.txt"])
    target = ["--python-platform", platform, "--python-version", python_version, "--no-header"]
    target += ["--python", sys.executable]
    resolved_pins = []
    for name, options in {"newest": [], "wheels": ["--only-binary", ":all:"]}.items():
        run_uv("pip", "compile", requirements, *target, *options, "-o", tmp_path / name)
        lock_text = (tmp_path / name).read_text("utf-8")
        resolved_pins.append(re.findall(r"(?m)^(?:numba|llvmlite)==.*", lock_text))
    assert resolved_pins[0] == resolved_pins[1] != []


def test_constraints_cover_requirements():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    locked = {pin.name: next(iter(pin.specifier)).version for pin in pins if is_applicable(pin)}
    for requirement in map(Requirement, metadata.requires("optimization-lab")):
        if is_applicable(requirement) and requirement.name != "optimization-lab":
            assert locked[canonicalize_name(requirement.name)] in requirement.specifier


def is_applicable(requirement):
    environments = [{"extra": extra} for extra in ("book", "dev")]
    return not requirement.marker or any(map(requirement.marker.evaluate, environments))


def test_cli_replaces_unencodable_characters(course):
    command = [sys.executable, "-c", "from autograder.cli import main; main()"]
    command += ["extend", course.labs[0], "Łukasz", "1", "--course", course.root]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"?ukasz" in output


def test_quote_shell_argument_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert quote_shell_argument(r"C:\course") == r"C:\course"
    assert quote_shell_argument(r"C:\R&D") == r'"C:\R&D"'
