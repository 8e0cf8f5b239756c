import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import findings, gpu, process, snapshot

CLOSED = {"cuda_libraries": None, "settings": None}
CARDS = [(6072, "6.1", 500), (16384, "7.0", 1050), (8192, "8.6", 1536), (40960, "8.0", 1536), (81559, "9.0", 1800)]


def hogs(*processes, **card):
    return findings("tf-memory-hog", snapshot(gpu(*processes, **card)))


def tensorflow(mib, pid=100, command="python fit.py", **facts):
    return process(pid, mib, "tensorflow", command, **facts)


@given(st.sampled_from(CARDS), st.floats(0, 0.3), st.integers(0, 400))
def test_a_default_claim_is_found_whatever_was_taken_before(card, neighbours_share, kernels):
    total, capability, headroom = card
    neighbour = process(7, int(total * neighbours_share), age=9000)
    claim = tensorflow(total - int(total * neighbours_share) - headroom + kernels)
    assert [hog.pid for hog in hogs(neighbour, claim, total_mib=total, capability=capability)] == [claim.pid]


@given(st.sampled_from(CARDS), st.floats(0.05, 0.7))
def test_a_fraction_is_innocent(card, fraction):
    total, capability, _ = card
    assert hogs(tensorflow(total * fraction + 300), total_mib=total, capability=capability) == []


@pytest.mark.parametrize(("version", "accused"), [("1.15.5", True), ("2.4.1", True), (None, True), ("2.19.0", False)])
def test_old_versions_leave_a_share_of_the_card(version, accused):
    assert bool(hogs(tensorflow(40960 * 0.95, software={"version": version}))) == accused


@pytest.mark.parametrize(("neighbours_age", "accused"), [(9000, True), (60, False)])
def test_what_a_later_job_took_was_left_by_tensorflow(neighbours_age, accused):
    assert bool(hogs(tensorflow(20000), process(7, 19500, age=neighbours_age))) == accused


def test_two_halves_are_fractions():
    assert hogs(tensorflow(19700), tensorflow(19710, pid=101)) == []


@pytest.mark.parametrize(
    ("options", "accused"),
    [
        ("--per_process_gpu_memory_fraction=0.96", False),
        ("--gpu-fraction 0.96", False),
        ("--allow_growth", False),
        ("--gpu_memory_fraction=1.0", True),
        ("--allow_growth=false", True),
        ("--train-fraction 0.8", True),
    ],
)
def test_the_command_may_show_a_limit(options, accused):
    assert bool(hogs(tensorflow(39500, command=f"python fit.py {options}"))) == accused


def test_a_chosen_headroom_replaces_the_formula():
    assert hogs(tensorflow(33000, software={"settings": {"TF_DEVICE_MIN_SYS_MEMORY_IN_MB": "8000"}}))
    assert not hogs(tensorflow(33000))


@pytest.mark.parametrize(
    ("command", "left", "confidence"),
    [
        ("python fit.py", 1450, ["possible"]),
        ("python fit.py", 100, []),
        ("python fit.py", 3000, []),
        ("python -m torch.distributed.run fit.py", 1450, []),
        ("./render", 1450, []),
    ],
)
def test_a_closed_process_needs_python_and_the_very_headroom(command, left, confidence):
    assert [hog.confidence for hog in hogs(process(100, 40960 - left, None, command, software=CLOSED))] == confidence


@pytest.mark.parametrize(
    ("version", "tf1", "tf2"), [("1.15.5", True, False), ("2.19.0", False, True), (None, True, True)]
)
def test_the_fix_fits_the_version(version, tf1, tf2):
    [hog] = hogs(tensorflow(40000, software={"version": version}))
    assert ("ConfigProto" in hog.fix, "set_memory_growth" in hog.fix) == (tf1, tf2)
