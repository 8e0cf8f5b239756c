"""Events, rules that fail, and what only history can tell."""

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from gputop.findings.diagnosis import RULES
from gputop.findings.rule import RuleSettings
from gputop.model import System
from gputop.model.filters import Filters
from gputop.monitor import HostMonitor
from gputop.past.store.history_cache import packed_history
from gputop.sources import Sample
from gputop.trends import History
from gputop.trends.traces import GAP
from tests.support.models import findings, gpu, observe, process, snapshot

HOT = {"clock_event_reasons": ("hardware-thermal",)}


def events(*cards):
    monitor = HostMonitor(RuleSettings(), 1, steady=False)
    snapshots = (snapshot(card, second=second) for second, card in enumerate(cards))
    return [[event.kind for event in monitor.advance(Sample(each)).events] for each in snapshots]


def test_a_job_starts_with_its_first_rank_and_ends_with_its_last():
    first, second = (process(pid, launcher_pid=9) for pid in (1, 2))
    assert events(gpu(), gpu(second), gpu(first, second), gpu(first), gpu()) == [[], ["started"], [], [], ["ended"]]


def test_a_pid_that_is_used_again_is_another_job():
    assert events(gpu(process(1)), gpu(process(1, age=0))) == [[], ["started", "ended"]]


def test_a_start_time_that_comes_late_or_moves_with_the_clock_ends_no_job():
    unknown = replace(process(1), start_time=None, name="python")
    assert events(gpu(unknown), gpu(process(1)), gpu(process(1, age=3700))) == [[], [], []]


def test_a_job_hears_once_that_its_gpu_is_nearly_full_and_so_does_the_next_with_its_pid():
    full, roomy, later = process(1, 40900), process(1), process(1, 40900, age=-3)
    told = events(gpu(full), gpu(roomy), gpu(full), gpu(later))
    assert told == [["near-full"], [], [], ["started", "ended", "near-full"]]


@pytest.mark.parametrize(("user", "count"), [("vision", 1), ("speech", 0)])
def test_a_finding_about_a_process_that_is_no_job_is_told_only_to_its_owner(user, count):
    observation = observe(snapshot(gpu(process(ended=True))))
    assert [event.finding.id for event in observation.events] == ["orphaned-memory"]
    assert len(observation.filtered(Filters(users=[user])).events) == count


def test_a_list_that_cannot_be_read_ends_no_job():
    assert events(gpu(process()), replace(gpu(), processes=None), gpu(process()), gpu()) == [[], [], [], ["ended"]]


def test_a_finding_comes_and_goes_once():
    assert events(gpu(**HOT), gpu(**HOT), gpu(), gpu()) == [["finding"], [], ["cleared"], []]


def test_a_rule_fails_alone_and_the_log_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUTOP_LOG", str(tmp_path / "log"))
    monkeypatch.setitem(RULES, "gpu-lost", replace(RULES["gpu-lost"], check=lambda *_: 1 / 0))
    observation = observe(snapshot(gpu(**HOT)))
    assert [finding.id for finding in observation.snapshot.findings] == ["throttling"]
    assert observation.failed_rules == ("gpu-lost",)
    assert "the rule gpu-lost failed" in (log := (tmp_path / "log").read_text())
    assert "ZeroDivisionError" in log


def test_history_is_asked_in_seconds():
    cards = {second: gpu(process(sm_percent=80 if second < 8 else 20)) for second in (*range(12), *range(24, 32))}
    history = observe(*(snapshot(card, second=second) for second, card in cards.items())).history
    card = cards[31]
    assert history.peak_work(card, card.processes[0], 8) == 20
    assert history.peak_work(card, card.processes[0], 32) == 80


def hogs(*neighbours, sizes=None):
    """TensorFlow holds 19,424 MiB, and with a neighbour of 20,000 has left its headroom."""
    tensorflow = [process(1, size, "tensorflow") for size in sizes or [19424] * len(neighbours)]
    cards = (gpu(own, *([process(2, size)] if size else [])) for own, size in zip(tensorflow, neighbours, strict=True))
    return findings("tf-memory-hog", *(snapshot(card, second=5 * n) for n, card in enumerate(cards)))


def test_a_hog_outlasts_its_neighbour_but_not_its_claim():
    [found] = hogs(20000, 20000, 0, 0)
    assert "all that was free when it took it" in found.evidence[0]
    assert hogs(20000, 0, sizes=[19424, 12000]) == []


def test_a_neighbour_that_fills_the_card_for_a_while_makes_no_lasting_hog():
    assert hogs(1000, 20000, 1000) == []


def idle_after(percents):
    cards = (gpu(process(sm_percent=percent)) for percent in percents)
    last = observe(*(snapshot(card, second=10 * n) for n, card in enumerate(cards)), interval=10).snapshot
    return last.gpus[0].processes[0].idle_seconds


def test_a_blip_does_not_reset_idleness_and_steady_light_work_does():
    assert idle_after([0] * 50 + [1] + [0] * 50) == 1000
    assert idle_after([0] * 50 + [30] + [0] * 50) == 500
    assert not idle_after([0] * 50 + [1] * 51)


def test_a_monitor_goes_on_from_a_recorders_history():
    def moment(second):
        return snapshot(gpu(process(mib=500, sm_percent=0), utilization_percent=3), second=second)

    known = observe(*map(moment, range(0, 700, 10)), interval=10).history
    observation = HostMonitor(RuleSettings(), 1, known=known).advance(Sample(moment(698)))
    assert [finding.id for finding in observation.snapshot.findings] == ["idle-holder"]
    assert set(observation.history.gpus[0].utilization[-150:]) == {3}


def test_a_recorder_of_another_release_is_understood_and_understands_this_one():
    """The arrays are what such a recorder packs. A later field may be added at the end of each, and nowhere else."""
    sizes = [[[5.0, 100]], [[5.0, 100]]]
    process = [b"a", b"b", b"c", b"", [2.0, 0.5], [[5.0, 7]], [3.0, 7, ["tf-memory-hog"]], [sizes, sizes, [9], True]]
    card, xid = [b"d", b"e", b"f", b"g", [8], 4.0], ["GPU-1", 0, 48, 3600.0]
    arrays = [10.0, 300.0, 6.0, 1, {0: card}, {(0, (8, None)): process}, [], {}, 1.0, {}, [xid], [b"h", b"i", b"j"], []]
    known = msgpack.decode(msgpack.encode(arrays), type=History)
    track = known.processes[0, (8, None)]
    assert (known.xids[0].xid, known.gpus[0].power, known.system.swap) == (48, b"f", b"j")
    assert (track.idleness.since, track.plateau.size, track.host_memory.worker_pids) == (2, 7, (9,))
    assert msgpack.decode(packed_history(known))[: len(arrays)] == arrays


def test_the_hosts_charts_are_handed_over_too():
    load = System(cpu_percent=30, memory_total_bytes=10, memory_used_bytes=4, swap_total_bytes=0, swap_used_bytes=0)
    recorded = observe(*(snapshot(gpu(), second=second, system=load) for second in range(0, 50, 10)), interval=10)
    known = msgpack.decode(packed_history(recorded.history), type=History)
    track = HostMonitor(RuleSettings(), 1, known=known).advance(Sample(snapshot(second=41, system=load))).history.system
    assert (track.cpu[-10:], track.memory[-10:], set(track.swap)) == (bytes([30] * 10), bytes([40] * 10), {GAP})
