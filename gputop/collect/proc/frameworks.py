"""Tells which framework a process runs, from its libraries, its threads' names and its command."""

import os
import re

from msgspec.structs import replace

from gputop.collect.proc import procfs
from gputop.collect.proc.builds import Build, build_of
from gputop.collect.proc.libraries import Lookalikes, loaded_files
from gputop.model import Software
from gputop.model.programs import PROGRAMS

# No other variable is ever kept: an environment holds secrets.
SETTINGS = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"),
    *("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"),
    *("CUDA_MPS_CLIENT_PRIORITY", "RANK", "WORLD_SIZE", "SLURM_PROCID", "SLURM_LOCALID"),
    *("SLURM_JOB_ID", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_JOB_NUM_NODES", "TORCHELASTIC_RESTART_COUNT"),
    *("SLURM_STEP_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_JOB_END_TIME"),
    *(name for each in PROGRAMS.values() for name in (*each.settings, *each.share_settings, each.local_rank) if name),
    *(
        name
        for each in PROGRAMS.values()
        for option, name in each.variables.items()
        if option not in each.title_options
    ),
)
KEPT_NAMES = frozenset(map(str.encode, SETTINGS))
LONGEST_VALUE = 4096
CUDA_LIBRARIES = ("libcuda", "libcudart", "libcublas", "libcudnn")
TENSORFLOW_NAMES_THREADS = (2, 21)
JAX_PLUGIN = rb"/(?:jax|xla)_cuda(\d\d)"


class LoadedSoftware:
    """The libraries and threads of one process. Threads are read only in doubt, since there can be hundreds."""

    def __init__(self, pid: int, named: str | None, lookalikes: Lookalikes | None = None) -> None:
        """`named` is the framework that its command line stands for, if any."""
        self._pid = pid
        self._maps = loaded_files(pid, lookalikes)
        self._threads: set[str] | None = None
        loaded = [key for key, program in PROGRAMS.items() if program.library and program.library in self._maps]
        self._loaded = tuple(key for key in loaded if not PROGRAMS[key].serves)
        # A server also loads the framework that it is built on.
        named = named or next((key for key in loaded if PROGRAMS[key].serves), None)
        self._on_gpu = (named,) if named else self._by_libraries() if self._maps else self._by_threads()
        self.framework = next(iter(self._on_gpu), None)

    def software(self) -> Software:
        settings = settings_of(self._pid)
        if not self._maps:
            return Software(frameworks=self._on_gpu, gpu_frameworks=self._on_gpu, settings=settings)
        build = self._build(self.framework)
        return Software(
            frameworks=self._loaded,
            gpu_frameworks=self._on_gpu,
            version=build.version,
            cuda_build=self._is_cuda_build(self.framework),
            cuda_version=build.cuda_version,
            cuda_libraries=tuple(name for name in CUDA_LIBRARIES if _maps_library(self._maps, name)),
            settings=settings,
        )

    def is_another_process(self) -> bool:
        """Whether this cannot be the process that the driver means. In a container, a host's pid may be another's."""
        return self._pid == os.getpid() or not self.may_use_a_gpu()

    def may_use_a_gpu(self) -> bool:
        if not self._maps:
            return self._has_thread("cuda")
        drivers = (b"/libcuda.so", b"/libnvidia-gl", b"/libnvidia-e", b"/libnvidia-opencl")
        return any(driver in self._maps for driver in drivers) or procfs.holds_gpu_file(self._pid)

    def _by_libraries(self) -> tuple[str, ...]:
        """The loaded frameworks that may be the one on the GPU, the likeliest first.

        A mapped library proves only an import: PyTorch's logging loads TensorFlow, and that loads JAX.
        """
        if len(self._loaded) < 2:
            return self._loaded
        able = [name for name in self._loaded if self._can_use_a_gpu(name)]
        if "pytorch" in able and self._has_run("pytorch"):
            return ("pytorch",)
        is_jax_on_cpu = "jax" in self._loaded and self._has_run("jax") and not self._tensorflow_sought_a_gpu()
        if "jax" in able or is_jax_on_cpu:
            return ("jax",)
        others = tuple(name for name in able if name != "tensorflow")
        if "tensorflow" not in able:
            return others or self._loaded[:1]
        # PyTorch starts no thread for a forward pass, so it cannot be ruled out.
        if self._has_run("tensorflow"):
            return "tensorflow", *others
        return others if others and self._tensorflow_names_threads() else (*others, "tensorflow")

    def _by_threads(self) -> tuple[str, ...]:
        """The framework that the threads' names show. Some releases of PyTorch name a thread on import alone."""
        order = sorted(PROGRAMS, key=lambda framework: framework == "tensorflow")  # it may only load another's data
        has_run = next(filter(self._has_run, order), None)
        return (has_run,) if has_run else ("pytorch",) if self._has_thread("pt_") else ()

    def _can_use_a_gpu(self, framework: str) -> bool:
        """Whether it is a CUDA build. JAX loads its CUDA plugin only when it first looks for a device."""
        if backend := PROGRAMS[framework].cuda_backend:
            return backend.encode() in self._maps
        return b"/xla_cuda_plugin" in self._maps if framework == "jax" else self._is_cuda_build(framework) is not False

    def _has_run(self, framework: str) -> bool:
        return self._has_thread(PROGRAMS[framework].threads)

    def _tensorflow_sought_a_gpu(self) -> bool:
        return bool(self._is_cuda_build("tensorflow")) and b"/libcuda.so" in self._maps

    def _tensorflow_names_threads(self) -> bool:
        release = re.findall(r"\d{1,4}", self._build("tensorflow").version or "")
        return tuple(map(int, release)) >= TENSORFLOW_NAMES_THREADS

    def _has_thread(self, start: str | tuple[str, ...]) -> bool:
        if self._threads is None:
            self._threads = procfs.thread_names(self._pid)
        return any(name.startswith(start) for name in self._threads)

    def _is_cuda_build(self, framework: str | None) -> bool | None:
        if framework == "pytorch":
            return b"/libtorch_cuda" in self._maps
        if framework == "jax":
            return True if b"/jax_cuda" in self._maps or b"/xla_cuda" in self._maps else None
        if framework and PROGRAMS[framework].cuda_backend:
            return self._can_use_a_gpu(framework) or self._has_unloaded_backend(framework)
        return self._build(framework).is_cuda_build  # TensorFlow's CPU and CUDA builds map the same files

    def _has_unloaded_backend(self, framework: str) -> bool | None:
        """Whether its package has the CUDA backend. That is not known of a program that pip did not install."""
        if self._build(framework).version is None:
            return None
        return os.path.exists(f"{self._package_folder(framework)}/capi/{PROGRAMS[framework].cuda_backend}")

    def _build(self, framework: str | None) -> Build:
        if framework not in self._loaded or not PROGRAMS[framework].distribution:
            return Build()
        build = build_of(PROGRAMS[framework], self._package_folder(framework))
        if framework == "jax":  # its CUDA is that of its plugin
            plugin = re.search(JAX_PLUGIN, self._maps)
            return replace(build, cuda_version=plugin[1].decode() if plugin else None)
        if build.version is None and framework == "tensorflow" and b"_framework.so.1" in self._maps:
            return replace(build, version="1")
        return build

    def _package_folder(self, framework: str) -> str:
        """The framework's folder, reached through the process's own root, which differs from ours in a container."""
        library = self._maps.find(PROGRAMS[framework].library)
        line = self._maps.rfind(b"\n", 0, library) + 1
        path = self._maps.find(b"/", line)
        folder = os.fsdecode(self._maps[path:library]).removesuffix("/lib").removesuffix("/capi")
        package = f"{folder}/jaxlib" if framework == "jax" else folder
        return f"/proc/{self._pid}/root{package}"


def _maps_library(maps: bytes, name: str) -> bool:
    """Whether the library is loaded. PyTorch's wheels put a hash after its name."""
    return f"/{name}.so".encode() in maps or f"/{name}-".encode() in maps


def settings_of(pid: int) -> dict[str, str] | None:
    if (environment := procfs.environment(pid)) is None:
        return None
    pairs = (entry.partition(b"=") for entry in environment.split(b"\0"))
    return {
        name.decode(): value[:LONGEST_VALUE].decode(errors="replace")
        for name, equals, value in pairs
        if equals and name in KEPT_NAMES
    }
