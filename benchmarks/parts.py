"""The parts of the benchmark. A part is a function from the options to rows of the table."""

import statistics
import sys
from functools import partial

from benchmarks import measures, scenes, store
from benchmarks.cluster import Cluster, running_cluster
from benchmarks.endings import ending_rows
from benchmarks.lab import lab_rows
from benchmarks.logs import log_rows
from benchmarks.replay import demo_lines, peak_mib_of_playing, seconds_to_first_screen, write_recording
from benchmarks.report import Row, compared
from benchmarks.slurm import slurm_rows
from benchmarks.soak import run_soak
from benchmarks.stacks import stack_rows
from benchmarks.sweep import sweep_rows
from tests.support.machine import GPUTOP

PARTS = {}
# The kernel refuses this request as one before 6.11 refuses the true one. All else is as in the `gputop` command.
OLD_KERNEL_CODE = """
from gputop.cli import console, import_libraries
import_libraries()
from gputop.collect.proc import libraries
libraries.PROCMAP_QUERY = 0xC06866FF
console()
"""
WITHOUT_PROCMAP_QUERY = [sys.executable, "-c", OLD_KERNEL_CODE]
LEAST_PROGRAM = "import pynvml as n; n.nvmlInit(); print(n.nvmlDeviceGetName(n.nvmlDeviceGetHandleByIndex(0)))"
AGAINST_NVITOP = {"snapshot", "first-data", "running", "crowd"}


def part(function):
    PARTS[function.__name__.replace("_", "-")] = function
    return function


@part
def snapshot(options):
    with scenes.server() as scene:
        yield compared("One snapshot", "{:.3f} s", *snapshot_seconds(scene, options))
        old_kernel = snapshot_seconds(scene, options, WITHOUT_PROCMAP_QUERY)
        yield compared("One snapshot, before Linux 6.11", "{:.3f} s", *old_kernel, limit=0.8)


@part
def first_data(options):
    with scenes.server() as scene:
        medians = measures.in_turns(measures.seconds_to_first_data, scene, dashboards(options), options.runs)
        yield compared("Time to the first data", "{:.3f} s", *medians)


@part
def running(options):
    with scenes.server() as scene:
        yield from running_rows("Dashboard", scene, options, cpu_limit=0.7)


@part
def crowd(options):
    with scenes.crowd() as scene:
        yield compared("Crowd: one snapshot", "{:.3f} s", *snapshot_seconds(scene, options))
        old_kernel = snapshot_seconds(scene, options, WITHOUT_PROCMAP_QUERY)
        yield compared("Crowd: one snapshot, before Linux 6.11", "{:.3f} s", *old_kernel, limit=1.5)
        yield from running_rows("Crowd", scene, options)


@part
def logs(options):
    yield from log_rows(options.runs, options.seconds)


@part
def run(options):
    with scenes.server() as scene:
        scene.machine.add_gpu()
        yield against_a_snapshot("`run -- echo`", scene, ["run", "--", "echo", scenes.JOB_NAME], options)


@part
def sweep(options):
    yield from sweep_rows(options.waiters)


@part
def recorder(options):
    yield from store.recorder_rows(options.recorder_seconds)


@part
def month(options):
    yield from store.month_rows(options.runs)


@part
def many_jobs(options):
    yield from store.many_jobs_rows()


@part
def lab(options):
    yield from lab_rows(options.runs)


@part
def small(options):
    query = [GPUTOP.with_name("gputop-smi"), "--query-gpu=name,memory.free", "--format=csv"]
    commands = {"A query": query, "A snapshot": [GPUTOP, "--once", "--json"], "`-c`": [GPUTOP, "-c"]}
    with scenes.empty_machine() as machine:
        *medians, least = measures.in_turns(
            partial(measures.seconds_to_finish, shows="H100"),
            scenes.Scene(machine, gpus=1, jobs_per_gpu=2),
            [*commands.values(), [sys.executable, "-c", LEAST_PROGRAM]],
            3 * options.runs,
        )
    for name, seconds in zip(commands, medians, strict=True):
        yield compared(f"{name} of one GPU, against the least pynvml program", "{:.3f} s", seconds, least)


@part
def replay(options):
    with scenes.empty_machine() as machine:
        lines = demo_lines(machine)
        long = write_recording(machine.home / "long.jsonl", lines, options.snapshots)
        short = write_recording(machine.home / "short.jsonl", lines, 1)
        title = f"Replay of {options.snapshots:,} snapshots ({long.stat().st_size / 1e6:,.0f} MB)"
        medians = measures.in_turns(seconds_to_first_screen, machine, [long, short], options.runs)
        yield compared(f"{title}: first screen, against a one-line file", "{:.3f} s", *medians)
        yield Row(f"{title}: peak memory", f"{peak_mib_of_playing(machine, long):.1f} MiB")


@part
def ending(options):
    yield from ending_rows(options.runs)


@part
def cluster(options):
    many, few = options.hosts, options.hosts // 10
    title, against = f"Prometheus, {many:,} hosts", f"against {few:,} hosts"
    with scenes.empty_machine() as machine, running_cluster(machine, few) as small:
        small_seconds, _, small_queries = refresh_costs(small, options)
    with scenes.empty_machine() as machine, running_cluster(machine, many) as large:
        seconds, of_server, queries = refresh_costs(large, options)
        yield compared(f"{title}: one snapshot, against the server's own time", "{:.2f} s", seconds, of_server, limit=2)
        yield compared(f"{title}: one snapshot, {against}", "{:.2f} s", seconds, small_seconds)
        row = compared(f"{title}: queries a refresh, {against}", "{}", queries, small_queries)
        yield row._replace(failed=queries != small_queries)
        delays = large.key_delays(options.seconds)
        yield Row(f"{title}: from a key to the screen, median", f"{1000 * statistics.median(delays):.0f} ms")
        yield Row(f"{title}: from a key to the screen, worst of {len(delays)}", f"{1000 * max(delays):.0f} ms")


@part
def slurm(options):
    yield from slurm_rows(options.runs)


@part
def stacks(options):
    yield from stack_rows(options.runs)


@part
def soak(options):
    with scenes.empty_machine() as machine:
        for resource in run_soak(machine, options.samples):
            measure = f"Soak of {options.samples:,} samples: {resource.name}"
            yield Row(measure, f"{resource.warm:g} → {resource.last:g}", failed=resource.grew)


def refresh_costs(cluster, options):
    timers = Cluster.seconds_for_a_snapshot, Cluster.seconds_of_the_server
    medians = measures.in_turns(lambda cluster, timer: timer(cluster), cluster, timers, options.runs)
    return *medians, cluster.queries_for_a_refresh()


def dashboards(options):
    return [GPUTOP], [options.nvitop.resolve()]


def snapshot_seconds(scene, options, program=(GPUTOP,)):
    commands = [*program, "--once", "--json"], [options.nvitop.resolve(), "-1"]
    return measures.in_turns(measures.seconds_to_finish, scene, commands, options.runs)


def against_a_snapshot(title, scene, arguments, options, shows=scenes.JOB_NAME):
    commands = ([GPUTOP, *arguments], shows), ([GPUTOP, "--once", "--json"], scenes.JOB_NAME)
    medians = measures.in_turns(
        lambda scene, pair: measures.seconds_to_finish(scene, *pair), scene, commands, options.runs
    )
    return compared(f"{title}, against one snapshot", "{:.3f} s", *medians)


def running_rows(title, scene, options, cpu_limit=None):
    ours, theirs = measures.running_costs(scene, dashboards(options), options.seconds)
    yield compared(f"{title}: CPU", "{:.1f} %", ours.cpu_percent, theirs.cpu_percent, cpu_limit)
    yield compared(f"{title}: sent", "{:.2f} kB/s", ours.kilobytes_per_second, theirs.kilobytes_per_second)
    yield compared(f"{title}: memory", "{:.1f} MiB", ours.resident_mib, theirs.resident_mib)
