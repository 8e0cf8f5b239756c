"""Reads a framework's version and its CUDA from its own files. Its libraries may map two CUDA runtimes at once."""

import os
import re
import stat
from contextlib import suppress

from msgspec import Struct

from gputop.model.programs import Program

IS_CUDA_BUILD = rb"\bis_cuda_build\W{1,9}(True|False)"
CUDA_VERSION = rb"(?m)(?:^cuda(?::[^=\n]{0,40})?|\bcuda_version(?:_number)?)\W{1,9}(\d[\d.]{0,11})"
CUDA_REQUIREMENT = rb"(?m)^Requires-Dist: nvidia[-_](?:cuda[-_]runtime|cublas)(?:[-_]cu|[ (<>=~]{1,4})(\d\d)"
MOST_BYTES = 1 << 15
MOST_KEPT = 256


class Build(Struct, frozen=True):
    version: str | None = None
    is_cuda_build: bool | None = None
    cuda_version: str | None = None


_builds: dict[tuple[object, ...], Build] = {}


def build_of(program: Program, folder: str) -> Build:
    """Returns the build of the package in this folder. Many jobs share one, so it is read once."""
    try:
        status = os.stat(folder)
    except OSError:
        return Build()
    identity = program.distribution, status.st_dev, status.st_ino, status.st_mtime_ns
    if (build := _builds.get(identity)) is None:
        if len(_builds) > MOST_KEPT:
            _builds.clear()
        build = _builds[identity] = _read(program, folder)
    return build


def _read(program: Program, folder: str) -> Build:
    version, metadata = _distribution(program, os.path.dirname(folder))
    record = _start_of_file(f"{folder}/{program.build_file}") if program.build_file else b""
    is_cuda_build = re.search(IS_CUDA_BUILD, record)
    cuda_version = re.search(CUDA_VERSION, record) or re.search(CUDA_REQUIREMENT, metadata)
    if is_cuda_build and is_cuda_build[1] == b"False":
        return Build(version, is_cuda_build=False)
    return Build(version, True if is_cuda_build else None, cuda_version[1].decode() if cuda_version else None)


def _distribution(program: Program, site_packages: str) -> tuple[str | None, bytes]:
    """The installed version, and the start of its metadata."""
    pattern = re.compile(rf"(?:{program.distribution})(?:_cpu|_gpu)?-(\d[\w.+]*)\.dist-info", re.ASCII)
    with suppress(OSError):
        for entry in os.listdir(site_packages):
            if match := pattern.fullmatch(entry):
                return match[1], _start_of_file(f"{site_packages}/{entry}/METADATA")
    return None, b""


def _start_of_file(path: str) -> bytes:
    """Reads the start of a regular file. Someone else chose the path, which may lead to a pipe or a device."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
            try:
                return os.read(descriptor, MOST_BYTES)
            finally:
                os.close(descriptor)
    return b""
