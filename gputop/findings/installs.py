"""The pip lines that give a framework its CUDA. Each keeps the installed version, and fits the cards and driver."""

import re

from msgspec import Struct

from gputop.findings.wording import step
from gputop.model import Gpu, Process, Snapshot
from gputop.model.availability import has_system_managed_memory

RELEASE = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(?:\+\w{1,20})?")
CAPABILITY = re.compile(r"([0-9]{1,3})\.([0-9])")

Version = tuple[int, ...]


class Wheel(Struct, frozen=True):
    """A build for x86: its first and last release, its major CUDA, and the oldest and newest card that it runs on."""

    releases: tuple[Version, Version]
    cuda: int
    capabilities: tuple[Version, Version]
    line: str


def _torch(build: str) -> str:
    return f"pip install 'torch=={{}}+{build}' --index-url https://download.pytorch.org/whl/{build}"


# The first that fits is offered. A release after those named here gets no line, since builds are dropped over time.
WHEELS = {
    "pytorch": (
        Wheel(((2, 6), (2, 14)), 12, ((5, 0), (9, 0)), _torch("cu126")),
        Wheel(((2, 7), (2, 11)), 12, ((7, 5), (12, 0)), _torch("cu128")),
        Wheel(((2, 9), (2, 14)), 13, ((7, 5), (12, 0)), _torch("cu130")),
        Wheel(((2, 1), (2, 5)), 12, ((5, 0), (9, 0)), _torch("cu121")),
        Wheel(((2, 0), (2, 7)), 11, ((5, 0), (9, 0)), _torch("cu118")),
    ),
    # The extra came with 2.14, but up to 2.16 it often fails to install, or its libraries are not found.
    "tensorflow": (Wheel(((2, 17), (2, 22)), 12, ((6, 0), (9, 0)), "pip install 'tensorflow[and-cuda]=={}'"),),
    "jax": (
        Wheel(((0, 5), (0, 10)), 12, ((5, 2), (9, 0)), "pip install 'jax[cuda12]=={}'"),
        Wheel(((0, 6), (0, 10)), 12, ((5, 2), (12, 0)), "pip install 'jax[cuda12]=={}'"),
    ),
}


def install_step(what: str, process: Process, snapshot: Snapshot) -> str:
    """Advises how to install it: with a line to paste if one is sure to fit, and else with where to look."""
    if line := _install_line(process, snapshot):
        return step(f"In its environment, install {what} for the version that is there, then restart it:", line)
    driver = f" and for CUDA {snapshot.cuda_version} or older" if snapshot.cuda_version else ""
    guide = process.program.install_guide
    return f"Install {what} for the version that is there{driver}, in a copy of its environment: {guide}."


def major_of(version: str | None) -> int | None:
    match = re.match(r"[0-9]{1,3}", version or "")
    return int(match[0]) if match else None


def _install_line(process: Process, snapshot: Snapshot) -> str | None:
    match = RELEASE.fullmatch((process.software and process.software.version) or "")
    cuda = major_of(snapshot.cuda_version)
    if not match or not cuda or not process.is_python:
        return None
    release = tuple(map(int, match.groups()))
    for wheel in WHEELS.get(process.framework or "", ()):
        first, last = wheel.releases
        if first <= release[:2] <= last and wheel.cuda <= cuda and all(_runs_on(wheel, gpu) for gpu in snapshot.gpus):
            return wheel.line.format(".".join(match.groups()))
    return None


def _runs_on(wheel: Wheel, gpu: Gpu) -> bool:
    """Whether the wheel runs on the card. A Grace superchip has an Arm processor, for which there are other builds."""
    match, (oldest, newest) = CAPABILITY.fullmatch(gpu.compute_capability or ""), wheel.capabilities
    return bool(match and oldest <= (int(match[1]), int(match[2])) <= newest and not has_system_managed_memory(gpu))
