"""A simulated machine. Only its readings are made up: its findings come from the real rules."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from gputop.base.commands import MPS_SERVER, job_name
from gputop.base.units import GIB, HOUR, MIB, MINUTE
from gputop.model import Bystander, Gpu, Process, Snapshot, Software, System
from gputop.sources import Sample, Source

GPU_COUNT = 8
TOTAL_MIB, RESERVED_MIB, LIMIT_WATTS, TOP_CLOCK_MHZ = 40960, 518, 400, 1410
CYCLE_SECONDS, LEAK_SECONDS = 180, 1800
UIDS = {"root": 0, "vision": 1001, "speech": 1002, "nlp": 1003, "robotics": 1004}
PYTHON = "/opt/conda/envs/research/bin/python"


class Demo(Source):
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._began = datetime.fromtimestamp(int(clock()), timezone.utc)

    def read(self, wait_seconds: float) -> list[Sample]:
        seconds = round(self._clock() - self._began.timestamp(), 3)
        return [Sample(_Moment(self._began, seconds).snapshot())]


class _Moment:
    """The machine, so many seconds after the demo began."""

    def __init__(self, began: datetime, seconds: float) -> None:
        self._began = began
        self._seconds = seconds
        self._in_cycle = seconds % CYCLE_SECONDS

    def snapshot(self) -> Snapshot:
        jobs = list(self._jobs())
        return Snapshot(
            time=self._began + timedelta(seconds=self._seconds),
            host="demo",
            demo=True,
            driver_version="580.95.05",
            cuda_version="13.0",
            system=System(
                cpu_count=64,
                cpu_percent=self._wave(24, 6, 0),
                load_average=self._wave(15, 1, 0),
                memory_total_bytes=512 * GIB,
                memory_used_bytes=self._wave(180, 3, 1) * GIB,
            ),
            gpus=tuple(self._gpu(n, [job for at, job in jobs if at == n]) for n in range(GPU_COUNT)),
            bystanders=tuple(self._bystanders()),
        )

    def _bystanders(self) -> Iterator[Bystander]:
        if self._in_cycle < 120:
            job = self._job(
                31007, "speech", f"{PYTHON} cifar.py", "tensorflow", 0, None, self._in_cycle - self._seconds
            )
            settings = {"LD_LIBRARY_PATH": "/usr/local/cuda-10.1/lib64"}
            software = Software(frameworks=("tensorflow",), cuda_libraries=("libcuda",), settings=settings)
            yield Bystander(process=replace(job, contexts=(), gpu_memory_bytes=None, software=software))

    def _jobs(self) -> Iterator[tuple[int, Process]]:
        """Each process, with the index of its GPU."""
        hog = f"{PYTHON} train_resnet.py --batch-size 32"
        yield 0, self._job(20411, "vision", hog, "tensorflow", 38990, self._wave(22, 9, 0), 50 * MINUTE)
        yield 5, self._job(20411, "vision", hog, "tensorflow", 414, 0, 50 * MINUTE)
        saving = self._seconds % 60 > 52  # the ranks wait while a checkpoint is written
        for rank in range(3):
            command = f"{PYTHON} -u pretrain.py --config configs/7b.yaml --lr 3e-4"
            sm = 4 if saving else self._wave(93, 6, rank)
            job = self._job(18230 + rank, "nlp", command, "pytorch", 33200, sm, 31 * HOUR)
            yield 1 + rank, replace(job, launcher_pid=job.parent_pid, slurm_job_id="88412")
        server = self._job(3107, "root", MPS_SERVER, None, 28, self._wave(62, 16, 4), 200 * HOUR)
        yield 4, replace(server, mps_role="server", cpu_percent=0.3)
        for stream in range(3):
            command = f"{PYTHON} detect.py --stream {stream}"
            client = self._job(9520 + stream, "robotics", command, "tensorflow", 6100 + 900 * stream, None, 5 * HOUR)
            yield 4, replace(client, contexts=("compute", "mps"), mps_role="client", mps_server_pid=server.pid)
        yield (
            5,
            self._job(
                27788,
                "speech",
                f"{PYTHON} finetune.py",
                "pytorch",
                9000 + self._seconds % LEAK_SECONDS * 14,
                self._wave(55, 25, 5),
                HOUR,
            ),
        )
        if 20 < self._in_cycle < 110:
            cycle_start = self._seconds - self._in_cycle
            pid, command = 30100 + int(cycle_start) % 9000, f"{PYTHON} evaluate.py --split test"
            yield 6, self._job(pid, "vision", command, "pytorch", 9200, self._wave(70, 20, 6), -cycle_start - 15)

    def _job(
        self, pid: int, user: str, command: str, framework: str | None, mib: float, sm: int | None, age: float
    ) -> Process:
        """`age` is that at the demo's beginning."""
        version = {"tensorflow": "2.19.0", "pytorch": "2.8.0"}.get(framework or "")
        libraries = ("libcuda", "libcudart", "libcublas", "libcudnn")
        frameworks = (framework,) if framework else ()
        return Process(
            pid=pid,
            user=user,
            uid=UIDS[user],
            name=job_name(command.split()),
            command=command,
            contexts=("compute",),
            framework=framework,
            gpu_memory_bytes=int(mib) * MIB,
            sm_percent=sm,
            cpu_percent=self._wave(100 + pid % 7 * 30, 12, pid),
            host_memory_bytes=int(mib / 3 + 900) * MIB,
            start_time=self._began - timedelta(seconds=round(age)),
            parent_pid=pid // 10 * 10 - 9,
            software=Software(frameworks=frameworks, version=version, cuda_libraries=libraries, settings={}),
        )

    def _gpu(self, index: int, processes: list[Process]) -> Gpu:
        used = sum(process.gpu_memory_bytes or 0 for process in processes)
        load = min(sum(process.sm_percent or 0 for process in processes), 100)
        is_hot = index == 3 and 10 < self._in_cycle < 70
        return Gpu(
            index=index,
            uuid=f"GPU-de300000-0000-4000-8000-{index:012d}",
            name="NVIDIA A100-SXM4-40GB",
            bus_id=f"00000000:{0x07 + 0x10 * index:02X}:00.0",
            compute_capability="8.0",
            architecture="Ampere",
            utilization_percent=load,
            memory_bus_percent=load * 2 // 5,
            encoder_percent=0,
            decoder_percent=0,
            temperature_celsius=88 if is_hot else 31 + index % 3 + load * 2 // 5,
            power_watts=round(54 + index + 3.1 * load, 1),
            power_limit_watts=LIMIT_WATTS,
            memory_total_bytes=TOTAL_MIB * MIB,
            memory_used_bytes=used,
            memory_free_bytes=(TOTAL_MIB - RESERVED_MIB) * MIB - used,
            memory_reserved_bytes=RESERVED_MIB * MIB,
            memory_unattributed_bytes=0,
            sm_clock_mhz=1065 if is_hot else TOP_CLOCK_MHZ if processes else 210,
            sm_clock_max_mhz=TOP_CLOCK_MHZ,
            memory_clock_mhz=1215,
            performance_state="P0",
            clock_event_reasons=("software-thermal",) if is_hot else () if processes else ("idle",),
            compute_mode="exclusive-process" if any(p.mps_role for p in processes) else "default",
            ecc_corrected_errors=0,
            ecc_uncorrected_errors=0,
            row_remap_pending=False,
            row_remap_failed=False,
            xids=(),
            pcie_generation=4,
            pcie_generation_max=4,
            pcie_width=16,
            pcie_width_max=16,
            mig_enabled=False,
            processes=tuple(processes),
            unavailable=dict.fromkeys(("fan_percent", "page_retirement_pending"), "not-supported"),
        )

    def _wave(self, middle: int, swing: int, phase: int) -> int:
        slow, quick = math.sin(self._seconds / 11 + phase), math.sin(self._seconds * 1.3 + 2 * phase)
        return round(middle + swing * (0.7 * slow + 0.3 * quick))
