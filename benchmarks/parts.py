"""The parts of the benchmark. A part is a function from the options to rows of the table."""

from benchmarks import measures, scenes
from benchmarks.report import Row, compared
from benchmarks.soak import run_soak
from tests.support.machine import GPUTOP

PARTS = {}


def part(function):
    PARTS[function.__name__.replace("_", "-")] = function
    return function


@part
def snapshot(options):
    with scenes.server() as scene:
        yield compared("One snapshot", "{:.3f} s", *snapshot_seconds(scene, options))


@part
def first_data(options):
    with scenes.server() as scene:
        medians = measures.in_turns(measures.seconds_to_first_data, scene, dashboards(options), options.runs)
        yield compared("Time to the first data", "{:.3f} s", *medians)


@part
def running(options):
    with scenes.server() as scene:
        yield from running_rows("Dashboard", scene, options)


@part
def crowd(options):
    with scenes.crowd() as scene:
        yield compared("Crowd: one snapshot", "{:.3f} s", *snapshot_seconds(scene, options))
        yield from running_rows("Crowd", scene, options)


@part
def run(options):
    with scenes.server() as scene:
        scene.machine.add_gpu()
        yield against_a_snapshot("`run -- echo`", scene, ["run", "--", "echo", scenes.JOB_NAME], options)


@part
def query(options):
    with scenes.server() as scene:
        arguments = ["--query-gpu=index,name,memory.used,utilization.gpu,power.draw", "--format=csv"]
        yield against_a_snapshot("`--query-gpu` of five fields", scene, arguments, options, shows="H100")


@part
def soak(options):
    with scenes.empty_machine() as machine:
        for resource in run_soak(machine, options.samples):
            measure = f"Soak of {options.samples:,} samples: {resource.name}"
            yield Row(measure, f"{resource.warm:g} → {resource.last:g}", failed=resource.grew)


def dashboards(options):
    return [GPUTOP], [options.nvitop.resolve()]


def snapshot_seconds(scene, options):
    ours, theirs = dashboards(options)
    commands = [*ours, "--once", "--json"], [*theirs, "-1"]
    return measures.in_turns(measures.seconds_to_finish, scene, commands, options.runs)


def against_a_snapshot(title, scene, arguments, options, shows=scenes.JOB_NAME):
    commands = ([GPUTOP, *arguments], shows), ([GPUTOP, "--once", "--json"], scenes.JOB_NAME)
    medians = measures.in_turns(
        lambda scene, pair: measures.seconds_to_finish(scene, *pair), scene, commands, options.runs
    )
    return compared(f"{title}, against one snapshot", "{:.3f} s", *medians)


def running_rows(title, scene, options):
    ours, theirs = measures.running_costs(scene, dashboards(options), options.seconds)
    yield compared(f"{title}: CPU", "{:.1f} %", ours.cpu_percent, theirs.cpu_percent)
    yield compared(f"{title}: sent", "{:.2f} kB/s", ours.kilobytes_per_second, theirs.kilobytes_per_second)
    yield compared(f"{title}: memory", "{:.1f} MiB", ours.resident_mib, theirs.resident_mib)
