"""Why a job that looks meant for a GPU is on none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gputop.base.text import listed
from gputop.findings.mps import STOP_MPS, under_old_mps
from gputop.findings.wording import gpus_text, quoted, step, steps
from gputop.model import Process, Snapshot, Software
from gputop.model.visibility import VARIABLE, visible

NAMES = {"tensorflow": "TensorFlow", "pytorch": "PyTorch", "jax": "JAX"}
INSTALL = {
    "tensorflow": "pip uninstall -y tensorflow-cpu; pip install --force-reinstall 'tensorflow[and-cuda]'",
    "pytorch": "pip install --force-reinstall torch",
    "jax": "pip install --upgrade 'jax[cuda12]'",
}
ASK_FRAMEWORK = {
    "tensorflow": "python -c 'import tensorflow as tf; print(tf.config.list_physical_devices(\"GPU\"))'",
    "pytorch": "python -c 'import torch; print(torch.zeros(1, device=\"cuda\"))'",
    "jax": "python -c 'import jax; print(jax.devices(\"gpu\"))'",
}
# PyTorch and JAX load the others only once they have work for them.
NEEDED = {"tensorflow": ("libcudart", "libcublas", "libcudnn"), "pytorch": (), "jax": ("libcudart", "libcublas")}


class Cause(NamedTuple):
    """`reason` goes on from 'It runs on the CPU,'. With `needs_work`, it holds only once the job computes."""

    reason: str
    facts: tuple[str, ...]
    fix: str
    needs_work: bool = False
    is_guess: bool = False


def causes(process: Process, snapshot: Snapshot) -> list[Cause]:
    """Of a process whose framework is one of `NAMES`: the likeliest first, and always one."""
    checks = (_names_no_gpu, _old_mps, _cpu_build, _old_driver, _missing_libraries)
    found = [cause for check in checks for cause in check(process, snapshot)]
    is_closed = process.software is None or process.software.settings is None
    return found or [_out_of_sight(process) if is_closed else _never_asked(process)]


def _names_no_gpu(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    value = process.settings.get(VARIABLE)
    if value is not None and not visible(value, snapshot.gpus):
        indices = [gpu.index for gpu in snapshot.gpus]
        yield Cause(
            f"because its {VARIABLE} names no GPU of this machine",
            (f"It started with {VARIABLE}={quoted(value)}, and this machine has {gpus_text(indices)}.",),
            step("Restart it with a GPU that exists:", f"export {VARIABLE}={indices[0]}"),
        )


def _old_mps(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    if process.framework == "tensorflow" and (gpus := under_old_mps(snapshot)):
        fact = f"MPS runs on {gpus_text([gpu.index for gpu in gpus])}, without the stream callbacks that it needs."
        yield Cause("because TensorFlow cannot run under MPS on a card older than Volta", (fact,), STOP_MPS)


def _cpu_build(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    if process.software and process.software.cuda_build is False:
        framework = str(process.framework)
        yield Cause(
            f"because its {NAMES[framework]} is a CPU-only build",
            (f"The {NAMES[framework]} that it has loaded was built without CUDA.",),
            step("In its environment, install the CUDA build, then restart it:", INSTALL[framework]),
        )


def _old_driver(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    """Within one major version of CUDA, any driver will do."""
    needed, offered = _major((process.software or Software()).cuda_version), _major(snapshot.cuda_version)
    if needed and offered and needed > offered:
        name = NAMES[str(process.framework)]
        yield Cause(
            f"because the driver is too old for the CUDA {needed} of its {name}",
            (f"It needs CUDA {needed}, and driver {snapshot.driver_version} goes up to {snapshot.cuda_version}.",),
            f"Install a {name} built for CUDA {offered}, or have the driver upgraded to one for CUDA {needed}.",
        )


def _missing_libraries(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    software, framework = process.software, str(process.framework)
    if software is None or software.cuda_libraries is None or software.cuda_build is False:
        return
    needed = ("libcuda", *NEEDED[framework]) if NEEDED[framework] else ()
    if missing := [name for name in needed if name not in software.cuda_libraries]:
        path = process.settings.get("LD_LIBRARY_PATH")
        searched = f"It started with LD_LIBRARY_PATH={quoted(path)}" if path else "It started without LD_LIBRARY_PATH"
        built_for = f", and was built for CUDA {software.cuda_version}" if software.cuda_version else ""
        driver = "libcuda is the driver's own, and must be on the search path. A container needs `--gpus all` for it."
        install = step("In its environment, install the libraries that match it:", INSTALL[framework].split("; ")[-1])
        yield Cause(
            f"because the CUDA {'libraries' if len(missing) > 1 else 'library'} {listed(missing)} did not load",
            (f"It has loaded {listed(software.cuda_libraries) or 'none of them'}.", f"{searched}{built_for}."),
            steps(
                install if missing != ["libcuda"] else None,
                driver if "libcuda" in missing else None,
                step("Then see what it says about the GPU:", ASK_FRAMEWORK[framework]),
            ),
            needs_work=True,
        )


def _out_of_sight(process: Process) -> Cause:
    return Cause(
        "which its owner may not intend",
        ("The names of its threads show TensorFlow. Its libraries and settings are closed to you.",),
        step("Its owner, or root, can find out why:", f"gputop doctor {process.pid}"),
        needs_work=True,
        is_guess=True,
    )


def _never_asked(process: Process) -> Cause:
    framework = str(process.framework)
    move = step("Move the model and each batch to the GPU:", 'model.to("cuda")', 'batch = batch.to("cuda")')
    return Cause(
        "because its code may never have asked for a GPU",
        ("Nothing is seen to be wrong with its build, its libraries or its settings.",),
        steps(
            move if framework == "pytorch" else None,
            step("In its environment, see whether the GPU can be had:", ASK_FRAMEWORK[framework]),
        ),
        needs_work=True,
        is_guess=True,
    )


def _major(version: str | None) -> int | None:
    match = re.match(r"[0-9]{1,3}", version or "")
    return int(match[0]) if match else None
