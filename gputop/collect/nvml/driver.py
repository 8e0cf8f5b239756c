"""NVML through its binding: starting it, and turning every failure into a reason."""

import ctypes
import os
import re
from contextlib import suppress
from typing import Any

from gputop.base.errors import DriverError, DriverFault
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
REASONS = {
    2: "invalid-argument",
    3: NOT_SUPPORTED,
    4: "no-permission",
    6: NOT_FOUND,
    7: TOO_SMALL,
    8: "insufficient-power",
    9: "driver-not-loaded",
    10: "timeout",
    11: "interrupt-error",
    13: OLD_DRIVER,
    15: GPU_LOST,
    16: RESET_REQUIRED,
    25: OLD_DRIVER,
    26: NOT_SUPPORTED,  # deprecated
}
FAULTS: dict[int | None, DriverFault] = {9: "not-loaded", 12: "missing", 18: "mismatch", None: "binding"}


class Unavailable(Exception):
    """One reading could not be had."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    @classmethod
    def of_code(cls, code: int) -> "Unavailable":
        return cls(REASONS.get(code, UNKNOWN_ERROR))


class Driver:
    """A started NVML. Any call may hang on a sick GPU, so make them from a `Task`."""

    def __init__(self) -> None:
        self.binding = _import_binding()
        self._library = _open_library()
        try:
            self.binding.nvmlInit()
            self.gpu_count = int(self.binding.nvmlDeviceGetCount())
        except Exception as error:
            raise _start_error(error) from None
        if not self.gpu_count:
            self.shut_down()  # only a fresh start would see a GPU that comes later
            raise DriverError("no-gpus", "NVML counts no device", module_version=_module_version())
        self.version: str | None = self._optional("SystemGetDriverVersion")
        cuda = self._optional("SystemGetCudaDriverVersion")
        self.cuda_version = f"{cuda // 1000}.{cuda % 1000 // 10}" if isinstance(cuda, int) and cuda else None

    def call(self, function: str, *arguments: Any) -> Any:
        """Call the binding's `nvml<function>`."""
        try:
            answer = getattr(self.binding, f"nvml{function}")(*arguments)
        except Exception as error:
            code = _code_of(error)
            raise (Unavailable(BINDING_ERROR) if code is None else Unavailable.of_code(code)) from None
        return text_of(answer) if isinstance(answer, bytes) else answer

    def exports(self, function: str) -> bool:
        return hasattr(self._library, f"nvml{function}")

    def call_directly(self, function: str, *arguments: Any) -> None:
        """Call the library itself, for versions of a function that the binding does not wrap."""
        if not self.exports(function):
            raise Unavailable(OLD_DRIVER)
        if code := getattr(self._library, f"nvml{function}")(*arguments):
            raise Unavailable.of_code(code)

    def shut_down(self) -> None:
        self._optional("Shutdown")

    def _optional(self, function: str) -> Any:
        with suppress(Unavailable):
            return self.call(function)
        return None


_starts: dict[int, Task[Driver]] = {}


def start_driver(*, again: bool = False) -> Task[Driver]:
    """This process's one start of NVML, begun if need be. It is kept by pid, since a fork must start its own."""
    if again or os.getpid() not in _starts:
        with suppress(DriverError):
            _import_binding()  # on this thread, so that the other has only to wait for the driver
        _starts[os.getpid()] = Task(Driver)
    return _starts[os.getpid()]


def text_of(answer: str | bytes) -> str:
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer


def _import_binding() -> Any:
    try:
        import pynvml
    except Exception as error:
        raise DriverError("binding", f"import pynvml: {type(error).__name__}: {error}") from None
    return pynvml


def _open_library() -> ctypes.CDLL:
    """Once it is loaded, the binding finds the same library by its name."""
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError as error:
        with suppress(OSError):
            return ctypes.CDLL(WSL_LIBRARY)
        raise DriverError("missing", str(error), code=12, module_version=_module_version()) from None


def _code_of(error: Exception) -> int | None:
    """NVML's code. The class is not asked for, since the module may be some other `pynvml`."""
    code = getattr(error, "value", None)
    return code if isinstance(code, int) else None


def _start_error(error: Exception) -> DriverError:
    code = _code_of(error)
    return DriverError(
        FAULTS.get(code, "refused"),
        f"{type(error).__name__}: {error}" if code is None else f"{error} (NVML error {code})",
        code=code,
        module_version=_module_version(),
        library_version=_search("/proc/self/maps", rb"/libnvidia-ml\.so\.(\d+(?:\.\d+)+)"),
    )


def _module_version() -> str | None:
    return _search("/proc/driver/nvidia/version", rb"\s(\d+(?:\.\d+)+)\s")


def _search(path: str, pattern: bytes) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        if match := re.search(pattern, file.read()):
            return os.fsdecode(match[1])
    return None
