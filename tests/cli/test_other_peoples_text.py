import json
import unicodedata

import pytest

from tests.support.jobs import TENSORFLOW
from tests.support.nvml.devices import GIB
from tests.support.snapshots import processes

ODD_ARGUMENTS = {
    "markup": "[/data/a][bold]",
    "escapes": "\x1b]0;title\x07\x1b[2J\x9b31m",
    "line breaks": "a\nb\rc\u2028d",
    "reversed": "a\u202eb",
    "not UTF-8": b"caf\xe9\xff",
    "100 kB": "x" * 100_000,
    "100 kB of settings": "key" + "=a" * 50_000,
    "100 kB of prefixes": "sk-" * 33_000,
}


@pytest.mark.parametrize("odd", ODD_ARGUMENTS.values(), ids=ODD_ARGUMENTS)
def test_odd_command_lines_stay_harmless_text(machine, odd):
    job = machine.start_job(["python", odd, odd], libraries=TENSORFLOW)
    machine.add_gpu().attach(job, 14 * GIB)

    snapshot = machine.snapshot()
    text = machine.run("--once").stdout

    assert processes(snapshot)[job.pid]["command"].startswith("python ")
    assert not characters_in(json.dumps(snapshot, ensure_ascii=False), "Cs")
    assert characters_in(text, "Cc", "Cf", "Zl") == {"\n"}
    assert str(job.pid) in text
    assert len(text) < 20_000


def test_a_gpus_name_is_other_peoples_text_too(machine):
    machine.add_gpu(name="Tesla\x1b[2J")
    machine.add_gpu(name=b"\xf8\x95\xa0")

    assert "\x1b" not in machine.run("--once").stdout
    assert [gpu["state"] for gpu in machine.snapshot()["gpus"]] == ["ok", "ok"]


def test_an_encoding_that_lacks_a_character_is_no_error(machine):
    machine.add_gpu().attach(machine.start_job("python 訓練.py --fast"))
    machine.environment["PYTHONIOENCODING"] = "latin-1"

    assert "--fast" in machine.run("--once", encoding="latin-1").stdout
    assert "訓練.py" in str(machine.snapshot(encoding="latin-1"))


@pytest.mark.parametrize(
    "command",
    [
        "python a.py --token hunter2",
        "python a.py --api-key=hunter2",
        "python a.py --hf_token hunter2",
        "python a.py --password 'with hunter2'",
        "python a.py --db postgres://ana:hunter2@db/runs",
        "python -m ipykernel --NotebookApp.token=hunter2",
        "python --token=hunter2",
        "sh -c 'python a.py --token hunter2'",
        "'worker --api-key hunter2'",
    ],
)
def test_secrets_are_masked_everywhere(machine, command):
    job = machine.start_job(command, libraries=TENSORFLOW)
    machine.add_gpu().attach(job, 14 * GIB)

    snapshot = machine.snapshot()

    assert processes(snapshot)[job.pid]["command"]
    assert "hunter2" not in str(snapshot) + machine.run("--once").stdout


def test_what_only_resembles_a_secret_is_kept(machine):
    command = "python a.py --tokenizer gpt2 --max-tokens 512 --url http://db:5432/runs --key-frames 3"
    job = machine.start_job(command)
    machine.add_gpu().attach(job)

    assert processes(machine.snapshot())[job.pid]["command"] == command


def test_the_environment_is_never_shown(machine):
    environment = dict.fromkeys(["HF_TOKEN", "TF_TOKEN_registry", "CUDA_LICENCE_KEY"], "hunter2")
    machine.add_gpu().attach(machine.start_job(libraries=TENSORFLOW, environment=environment), 14 * GIB)

    assert "hunter2" not in str(machine.snapshot())


def characters_in(text, *categories):
    return {character for character in text if unicodedata.category(character) in categories}
