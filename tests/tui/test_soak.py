"""A short run of the benchmark's soak."""

from benchmarks.soak import run_soak


def test_memory_threads_and_open_files_stay_flat_while_jobs_come_and_go(machine):
    resources = run_soak(machine, samples=3000)

    assert not [resource for resource in resources if resource.grew]
