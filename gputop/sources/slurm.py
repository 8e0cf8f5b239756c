"""Snapshots of the nodes of Slurm's jobs, from a step in each job on each of its nodes."""

import shlex
import socket
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gputop.base.errors import GputopError
from gputop.findings.source import no_running_job
from gputop.findings.wording import step
from gputop.remote.srun import place_of, run_in_job
from gputop.slurm.chosen import ALL, ChosenJobs
from gputop.slurm.records import SlurmJob
from gputop.sources import Sample
from gputop.sources.remote_hosts import Link, RemoteHosts
from gputop.sources.slurm_node import JobView, SlurmNode

LEAST_SECONDS, USUAL_SECONDS = 10, 60  # between two questions to the controller
MOST_NAMED = 5


class Step(Link):
    """The way into one job on one of its nodes."""

    def __init__(self, job: SlurmJob, node: str, given: tuple[int, ...]) -> None:
        check = f"srun {shlex.join(place_of(job, node))} --overlap -N1 -n1 nvidia-smi -L"
        super().__init__(node, partial(run_in_job, job, node), step("See that this works:", check))
        self.job, self.given = job, given


class SlurmJobs(RemoteHosts):
    def __init__(self, chosen: ChosenJobs, interval: float, timeout: float, variables: Mapping[str, str]) -> None:
        super().__init__(interval, timeout, variables)
        self.chosen = chosen
        self._steps: dict[tuple[str, str], Step] = {}
        self._nodes: defaultdict[str, SlurmNode] = defaultdict(SlurmNode)
        self._is_in_doubt = threading.Event()
        self._answered = threading.Condition()
        self._follow_running_jobs()
        threading.Thread(target=self._keep_asking, daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self.chosen.are_over and not self._steps

    def newest(self) -> tuple[list[Sample], bool]:
        steps = list(self._steps.values())
        is_whole = all(each.is_heard for each in steps)
        if not steps:
            # The tasks of an array that still wait share a record, whose id has their range.
            states = {job.id.partition("_[")[0]: job.state_text for job in self.chosen.jobs[-MOST_NAMED:]}
            return [Sample(no_running_job(socket.gethostname(), states), diagnosed=True)], True
        by_node: defaultdict[str, list[Step]] = defaultdict(list)
        for each in steps:
            by_node[each.host].append(each)
        return [sample for node, steps in by_node.items() for sample in self._samples_of(node, steps)], is_whole

    def _samples_of(self, node: str, steps: list[Step]) -> Iterator[Sample]:
        """Yields the node's sample, and one for each step that has failed where others answer."""
        samples = {each: each.sample for each in steps}
        views = [JobView(each.job, each.given, one.snapshot) for each, one in samples.items() if one.snapshot.gpus]
        if not views:
            yield max(samples.values(), key=lambda sample: bool(sample.snapshot.findings))
            return
        yield self._nodes[node].sample_of(views)
        for each, sample in samples.items():
            if sample.snapshot.findings and not sample.snapshot.gpus:
                yield replace(sample, snapshot=replace(sample.snapshot, host=f"{node}, job {each.job.id}"))

    def _rest(self, link: Link, last: Sample, pause: float) -> None:
        """A step that has worked usually ends with its job, which is no fault. Only the controller can tell.

        A new step is a question to the controller too, so it waits for the next one.
        """
        if not link.sample.snapshot.gpus:
            self._publish(link, last)
            link.closed.wait(pause)
        with self._answered:
            self._is_in_doubt.set()
            self._answered.wait()
        if link.sample.snapshot.gpus:
            self._publish(link, last)

    def _keep_asking(self) -> None:
        while not self.closed.wait(LEAST_SECONDS):
            if ALL not in self.chosen.names and all(job.is_running or job.is_over for job in self.chosen.jobs):
                self._is_in_doubt.wait(USUAL_SECONDS - LEAST_SECONDS)
            if self.closed.is_set() or (self.has_ended and ALL not in self.chosen.names):
                return
            with self._answered, suppress(GputopError):  # the steps go on while the controller is away
                self._is_in_doubt.clear()
                self._answered.notify_all()
                self.chosen.refresh()
                self._follow_running_jobs()

    def _follow_running_jobs(self) -> None:
        """A site need not tell Slurm of its GPUs. So if no job was given any, all their nodes are asked."""
        places = [(job, node, given) for job in self.chosen.running for node, given in job.gpus.items()]
        steps = {}
        for job, node, given in [place for place in places if place[2]] or places:
            known = self._steps.get(key := (job.raw_id, node))
            steps[key] = known if known and known.given == given else Step(job, node, given)
            steps[key].job = job
        self._steps = steps
        self._follow_only(list(steps.values()))
