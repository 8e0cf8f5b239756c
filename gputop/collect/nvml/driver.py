"""Starts NVML and calls it through its binding, and turns every failure into a reason."""

import ctypes
import os
import re
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from gputop.base.errors import DriverError, DriverFault
from gputop.base.imports import left_out
from gputop.collect.nvml.banner import caught_banner
from gputop.collect.task import Task

LIBRARY = "libnvidia-ml.so.1"
WSL_LIBRARY = f"/usr/lib/wsl/lib/{LIBRARY}"

NOT_SUPPORTED = "not-supported"
NOT_FOUND = "not-found"
TOO_SMALL = "insufficient-size"
OLD_DRIVER = "not-in-this-driver"
BINDING_ERROR = "binding-error"
GPU_LOST = "gpu-lost"
RESET_REQUIRED = "reset-required"
UNKNOWN_ERROR = "unknown-error"
NO_POWER = "insufficient-power"
BLOCKED = "blocked-by-os"
NEEDS_TWO = "needs-two-readings"
REASONS = {
    "INVALID_ARGUMENT": "invalid-argument",
    "NOT_SUPPORTED": NOT_SUPPORTED,
    "DEPRECATED": NOT_SUPPORTED,
    "NO_PERMISSION": "no-permission",
    "NOT_FOUND": NOT_FOUND,
    "INSUFFICIENT_SIZE": TOO_SMALL,
    "INSUFFICIENT_POWER": NO_POWER,
    "DRIVER_NOT_LOADED": "driver-not-loaded",
    "TIMEOUT": "timeout",
    "IRQ_ISSUE": "interrupt-error",
    "FUNCTION_NOT_FOUND": OLD_DRIVER,
    "ARGUMENT_VERSION_MISMATCH": OLD_DRIVER,
    "CORRUPTED_INFOROM": "corrupt-inforom",
    "GPU_IS_LOST": GPU_LOST,
    "RESET_REQUIRED": RESET_REQUIRED,
    "OPERATING_SYSTEM": BLOCKED,
}
# By number, since older bindings have no name for 28.
FAULTS: dict[int, DriverFault] = {
    8: "no-power",
    9: "not-loaded",
    12: "missing",
    17: "blocked",
    18: "mismatch",
    28: "no-gpus",
}


class Unavailable(Exception):
    """One reading could not be had."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Driver:
    """A started NVML. Any call may hang on a sick GPU, so make them from a `Task`."""

    def __init__(self) -> None:
        self._library = _open_library()
        # Not through the binding, so that the driver can wake while that is still being imported.
        with caught_banner() as self._banner:
            code = self._library.nvmlInit_v2()
        self.binding = _import_binding()
        try:
            self.binding.nvmlLib = self.binding.nvmlLib or self._library
            if code:
                raise self.binding.NVMLError(code)
            self.gpu_count = int(self.binding.nvmlDeviceGetCount())
        except Exception as error:
            if not code:
                self.shut_down()
            raise self._start_error(error) from None
        if not self.gpu_count:
            self.shut_down()  # only a fresh start would see a GPU that comes later
            raise DriverError("no-gpus", "NVML counts no device", module_version=_module_version())
        self.version: str | None = self._optional("SystemGetDriverVersion")
        cuda = self._optional("SystemGetCudaDriverVersion")
        self.cuda_version = f"{cuda // 1000}.{cuda % 1000 // 10}" if isinstance(cuda, int) and cuda else None

    def call(self, function: str, *arguments: Any) -> Any:
        """Calls the binding's `nvml<function>`. Raises `Unavailable`."""
        try:
            answer = getattr(self.binding, f"nvml{function}")(*arguments)
        except Exception as error:
            code = _code_of(error)
            raise (Unavailable(BINDING_ERROR) if code is None else self.failure(code)) from None
        return text_of(answer) if isinstance(answer, bytes) else answer

    def constant(self, name: str) -> int:
        """The binding's `NVML_<name>`, or else its `nvml<name>`."""
        value = getattr(self.binding, f"NVML_{name}", None)
        value = getattr(self.binding, f"nvml{name}", None) if value is None else value
        if not isinstance(value, int):
            raise Unavailable(BINDING_ERROR)
        return value

    def failure(self, code: int) -> Unavailable:
        return Unavailable(self._reasons.get(code, UNKNOWN_ERROR))

    def exports(self, function: str) -> bool:
        return hasattr(self._library, f"nvml{function}")

    def call_directly(self, function: str, *arguments: Any) -> None:
        """Calls the library itself, for versions of a function that the binding does not wrap."""
        if (exported := getattr(self._library, f"nvml{function}", None)) is None:
            raise Unavailable(OLD_DRIVER)
        if code := exported(*arguments):
            raise self.failure(code)

    def shut_down(self) -> None:
        """Undoes this start. NVML counts its starts, and closes the GPUs when the last one is undone."""
        self._library.nvmlShutdown()

    @cached_property
    def _reasons(self) -> dict[int | None, str]:
        return {getattr(self.binding, f"NVML_ERROR_{name}", None): reason for name, reason in REASONS.items()}

    def _start_error(self, error: Exception) -> DriverError:
        code, path = _code_of(error), _search("/proc/self/maps", rb" (/.*/libnvidia-ml\.so.*)")
        fault = "binding" if code is None else FAULTS.get(code, "refused")
        is_stub = "/stubs/" in (path or "") or b"stub" in self._banner.value.lower()
        return DriverError(
            "stub" if is_stub and code is not None else fault,
            f"{type(error).__name__}: {error}" if code is None else f"{error} (NVML error {code})",
            is_forbidden=code is not None and self.failure(code).reason == "no-permission",
            module_version=_module_version(),
            library_version=_search("/proc/self/maps", rb"/libnvidia-ml\.so\.(\d+(?:\.\d+)+)"),
            library_path=path,
        )

    def _optional(self, function: str) -> Any:
        with suppress(Unavailable):
            return self.call(function)
        return None


_starts: dict[int, Task[Driver]] = {}


def start_driver() -> Task[Driver]:
    """Begins to start NVML in the background, once in each process of a command, and returns that start."""
    if os.getpid() not in _starts:
        # The binding imports `find_library`, which brings subprocess, shutil and tempfile, and never calls it.
        with left_out("ctypes.util", SimpleNamespace(find_library=lambda name: None)):
            _starts[os.getpid()] = _begin()
    return _starts[os.getpid()]


def take_driver() -> Task[Driver]:
    """Returns a start of NVML that the caller must shut down: that of `start_driver`, or else a new one."""
    return _starts.pop(os.getpid(), None) or _begin()


def _begin() -> Task[Driver]:
    start = Task(Driver)
    with suppress(DriverError):
        _import_binding()  # on this thread, while the other waits for the driver
    return start


def text_of(answer: str | bytes) -> str:
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer


def _import_binding() -> Any:
    try:
        import pynvml
    except Exception as error:
        raise DriverError("binding", f"import pynvml: {type(error).__name__}: {error}") from None
    return pynvml


def _open_library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError as error:
        with suppress(OSError):
            return ctypes.CDLL(WSL_LIBRARY)
        raise DriverError("missing", str(error), module_version=_module_version()) from None


def _code_of(error: Exception) -> int | None:
    """NVML's code in an error. Its class is not checked, since the module may be some other `pynvml`."""
    code = getattr(error, "value", None)
    return code if isinstance(code, int) else None


def _module_version() -> str | None:
    return _search("/proc/driver/nvidia/version", rb"\s(\d+(?:\.\d+)+)\s")


def _search(path: str, pattern: bytes) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        if match := re.search(pattern, file.read()):
            return os.fsdecode(match[1])
    return None
