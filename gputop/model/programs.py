"""What is known of each framework, model server and launcher. Collectors, rules and advice all ask this one table."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Literal

from msgspec import Struct

from gputop.base.commands import program_names

# Words in the name of a program that answers requests, whatever its framework. `observe.py` is none.
SERVER_WORDS = r"(?<!ob|re)(?<!con)serv(?:e|ing)|uvicorn|gunicorn|triton|ollama|text-generation|gradio|streamlit"


class Program(Struct, frozen=True):
    """One row of the table. A column that a row leaves out does not apply to it."""

    label: str = ""

    # How it is recognised, and what is read of it.
    names: tuple[str, ...] = ()
    """Its commands and process titles, in lower case. Each may go on after a colon, a dot or a dash."""
    command: str = ""
    """A pattern for how its command line starts, where the name does not tell. It counts before any name."""
    parts: str = ""
    """A pattern for the names of its engines and workers, whose options are those of the server above them."""
    kernel: str = ""
    """A pattern that is found in the command line of its notebook kernels, whatever framework they load."""
    library: bytes = b""
    """A part of the path of a library that it loads."""
    cuda_backend: str = ""
    """The library with its CUDA code, which a build for the CPU lacks."""
    threads: tuple[str, ...] = ()
    """How the names start of the threads that it has only once it has done work."""
    distribution: str = ""
    """A pattern for the name under which pip installs it, which gives its version."""
    build_file: str = ""
    """The file of its package that names the CUDA that it was built for."""
    settings: tuple[str, ...] = ()
    """The environment variables that snapshots keep for it. None may hold a secret."""

    # Where its title and its options are.
    title_options: tuple[str, ...] = ()
    """The options that name its model, the best first. A word with no dash is a subcommand that the model follows."""
    variables: Mapping[str, str] = MappingProxyType({})
    """The environment variables that stand in for options, by option. Snapshots keep all but those for a title."""

    # What it does.
    trains: bool = False
    """Whether people write their own training code for it."""
    serves: bool = False
    """Whether it answers requests for a model, and so rests when there are none."""
    tools: tuple[str, ...] = ()
    """Those of its commands that run a model and answer no requests."""
    runs_on_cpu: bool = False
    """Whether it runs a model on the CPU when it finds no GPU."""
    is_python: bool = False
    """Whether it always runs in Python, even where a process title hides the interpreter."""
    sleeps_while_waiting: bool = False
    """Whether its threads sleep while they wait for the GPU. Those of other programs spin."""

    # Where it puts a model.
    spills: bool = False
    """Whether it runs on the CPU those layers that do not fit on a GPU."""
    splits_layers: bool = False
    """Whether it gives each of several GPUs some of the layers, unless it is told otherwise."""
    layers_options: tuple[str, ...] = ()
    """The names of the option that says how many layers go to the GPUs."""
    split_options: tuple[str, ...] = ()
    """The names of the option that says how a model is split. Its value `layer` is the default."""
    cpu_weights_options: tuple[str, ...] = ()
    """The options that keep a part of the model on the CPU on purpose."""
    cpu_only: tuple[tuple[str, str], ...] = ()
    """The options and variables that tell it to use no GPU, each with a pattern for the value that does."""

    # How it starts ranks.
    launchers: tuple[str, ...] = ()
    """The commands whose children are the ranks of one job."""
    local_rank: str = ""
    """The environment variable in which they give each rank its number on the machine."""
    is_mpi: bool = False
    """Whether each rank is a Slurm task. Any other launcher is one task together with its ranks."""
    reads_indices: bool = False
    """Whether some versions of those commands take only whole numbers in CUDA_VISIBLE_DEVICES."""

    # How it takes memory.
    reserves: Literal["nothing", "share", "all"] = "nothing"
    """How much of a GPU's memory it takes up front by default."""
    share_option: str = ""
    """The option that sets that share."""
    share_settings: tuple[str, ...] = ()
    """The environment variables that set that share. The first that is set counts."""

    # What it can be advised to do. The lines of Python for those that train are in findings/snippets.py.
    has_data_loader: bool = False
    """Whether it loads its data with PyTorch's DataLoader."""
    eager_option: str = ""
    """The option that turns its CUDA graphs off."""
    slots_option: str = ""
    """The option that limits how many requests it runs at once."""
    cache_advice: str = ""
    """How it gets room for more tokens in its KV cache, apart from a larger share of the card."""
    fit_advice: str = ""
    """How it makes a model take less of a GPU's memory."""
    split_advice: str = ""
    """How it keeps a model on fewer GPUs, or has them work at once."""
    backend_advice: str = ""
    """What to do when it has not loaded its CUDA backend."""
    needed_libraries: tuple[str, ...] = ()
    """The CUDA libraries that it loads as soon as it finds a GPU, so that one that is not loaded is missing."""
    gpu_check: str = ""
    """A shell line that shows whether it can use a GPU."""
    install_guide: str = ""
    """Where to read which build of it to install."""


LLAMA_TOOLS = ("llama-cli", "llama-completion", "llama-bench", "llama-perplexity", "llama-embedding", "llama-imatrix")
LLAMA_LAYERS = ("--n-gpu-layers", "--gpu-layers", "-ngl")

# The key is the `framework` of a process that is recognised by the row's names, library or threads.
PROGRAMS = {
    "pytorch": Program(
        "PyTorch",
        library=b"/libtorch",
        threads=("pt_autograd", "pt_nccl", "pt_data_pin"),
        distribution="torch",
        build_file="version.py",
        settings=("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "NCCL_P2P_DISABLE"),
        trains=True,
        launchers=("torchrun", "torch.distributed.run", "torch.distributed.launch", "pt_elastic"),
        local_rank="LOCAL_RANK",
        has_data_loader=True,
        split_advice='`device_map="auto"` splits a model in this way. If it fits on one GPU, in half precision or '
        "quantized, run a copy on each.",
        gpu_check="python -c 'import torch; print(torch.zeros(1, device=\"cuda\"))'",
        install_guide="pytorch.org/get-started/previous-versions has the line for each version",
    ),
    "tensorflow": Program(
        "TensorFlow",
        names=("tensorflow_model_server",),
        library=b"/libtensorflow_framework.so",
        threads=("tf_Compute", "tf_graph"),
        distribution="tensorflow|tf_nightly",
        build_file="python/platform/build_info.py",
        settings=(
            "TF_FORCE_GPU_ALLOW_GROWTH",
            "TF_GPU_ALLOCATOR",
            "TF_DEVICE_MIN_SYS_MEMORY_IN_MB",
            "TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC",
        ),
        trains=True,
        sleeps_while_waiting=True,
        reserves="all",
        needed_libraries=("libcuda", "libcudart", "libcublas", "libcudnn"),
        gpu_check="python -c 'import tensorflow as tf; print(tf.config.experimental.list_physical_devices(\"GPU\"))'",
        install_guide="tensorflow.org/install/source#gpu lists the CUDA and cuDNN that each version needs",
    ),
    "jax": Program(
        "JAX",
        library=b"/jaxlib/",
        threads=("tf_XLAEigen",),
        distribution="jaxlib",
        settings=("XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_ALLOCATOR", "JAX_PLATFORMS", "JAX_PLATFORM_NAME"),
        trains=True,
        sleeps_while_waiting=True,
        reserves="share",
        share_settings=("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"),
        needed_libraries=("libcuda", "libcudart", "libcublas"),
        gpu_check="XLA_PYTHON_CLIENT_PREALLOCATE=false python -c 'import jax; print(jax.devices(\"gpu\"))'",
        install_guide="JAX's guide to installation has the line for each version",
    ),
    "onnxruntime": Program(
        "ONNX Runtime",
        library=b"/libonnxruntime_providers_",
        cuda_backend="libonnxruntime_providers_cuda.so",
        distribution="onnxruntime",
        runs_on_cpu=True,
        backend_advice="It needs the package onnxruntime-gpu with no onnxruntime beside it, the CUDA and cuDNN that "
        'this was built for, and "CUDAExecutionProvider" first among the `providers` of its session.',
        gpu_check="python -c 'import onnxruntime; print(onnxruntime.get_available_providers())'",
    ),
    "paddle": Program("PaddlePaddle", library=b"/libpaddle"),
    "cupy": Program("CuPy", library=b"/cupy/_core/"),
    "vllm": Program(
        "vLLM",
        names=("vllm",),
        parts=r"VLLM::.*|(?!ray::).*::(?:EngineCore|Worker|APIServer)(?:_[A-Z]*\d+)*",  # the prefix can be set
        library=b"/vllm/_C",
        title_options=("--served-model-name", "serve", "--model"),
        serves=True,
        is_python=True,
        launchers=("vllm",),
        reads_indices=True,
        reserves="share",
        share_option="--gpu-memory-utilization",
        eager_option="--enforce-eager",
        slots_option="--max-num-seqs",
        cache_advice="Halve what a token takes with `--kv-cache-dtype fp8`, and check that the answers hold. "
        "A quantized model, or more GPUs with `--tensor-parallel-size`, also leaves more room.",
    ),
    "sglang": Program(
        "SGLang",
        names=("sglang",),
        parts=r"sglang::.*",
        title_options=("--served-model-name", "--model-path", "--model", "serve"),
        serves=True,
        is_python=True,
        launchers=("sglang.launch_server",),
        reserves="share",
        share_option="--mem-fraction-static",
        eager_option="--disable-cuda-graph",
        slots_option="--max-running-requests",
        cache_advice="Halve what a token takes with `--kv-cache-dtype fp8_e5m2`, and check that the answers hold. "
        "A quantized model, or more GPUs with `--tp-size`, also leaves more room.",
    ),
    "tgi": Program(
        "TGI",
        names=("text-generation-launcher", "text-generation-server"),
        parts=r"text-generation-server",
        title_options=("--served-model-name", "--model-id", "serve"),
        variables={
            "--model-id": "MODEL_ID",
            "--cuda-memory-fraction": "CUDA_MEMORY_FRACTION",
            "--max-concurrent-requests": "MAX_CONCURRENT_REQUESTS",
        },
        serves=True,
        is_python=True,
        launchers=("text-generation-launcher",),
        reserves="share",
        share_option="--cuda-memory-fraction",
    ),
    "ollama": Program(
        "Ollama",
        command=r"(?:\S*/)?(?:ollama runner|ollama_llama_server)\b|\S*/ollama/(?:\S*/)?llama-server\b",
        settings=("OLLAMA_NUM_PARALLEL", "OLLAMA_SCHED_SPREAD", "OLLAMA_CONTEXT_LENGTH", "OLLAMA_LLM_LIBRARY"),
        cuda_backend="libggml-cuda.so",
        title_options=("--model",),
        serves=True,
        runs_on_cpu=True,
        spills=True,
        splits_layers=True,
        cpu_only=(("OLLAMA_LLM_LIBRARY", "cpu.*"), *((name, "0") for name in LLAMA_LAYERS)),
        fit_advice="Pull a smaller or more quantized tag of the model, or shorten its context with `num_ctx` or "
        "OLLAMA_CONTEXT_LENGTH. `ollama ps` shows how much of it is on the CPU.",
        split_advice="Ollama spreads a model that does not fit on one GPU, or any with OLLAMA_SCHED_SPREAD. "
        "A smaller tag or a shorter context would free the others.",
        backend_advice="Restart Ollama, so that it looks for GPUs again. Its log tells what it finds: for the service, "
        "see `journalctl -u ollama`. After a suspend, root may have to reload the module nvidia_uvm.",
        gpu_check="ollama ps",
    ),
    "llama.cpp": Program(
        "llama.cpp",
        names=("llama-server", "llama_cpp.server", *LLAMA_TOOLS),
        library=b"/libllama.so",
        cuda_backend="libggml-cuda.so",
        title_options=("--alias", "-a", "--model-alias", "--hf-repo", "-hf", "-hfr", "--model", "-m"),
        variables={
            "--alias": "LLAMA_ARG_ALIAS",
            "--hf-repo": "LLAMA_ARG_HF_REPO",
            "--model": "LLAMA_ARG_MODEL",
            "--n-gpu-layers": "LLAMA_ARG_N_GPU_LAYERS",
            "--parallel": "LLAMA_ARG_N_PARALLEL",
            "--split-mode": "LLAMA_ARG_SPLIT_MODE",
            "--device": "LLAMA_ARG_DEVICE",
            "--cpu-moe": "LLAMA_ARG_CPU_MOE",
            "--n-cpu-moe": "LLAMA_ARG_N_CPU_MOE",
            "--override-tensor": "LLAMA_ARG_OVERRIDE_TENSOR",
        },
        serves=True,
        tools=LLAMA_TOOLS,
        runs_on_cpu=True,
        spills=True,
        splits_layers=True,
        layers_options=LLAMA_LAYERS,
        split_options=("--split-mode", "-sm"),
        cpu_weights_options=("--cpu-moe", "-cmoe", "--n-cpu-moe", "-ncmoe", "--override-tensor", "-ot"),
        cpu_only=(("--device", "none"), ("-dev", "none"), *((name, "0") for name in LLAMA_LAYERS)),
        fit_advice="Use a more quantized file of the model, or shorten its context with `--ctx-size`.",
        split_advice="If the model fits on one GPU, keep it there with `--split-mode none`. If not, see whether "
        "`--split-mode row`, with which they work at once, is faster.",
        backend_advice="If that lists no CUDA device, use a build with CUDA, which cmake makes with `-DGGML_CUDA=ON`.",
        gpu_check="llama-server --list-devices",
    ),
    "tensorrt-llm": Program("TensorRT-LLM", names=("trtllm",), serves=True),
    "triton": Program("Triton", names=("tritonserver",), serves=True),
    "jupyter": Program("Jupyter", kernel=r"\bipykernel"),
    "deepspeed": Program(
        "DeepSpeed",
        launchers=("deepspeed", "ds", "deepspeed.launcher.runner", "deepspeed.launcher.launch"),
        reads_indices=True,
        local_rank="LOCAL_RANK",
    ),
    "accelerate": Program("Accelerate", launchers=("accelerate", "accelerate.commands.launch")),
    "horovod": Program("Horovod", launchers=("horovodrun",)),
    "open-mpi": Program(
        "Open MPI",
        launchers=("mpirun", "mpiexec", "orted", "prted", "prterun"),
        local_rank="OMPI_COMM_WORLD_LOCAL_RANK",
        is_mpi=True,
    ),
    "mpich": Program(
        "MPICH", launchers=("hydra_pmi_proxy", "mpiexec.hydra"), local_rank="MPI_LOCALRANKID", is_mpi=True
    ),
}
UNKNOWN = Program()
LAUNCHERS = {name: program for program in PROGRAMS.values() for name in program.launchers}
_BY_NAME = {name: framework for framework, program in PROGRAMS.items() for name in program.names}
KERNEL = re.compile("|".join(program.kernel for program in PROGRAMS.values() if program.kernel))


def framework_of(name: str, command: str) -> str | None:
    """The framework that a process's name or command line stands for. Every user can read those."""
    by_command = (key for key, program in PROGRAMS.items() if program.command and re.match(program.command, command))
    return next(by_command, None) or framework_with_part(name) or framework_named(name)


@lru_cache(maxsize=1024)
def framework_with_part(name: str) -> str | None:
    """The framework whose engine or worker has this name. A script is none."""
    if name.endswith(".py"):  # as most jobs are, which spares compiling the patterns
        return None
    return next((key for key, program in PROGRAMS.items() if program.parts and re.fullmatch(program.parts, name)), None)


@lru_cache(maxsize=1024)
def framework_named(name: str) -> str | None:
    """The framework that a command or a process title stands for. A script such as `vllm.py` is none."""
    lower = name.lower()
    for start, framework in _BY_NAME.items():
        if lower.startswith(start) and re.match(r"$|[:.-](?!py$)", lower.removeprefix(start)):
            return framework
    return None


def reads_indices(arguments: Sequence[str]) -> bool:
    """Whether the command plainly starts a program that may not understand UUIDs in CUDA_VISIBLE_DEVICES."""
    names = (name.partition(".entrypoints")[0] for name in program_names(arguments))
    return any(LAUNCHERS.get(name, UNKNOWN).reads_indices for name in names)
