"""`--query-gpu` and `--query-compute-apps`."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping

from gputop.base.text import clip, printable
from gputop.collect.nvml.driver import GPU_LOST
from gputop.smi.arguments import Options
from gputop.smi.failure import INVALID_ARGUMENT, Failure
from gputop.smi.fields import GPU_FIELDS, OF_ITS_GPU, PROCESS_FIELDS, SmiField
from gputop.smi.report import Report
from gputop.smi.session import GpuValues, Needs, Values
from gputop.smi.values import NOT_AVAILABLE, Missing

Columns = Mapping[str, tuple[str, SmiField]]
"""By each name that may be typed, the heading and the field."""

# How the names begin of nvidia-smi's other fields.
NOT_BUILT = (
    *("vgpu_", "gom.", "inforom.", "gsp.", "fabric.", "platform.", "c2c.", "module.", "power_smoothing.", "hostname"),
    *("dramEncryption.", "addressing_mode", "gpu_recovery_action", "reset_status.", "edpp_multiplier"),
    *("clocks_event_reasons_counters.", "remapped_rows.histogram.", "pci.baseClass", "pci.subClass"),
    *("ecc.errors.uncorrected.volatile.sram.", "ecc.errors.uncorrected.aggregate.sram."),
)
GPU_COLUMNS: Columns = {name: (field.key, field) for field in GPU_FIELDS for name in field.names}
PROCESS_COLUMNS: Columns = {
    **{name: (name, field) for name, field in OF_ITS_GPU.items()},
    **{name: (field.key, field) for field in PROCESS_FIELDS for name in field.names},
}


class Query(Report):
    def __init__(self, options: Options, known: Columns) -> None:
        super().__init__(options)
        self._format = set(options.items("--format"))
        if self._format - {"csv", "noheader", "nounits"}:
            raise Failure(INVALID_ARGUMENT, "Format modifier is not recognized.")
        if "csv" not in self._format:
            raise Failure(INVALID_ARGUMENT, "Format modifier --format=csv is mandatory.")
        names = options.items(f"--{options.command}")
        if (unknown := next((name for name in names if name not in known), None)) is not None:
            if known is GPU_COLUMNS and unknown.startswith(NOT_BUILT):
                raise Failure.not_built(f"the field {clip(printable(unknown), 200)}")
            raise Failure(INVALID_ARGUMENT, f'Field "{clip(printable(unknown), 200)}" is not a valid field to query.\n')
        self.columns = [known[name] for name in names]

    @abstractmethod
    def rows(self, gpu: GpuValues) -> Iterator[Values]: ...

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        with_symbol = "nounits" not in self._format
        heading = [f"{name} [{field.unit.symbol}]" if field.unit.symbol else name for name, field in self.columns]
        rows = [
            [field.unit.in_csv(row[field.key], with_symbol=with_symbol) for _, field in self.columns]
            for gpu in gpus
            for row in self.rows(gpu)
        ]
        if is_first and "noheader" not in self._format:
            rows.insert(0, heading)
        return [", ".join(cells) for cells in rows]


class GpuQuery(Query):
    def __init__(self, options: Options) -> None:
        super().__init__(options, GPU_COLUMNS)
        self.needs = Needs.of(field.key for _, field in self.columns)

    def rows(self, gpu: GpuValues) -> Iterator[Values]:
        yield gpu.values

    def last_words(self, message: str) -> str:
        """The cells have said it, and parsers would take one more line for a GPU."""
        return "" if self.needs.readers else message


class ProcessQuery(Query):
    def __init__(self, options: Options) -> None:
        super().__init__(options, PROCESS_COLUMNS)
        self.needs = Needs.of((name for name, _ in self.columns if name in OF_ITS_GPU), processes=True)

    def rows(self, gpu: GpuValues) -> Iterator[Values]:
        if not isinstance(gpu.processes, Missing):
            yield from (gpu.values | process for process in gpu.processes if process["type"] != "G")
        elif gpu.processes.reason != GPU_LOST and gpu.processes.text != NOT_AVAILABLE:
            # With no row, a list that is closed to us would pass for an empty one.
            yield gpu.values | {field.key: gpu.processes for field in PROCESS_FIELDS}
