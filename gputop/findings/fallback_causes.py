"""The reasons why a job that looks meant for a GPU may run on the CPU."""

from collections.abc import Iterator

from msgspec import Struct

from gputop.base.text import listed
from gputop.base.units import GIB, mebibytes
from gputop.findings.installs import install_step, major_of
from gputop.findings.mps import stop_mps, under_old_mps
from gputop.findings.snippets import MOVE_TO_GPU, lines_for
from gputop.findings.wording import gpus_text, quoted, smi_id, step, steps
from gputop.model import Process, Snapshot, Software
from gputop.model.availability import free_gpus
from gputop.model.visibility import VARIABLE, visible

ROOM_FOR_LAYERS = 2 * GIB  # with less, a context and its buffers leave next to nothing for a model


class Cause(Struct, frozen=True):
    """One reason, which goes on from 'It runs on the CPU,'. With `needs_work`, it holds only once the job computes."""

    reason: str
    facts: tuple[str, ...]
    fix: str
    needs_work: bool = False
    is_guess: bool = False


def causes(process: Process, snapshot: Snapshot) -> list[Cause]:
    """Returns at least one cause for a process in a framework or an engine, the likeliest first."""
    checks = (_no_mig_devices, _names_no_gpu, _old_mps, _cpu_build, _old_driver, _failed_start, _missing_libraries)
    found = [cause for check in checks for cause in check(process, snapshot)]
    if process.program.runs_on_cpu:
        return found or [_no_room(process, snapshot) or _without_backend(process)]
    return found or [_out_of_sight(process) if process.is_closed_to_us else _never_asked(process)]


def _no_mig_devices(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    value = process.settings.get(VARIABLE)
    gpus = snapshot.gpus if value is None else [device.gpu for device in visible(value, snapshot.gpus)]
    if gpus and all(gpu.mig_enabled and not gpu.mig_devices for gpu in gpus):
        yield Cause(
            f"because MIG is on for {gpus_text([gpu.index for gpu in gpus])}, with no MIG devices",
            ("CUDA can use a card in MIG mode only through its MIG devices, so it finds no GPU there.",),
            step(
                "Have an administrator create MIG devices or turn MIG off, and restart it then. See the sizes:",
                f"nvidia-smi mig -i {smi_id(gpus[0])} -lgip",
            ),
        )


def _names_no_gpu(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    value = process.settings.get(VARIABLE)
    if value is not None and not visible(value, snapshot.gpus):
        indices = [gpu.index for gpu in snapshot.gpus]
        yield Cause(
            f"because its {VARIABLE} names no GPU of this machine",
            (f"It started with {VARIABLE}={quoted(value)}, and this machine has {gpus_text(indices)}.",),
            _name_a_gpu(process, snapshot),
        )


def _name_a_gpu(process: Process, snapshot: Snapshot) -> str:
    """Advises a setting that names a free GPU. Slurm and containers give a job its own, under other indices."""
    if process.slurm_job_id or process.container_id:
        return f"Restart it without setting {VARIABLE} yourself, so that it sees the GPUs that it was given."
    if free := [gpu.index for gpu in free_gpus(snapshot)]:
        return step("Restart it on a GPU that is free:", f"export CUDA_DEVICE_ORDER=PCI_BUS_ID {VARIABLE}={free[0]}")
    return f"Restart it without {VARIABLE}. No GPU is free at present, and `gputop run --wait` waits for one."


def _old_mps(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    if process.framework == "tensorflow" and (gpus := under_old_mps(snapshot)):
        fact = f"MPS runs on {gpus_text([gpu.index for gpu in gpus])}, without the stream callbacks that it needs."
        yield Cause(
            "because TensorFlow cannot run under MPS on a card older than Volta", (fact,), stop_mps(gpus, snapshot)
        )


def _cpu_build(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    if process.software and process.software.cuda_build is False:
        yield Cause(
            f"because its {process.program.label} is a CPU-only build",
            (f"The {process.program.label} that it has loaded was built without CUDA.",),
            steps(
                _ask(process, "see that it finds no GPU"),
                process.program.backend_advice or install_step("the CUDA build", process, snapshot),
            ),
        )


def _old_driver(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    """Finds a driver that is too old for the framework. Within one major version of CUDA, any driver will do."""
    needed, offered = major_of((process.software or Software()).cuda_version), major_of(snapshot.cuda_version)
    if needed and offered and needed > offered:
        name = process.program.label
        yield Cause(
            f"because the driver is too old for the CUDA {needed} of its {name}",
            (f"It needs CUDA {needed}, and driver {snapshot.driver_version} goes up to {snapshot.cuda_version}.",),
            f"In a new environment, install a {name} built for CUDA {offered}. Or have the driver upgraded to one for "
            f"CUDA {needed}, if that still supports these cards.",
        )


def _failed_start(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    """Finds a failed cuInit. TensorFlow loads libcudart on import, libcuda for cuInit, and the others after it."""
    if _has_only_started(process):
        yield Cause(
            "because CUDA did not start for it: cuInit has failed, or has found no GPU",
            ("It has loaded libcuda and libcudart. The others load only after cuInit, so none need be missing.",),
            steps(
                _ask(process, "see the error that cuInit gives"),
                "Common causes are code that hides the GPUs, a container without /dev/nvidia-uvm, and a driver that "
                "was upgraded since the last reboot.",
            ),
            needs_work=True,
        )


def _has_only_started(process: Process) -> bool:
    libraries = process.software and process.software.cuda_libraries
    return process.framework == "tensorflow" and set(libraries or ()) == {"libcuda", "libcudart"}


def _missing_libraries(process: Process, snapshot: Snapshot) -> Iterator[Cause]:
    software = process.software
    if software is None or software.cuda_libraries is None or software.cuda_build is False:
        return
    needed = () if _has_only_started(process) else process.program.needed_libraries
    if missing := [name for name in needed if name not in software.cuda_libraries]:
        path = process.settings.get("LD_LIBRARY_PATH")
        searched = f"It started with LD_LIBRARY_PATH={quoted(path)}" if path else "It started without LD_LIBRARY_PATH"
        built_for = f", and was built for CUDA {software.cuda_version}" if software.cuda_version else ""
        driver = "libcuda is the driver's own, and must be on the search path. A container needs `--gpus all` for it."
        is_open = software.cuda_libraries == ("libcuda",)
        yield Cause(
            f"{'perhaps ' * is_open}because the CUDA {'libraries' if len(missing) > 1 else 'library'} "
            f"{listed(missing)} did not load",
            (
                f"It has loaded {listed(software.cuda_libraries) or 'none of them'}.",
                f"{searched}{built_for}.",
                *(["It looks the same when cuInit fails, since they are loaded only after that."] * is_open),
            ),
            steps(
                _ask(process, "see what it says about the GPU"),
                driver if "libcuda" in missing else None,
                install_step("the CUDA libraries", process, snapshot) if missing != ["libcuda"] else None,
            ),
            needs_work=True,
        )


def _no_room(process: Process, snapshot: Snapshot) -> Cause | None:
    sizes = [gpu.memory_free_bytes for gpu in snapshot.gpus]
    if not process.program.spills or not sizes or any(size is None or size >= ROOM_FOR_LAYERS for size in sizes):
        return None
    return Cause(
        "perhaps because no GPU had room for its model",
        (f"No GPU has more than {mebibytes(max(size or 0 for size in sizes))} free.",),
        "Load the model again once a GPU has room. It does not move there by itself.",
        is_guess=True,
    )


def _without_backend(process: Process) -> Cause:
    """The cause for an engine. A backend that is linked in, or has found no GPU, still loads the driver's library."""
    program, libraries = process.program, (process.software or Software()).cuda_libraries
    fix = steps(_ask(process, "see which devices it can use"), program.backend_advice)
    if libraries is None:
        fact = "Its libraries and settings are closed to you."
        return Cause("which its owner may not intend", (fact,), fix, needs_work=True, is_guess=True)
    if "libcuda" in libraries:
        reason = "perhaps because CUDA found no GPU for it, or it was not asked to use one"
        return Cause(reason, ("It has loaded libcuda.",), fix, needs_work=True, is_guess=True)
    fact = f"It has loaded neither {program.cuda_backend} nor the driver's libcuda."
    # Where code chooses the device, as it does for ONNX Runtime, the CPU may be meant.
    is_guess = not program.serves or (process.is_python and not process.only_serves)
    return Cause("because it has not loaded its CUDA backend", (fact,), fix, needs_work=True, is_guess=is_guess)


def _ask(process: Process, purpose: str) -> str:
    if not process.is_python and not process.program.serves:
        return "The start of its output may say why it found no GPU."
    return step(f"In its environment, {purpose}:", process.program.gpu_check)


def _out_of_sight(process: Process) -> Cause:
    return Cause(
        "which its owner may not intend",
        ("The names of its threads show TensorFlow. Its libraries and settings are closed to you.",),
        step("Its owner, or root, can find out why:", f"gputop doctor {process.pid}"),
        needs_work=True,
        is_guess=True,
    )


def _never_asked(process: Process) -> Cause:
    move = lines_for(process, MOVE_TO_GPU)
    return Cause(
        "because its code may never have asked for a GPU",
        ("Nothing is seen to be wrong with its build, its libraries or its settings.",),
        steps(
            step("Move the model and each batch to the GPU:", *move) if move else None,
            _ask(process, "see whether the GPU can be had"),
        ),
        needs_work=True,
        is_guess=True,
    )
