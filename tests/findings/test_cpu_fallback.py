import pytest
from msgspec.structs import replace

from gputop.model import Bystander
from gputop.model.visibility import visible
from tests.support.models import findings, gpu, process, snapshot

FAILED = {"cuda_libraries": ("libcuda",), "settings": {"LD_LIBRARY_PATH": "/opt/cuda-10.1"}}


def fallbacks(framework="tensorflow", software=FAILED, card=None, relative=None, **facts):
    job = Bystander(process=process(7, None, framework, software=software, **facts), gpu_relative_pid=relative)
    return findings("cpu-fallback", snapshot(card or gpu(), bystanders=(job,), cuda_version="12.2"))


@pytest.mark.parametrize(
    ("framework", "software", "cause"),
    [
        ("tensorflow", FAILED, "libcudart, libcublas and libcudnn did not load"),
        ("tensorflow", {"cuda_build": True, "cuda_libraries": ()}, "libcuda, "),
        ("tensorflow", FAILED | {"cuda_version": "13"}, "driver is too old"),
        ("tensorflow", FAILED | {"cuda_version": "12.8"}, "did not load"),
        ("pytorch", {"settings": {"CUDA_VISIBLE_DEVICES": "4"}}, "names no GPU"),
        ("pytorch", {"cuda_build": False, "settings": {"CUDA_VISIBLE_DEVICES": "0"}}, "CPU-only build"),
        ("pytorch", {"cuda_build": True}, "never have asked"),
    ],
)
def test_the_likeliest_cause(framework, software, cause):
    [found] = fallbacks(framework, software)
    assert cause in found.summary


def test_another_users_tensorflow_is_only_a_hint():
    [found] = fallbacks(software={"cuda_libraries": None, "settings": None})
    assert (found.severity, found.confidence) == ("info", "possible")


def test_mps_before_volta_comes_before_the_libraries():
    [found] = fallbacks(card=gpu(process(mps_role="server"), capability="6.1"))
    assert "MPS" in found.summary
    assert "/opt/cuda-10.1" in " ".join(found.evidence)


@pytest.mark.parametrize(
    "case",
    [
        {"cpu_percent": 5},
        {"age": 10},
        {"relative": 3},
        {"command": "python /opt/bin/tensorboard --logdir runs"},
        {"software": FAILED | {"settings": {"CUDA_VISIBLE_DEVICES": ""}}},
        {"software": FAILED | {"settings": {"CUDA_VISIBLE_DEVICES": "-1"}}},
        {"software": {"cuda_libraries": (), "cuda_build": False}},
        {"framework": "pytorch", "software": {"cuda_libraries": None, "settings": None}},
        {"framework": "jax", "software": FAILED | {"settings": {"JAX_PLATFORMS": "cpu"}}},
        {"card": replace(gpu(), processes=None)},
        {"card": gpu(process(user=None))},
        {"card": gpu(other_mib=9000), "software": {}},
    ],
    ids=lambda case: "-".join(case),
)
def test_who_is_right_to_be_on_the_cpu_or_may_not_be(case):
    assert fallbacks(**case) == []


@pytest.mark.parametrize(
    ("value", "indices"),
    [
        ("1,0", [1, 0]),
        ("1,-1,0", [1]),
        ("0,0", []),
        ("1gpu, 0", [1, 0]),
        ("0,7,1", [0]),
        ("GPU-00000001,0", [1]),
        ("GPU-0000", []),
        ("", []),
    ],
)
def test_visible_devices_are_read_as_cuda_reads_them(value, indices):
    assert [device.gpu.index for device in visible(value, [gpu(), gpu(index=1)])] == indices


NO_CUDA = {"cuda_libraries": (), "settings": {}}
LLAMA = {"name": "llama-server", "command": "llama-server -m a.gguf"}
OLLAMA = {"name": "ollama", "command": "/usr/bin/ollama runner --model /blobs/sha256-1f"}


@pytest.mark.parametrize(
    ("framework", "software", "facts", "severity", "fix"),
    [
        ("llama.cpp", NO_CUDA, LLAMA, "warning", "--list-devices"),
        ("ollama", NO_CUDA, OLLAMA, "warning", "Restart Ollama"),
        ("ollama", {"cuda_libraries": None, "settings": None}, OLLAMA, "info", "ollama ps"),
        ("onnxruntime", NO_CUDA | {"cuda_build": True}, {}, "info", "CUDAExecutionProvider"),
        ("onnxruntime", {"cuda_build": False, "settings": {"CUDA_VISIBLE_DEVICES": "0"}}, {}, "warning", "-gpu"),
    ],
)
def test_an_engine_on_the_cpu_gets_its_own_fix(framework, software, facts, severity, fix):
    [found] = fallbacks(framework, software, **facts)
    assert (found.severity, fix in found.fix, "torch" in found.fix) == (severity, True, False)


@pytest.mark.parametrize(
    ("framework", "software", "command"),
    [
        ("llama.cpp", NO_CUDA, "llama-server -ngl 0"),
        ("llama.cpp", NO_CUDA, "llama-server --device none"),
        ("llama.cpp", {"settings": {"LLAMA_ARG_N_GPU_LAYERS": "0"}}, "llama-server"),
        ("ollama", {"settings": {"OLLAMA_LLM_LIBRARY": "cpu_avx2"}}, "ollama runner"),
        ("ollama", {"settings": {"CUDA_VISIBLE_DEVICES": "-1"}}, "ollama runner"),
        ("onnxruntime", NO_CUDA | {"cuda_build": False}, "python embed.py"),
    ],
)
def test_an_engine_that_is_meant_for_the_cpu(framework, software, command):
    assert not fallbacks(framework, software, command=command)


def test_an_engine_beside_full_cards_had_no_room():
    [found] = fallbacks("ollama", NO_CUDA, gpu(process(9, 79_000), memory_free_bytes=1 << 30), **OLLAMA)
    assert "room" in found.summary


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "ollama"])
def test_mig_without_devices_is_the_cause_for_any_framework(framework):
    [found] = fallbacks(framework, card=gpu(mig_enabled=True))
    assert "MIG is on" in found.summary
    assert ".to(" not in found.fix
