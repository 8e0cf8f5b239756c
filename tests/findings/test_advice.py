"""Fixes, as read by someone who pastes them without thinking."""

import re
from dataclasses import replace

import pytest

from gputop.findings.wording import fix_parts
from gputop.model import Bystander
from tests.findings.test_memory_rules import SOON
from tests.support.models import findings, gpu, process, snapshot

HARMFUL = re.compile(r"\b(kill \d|pip |--gpu-reset|-c DEFAULT|quit |modprobe)")
UUID = "GPU-1a2b3c00-1111-2222-3333-444444444444"


def code_of(finding):
    """It also holds that the first line does no harm."""
    lines = [line for text, is_code in fix_parts(finding.fix) if is_code for line in text.split("\n")]
    assert not lines or not HARMFUL.search(lines[0])
    return lines


def fallback(framework, version, cuda="12.2", capability="7.0", **software):
    software = {"version": version, "settings": {"CUDA_VISIBLE_DEVICES": "0"}} | (software or {"cuda_build": False})
    job = Bystander(process=process(7, None, framework, software=software))
    [found] = findings("cpu-fallback", snapshot(gpu(capability=capability), bystanders=(job,), cuda_version=cuda))
    return found


@pytest.mark.parametrize(
    ("machine", "requirement"),
    [
        (("tensorflow", "2.19.1"), "tensorflow[and-cuda]==2.19.1"),
        (("tensorflow", "2.19.1", "11.4"), None),
        (("tensorflow", "1.15.5"), None),
        (("tensorflow", "2.20.0.dev1"), None),
        (("tensorflow", "2.19.1'; rm x"), None),
        (("pytorch", "2.8.0+cpu", "13.0"), "torch==2.8.0+cu126"),
        (("pytorch", "2.8.0+cpu", "13.0", "12.0"), "torch==2.8.0+cu128"),
        (("pytorch", "2.4.1", "11.4"), "torch==2.4.1+cu118"),
        (("pytorch", "2.4.1", "13.0", "12.0"), None),
        (("pytorch", None), None),
        (("jax", "0.6.2"), "jax[cuda12]==0.6.2"),
    ],
)
def test_an_install_keeps_the_version_and_fits_the_card_and_the_driver(machine, requirement):
    installs = [line.split("'")[1] for line in code_of(fallback(*machine)) if "pip " in line]
    assert installs == ([requirement] if requirement else [])


@pytest.mark.parametrize(
    ("libraries", "cause"), [(("libcuda", "libcudart"), "cuInit"), (("libcuda",), "perhaps because the CUDA libraries")]
)
def test_libraries_that_load_only_after_cuinit_are_not_blamed_for_its_failure(libraries, cause):
    found = fallback("tensorflow", "2.22.0", cuda_libraries=libraries)
    assert (cause in found.summary, "pip " in found.fix) == (True, cause != "cuInit")


def idle_holders(job, **card):
    return findings("idle-holder", *(snapshot(gpu(job, **card), second=n) for n in range(12)), limits=SOON)


def test_only_a_pid_that_was_seen_here_is_offered_to_kill():
    seen = process(mib=20000, sm_percent=0)
    foreign = replace(seen, name=None, user=None, start_time=None)
    assert [code_of(*idle_holders(job)) for job in (seen, foreign)] == [["ps -f -p 100", "kill 100"], []]


@pytest.mark.parametrize("engine", ["encoder_percent", "decoder_percent"])
def test_work_on_video_is_no_idleness(engine):
    assert idle_holders(process(mib=20000, sm_percent=0), **{engine: 40}) == []


def test_a_reset_names_one_card_and_what_must_stop_first():
    [found] = findings("hardware-error", snapshot(gpu(uuid=UUID, recovery_action="reset")))
    assert code_of(found)[-1] == f"sudo nvidia-smi --gpu-reset -i {UUID}"
    assert "gputop serve" in found.fix


def test_a_change_of_mode_names_only_the_cards_that_need_it():
    modes = "default", "exclusive-process"
    cards = [gpu(process(mps_role="server"), index=n, capability="6.1", compute_mode=modes[n]) for n in (0, 1)]
    [found] = findings("mps-pre-volta", snapshot(*cards))
    assert code_of(found)[-1] == "sudo nvidia-smi -i 1 -c DEFAULT"
