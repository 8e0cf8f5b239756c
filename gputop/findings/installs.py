"""Lines that give a framework its CUDA. Each keeps the version that is there, and fits the card and the driver."""

import re

from gputop.base.patterns import lazy_pattern
from gputop.findings.wording import step
from gputop.model import Process, Snapshot

RELEASE = lazy_pattern(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(?:\+\w{1,20})?")
BLACKWELL = 10
# From each release of PyTorch on, its builds, with the one that runs on the most cards first.
PYTORCH_BUILDS = {
    (2, 8): ("126", "128"),
    (2, 7): ("126", "118", "128"),
    (2, 6): ("126", "118"),
    (2, 1): ("121", "118"),
    (2, 0): ("118",),
}
GUIDES = {
    "tensorflow": "tensorflow.org/install/source#gpu lists the CUDA and cuDNN that each version needs",
    "pytorch": "pytorch.org/get-started/previous-versions has the line for each version",
    "jax": "JAX's guide to installation has the line for each version",
}

Release = tuple[int, ...]


def install_step(what: str, process: Process, snapshot: Snapshot) -> str:
    """Where no line is sure to fit, there is none."""
    framework = str(process.framework)
    match = RELEASE.fullmatch((process.software and process.software.version) or "")
    line = None
    if match and (cuda := major_of(snapshot.cuda_version)):
        generation = max((gpu.generation or 0 for gpu in snapshot.gpus), default=0)
        line = LINES[framework](tuple(map(int, match.groups())), cuda, generation)
    if line is None:
        driver = f" and for CUDA {snapshot.cuda_version} or older" if snapshot.cuda_version else ""
        return (
            f"Install {what} for the version that is there{driver}, in a copy of its environment: {GUIDES[framework]}."
        )
    return step(f"In its environment, install {what} for the version that is there, then restart it:", line)


def major_of(version: str | None) -> int | None:
    match = re.match(r"[0-9]{1,3}", version or "")
    return int(match[0]) if match else None


def _tensorflow(release: Release, cuda: int, generation: int) -> str | None:
    """The extra came with 2.14, which is the last for CUDA 11."""
    fits = release >= (2, 14) and cuda >= (12 if release >= (2, 15) else 11)
    return f"pip install 'tensorflow[and-cuda]=={_text(release)}'" if fits else None


def _pytorch(release: Release, cuda: int, generation: int) -> str | None:
    builds = next((builds for since, builds in PYTORCH_BUILDS.items() if release >= since), ())
    for build in builds:
        if int(build[:2]) <= cuda and (generation < BLACKWELL or build >= "128"):
            return f"pip install 'torch=={_text(release)}+cu{build}' --index-url https://download.pytorch.org/whl/cu{build}"
    return None


def _jax(release: Release, cuda: int, generation: int) -> str | None:
    return f"pip install 'jax[cuda12]=={_text(release)}'" if release >= (0, 4, 30) and cuda >= 12 else None


def _text(release: Release) -> str:
    return ".".join(map(str, release))


LINES = {"tensorflow": _tensorflow, "pytorch": _pytorch, "jax": _jax}
