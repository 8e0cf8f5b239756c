import random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gputop.findings.progress_wording import progress_text
from gputop.model import ProcessDetails, ServerLog, Serving, Verdict
from gputop.model.process import OutputDetails
from gputop.model.progress import Progress
from gputop.output.compact import compact_text
from gputop.output.text import Style, snapshot_text
from gputop.output.why import verdicts_text
from gputop.view.draw.capabilities import Capabilities
from gputop.view.parts.job_output import loss_chart
from gputop.view.parts.process_cells import status_and_progress
from gputop.view.parts.process_rows import rows_of
from tests.support.models import findings, gpu, observe, process, snapshot
from tests.view.screen import Screen


def progress(**facts):
    usual = {"step": 370, "total_steps": 1000, "percent": 37, "steps_per_second": 2, "seconds_left": 9000, "loss": 1.5}
    return Progress(**usual | facts)


def with_jobs(*all_progress):
    """In the demo, the user of these jobs is the caller."""
    return snapshot(gpu(*(process(100 + n, progress=each) for n, each in enumerate(all_progress))), demo=True)


def verdict(name, **facts):
    unknown = dict.fromkeys(("name", "busy_percent", "speedup", "fix"))
    return Verdict(id=name, confidence="likely", pids=(100,), gpus=(0,), summary="So.", evidence=(), **unknown | facts)


def text_of(line):
    return "".join(words for words, _ in line)


PIPE = Style(Capabilities(), 120, is_terminal=False)


@pytest.mark.parametrize(
    ("facts", "short", "end"),
    [
        ({}, "37% 2.5h left", "37% done, 2 steps a second, loss 1.5. It should end in about 2 h 30 min."),
        ({"ends_with_epoch": True, "seconds_left": 700}, "epoch 37% 12m", "This epoch should end in about 12 min."),
        ({"age_seconds": 600}, "37%, still", "37% done, loss 1.5. Its figures have not changed for 10 min."),
        ({"age_seconds": 600, "steps_per_second": 0.005}, "37% 2.5h left", "should end in about 2 h 30 min."),
        ({"percent": None, "seconds_left": None}, "step 370", "2 steps a second, loss 1.5."),
        ({"not_finite": "loss"}, "loss is NaN", "the loss is not finite. It should end in about 2 h 30 min."),
    ],
)
def test_the_wording(facts, short, end):
    assert progress_text(progress(**facts), 13) == short
    assert progress_text(progress(**facts)).endswith(end)


@pytest.mark.parametrize("width", [60, 80, 100, 110, 120, 200])
def test_progress_that_comes_later_moves_nothing(width):
    screen = Screen(with_jobs(None), size=(width, 24))
    headings = screen.headings

    screen.show(with_jobs(progress()))

    assert screen.headings == headings
    assert "train.py" in screen.row(100)
    assert "37% 2.5h left" in screen.row(100) or width < 80


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("compute-bound", "37% 2.5h left"),
        ("shared", "37% 2.5h·shared"),
        ("input-bound", "37%·input-bound"),
        ("no-tensor-cores", "no-tensor-cores"),
    ],
)
def test_in_a_shared_column_it_never_hides_a_fault(name, cell):
    [row] = rows_of([observe(with_jobs(progress()))])

    assert text_of(status_and_progress(replace(row, verdict=verdict(name)), 15)) == cell


def test_once_compact_and_why_have_it():
    late = progress(percent=5, seconds_left=90_000)

    assert "37% 2.5h left" in snapshot_text(with_jobs(progress()), PIPE)
    assert "PROGRESS" not in snapshot_text(with_jobs(None), PIPE)
    assert "37% 2.5h left" in compact_text([observe(with_jobs(progress()))], PIPE)
    assert "last 5% 25h left" in compact_text([observe(with_jobs(progress(), late))], PIPE)
    assert "last" not in compact_text([observe(with_jobs(progress(), None))], PIPE)
    assert "Step 370 of 1,000" in verdicts_text([verdict("shared", progress=progress())], PIPE)


def test_the_details_page_follows_the_output():
    screen = Screen(with_jobs(progress()), size=(100, 50))

    def shows(*lines):
        details = ProcessDetails("train.py", "/", (), OutputDetails("/runs/a.log", lines, None, (7.5, 3, 1.25)))
        screen.dashboard.state.machine = SimpleNamespace(details=lambda process: details)

    shows("first")
    screen.press("enter")
    assert all(part in screen.text for part in ("Step 370 of 1,000", "/runs/a.log", "first", "7.5 ", "1.25 "))

    shows("second\x1b[2J")
    screen.show(with_jobs(progress()))
    assert "second?[2J" in screen.text


@pytest.mark.parametrize("seed", range(20))
def test_a_chart_of_any_losses_fits(seed):
    chance = random.Random(seed)
    pool = chance.sample([0, 1, 1 + 1e-15, -2.5, 1.234e-7, 1.7e308, -1.7e308], chance.randint(1, 4))
    cells = chance.randint(20, 200)

    lines = loss_chart(chance.choices(pool, k=chance.randint(3, 240)), cells)

    assert 0 < max(len(text_of(line)) for line in lines) <= cells


@pytest.mark.parametrize("figure", ["loss", "gradient norm"])
def test_a_figure_that_is_not_finite_is_one_finding_for_the_job(figure):
    ranks = [
        process(100 + n, rank=n, launcher_pid=99, progress=progress(not_finite=figure) if n else None) for n in (0, 1)
    ]

    [finding] = findings("loss-not-finite", snapshot(gpu(*ranks)))

    assert (finding.pids, figure in finding.summary) == ((100, 101), True)


def test_finite_figures_are_no_finding():
    assert findings("loss-not-finite", with_jobs(progress(), None)) == []


LOAD = Serving(running=12, waiting=7, cache_percent=93, tokens_per_second=1840)


def with_server(serving=LOAD):
    return snapshot(gpu(process(100, server_log=ServerLog(serving=serving))), demo=True)


@pytest.mark.parametrize(
    ("serving", "cells", "text"),
    [
        (LOAD, 20, "1.8k tok/s 7 wait"),
        (LOAD, 13, "7 waiting"),
        (Serving(running=3, waiting=0, tokens_per_second=95.2), 13, "95 tok/s"),
        (Serving(running=0, waiting=0, tokens_per_second=0), 13, "0 running"),
        (Serving(), None, ""),
    ],
)
def test_a_servers_load_in_words(serving, cells, text):
    assert progress_text(serving, cells) == text


def test_a_servers_load_stands_where_progress_does():
    sentence = "12 requests running, 7 waiting, KV cache 93% full, 1,840 tokens a second."
    screen = Screen(with_server(), size=(80, 40))
    [row] = rows_of([observe(with_server())])

    assert "7 wait" in screen.row(100)
    assert text_of(status_and_progress(replace(row, verdict=verdict("saturated")), 15)) == "+7 · saturated"
    assert "7 wait" in snapshot_text(with_server(), PIPE)
    assert "7 wait" in compact_text([observe(with_server())], PIPE)
    assert sentence in verdicts_text([verdict("saturated", serving=LOAD)], PIPE)
    screen.press("enter")
    assert "Its load" in screen.text
    assert sentence in screen.text
