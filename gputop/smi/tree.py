"""`-q`, and `-q -x`: one tree of fields, written in two ways."""

import time
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby

from gputop.smi.arguments import Options
from gputop.smi.failure import INVALID_ARGUMENT, Failure
from gputop.smi.fields import BRANCHES, GPU_FIELDS, MIG_FIELDS, PROCESS_FIELDS, Branch, SmiField
from gputop.smi.report import Report
from gputop.smi.session import GpuValues, Needs, Values
from gputop.smi.values import NOT_AVAILABLE, TEXT, Missing

LABEL_WIDTH, INDENT = 42, "    "
DISPLAYS = {branch.display for branch in BRANCHES.values()} - {""}
NOT_BUILT = {"SUPPORTED_CLOCKS", "SUPPORTED_GPU_TARGET_TEMP", "VOLTAGE", "RESET_STATUS", "GSP_FIRMWARE_VERSION"}


def _branches(fields: Iterable[SmiField], depth: int) -> Iterator[tuple[str, str, list[SmiField]]]:
    """The tags at one depth, each with its whole path and the fields below it. A leaf is its own one field."""
    for parts, group in groupby((f for f in fields if f.path), lambda field: field.path.split("/")[: depth + 1]):
        yield parts[-1], "/".join(parts), list(group)


class LongForm(Report):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        wanted = {word.upper() for word in options.items("--display")}
        if wanted - DISPLAYS - NOT_BUILT:
            raise Failure(INVALID_ARGUMENT, "Failed to parse --display/-d flags")
        if wanted & NOT_BUILT:
            raise Failure.not_built(f"-d {min(wanted & NOT_BUILT)}")
        self._fields = [
            field
            for field in GPU_FIELDS
            if field.path and (not wanted or BRANCHES.get(field.path.split("/")[0], Branch("")).display in wanted)
        ]
        keys = ["pci.bus_id", *(field.key for field in self._fields)]
        self.needs = Needs.of(keys, migs="mig_devices" in keys, processes="processes" in keys)

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        driver = self.session.driver
        facts = {"Timestamp": time.ctime(), "Driver Version": driver.version, "CUDA Version": driver.cuda_version}
        lines = ["", "NVSMI LOG".center(37, "="), ""]
        lines += [*(_leaf(label, value or NOT_AVAILABLE) for label, value in facts.items()), ""]
        lines.append(_leaf("Attached GPUs", str(driver.gpu_count)))
        for gpu in gpus:
            lines += [
                f"GPU {_address(gpu)}",
                *self._tree(gpu, gpu.values, self._fields),
                "",
            ]
        return lines

    def _tree(
        self, gpu: GpuValues, values: Values, fields: Sequence[SmiField], depth: int = 0, indent: str = INDENT
    ) -> Iterator[str]:
        for _, path, below in _branches(fields, depth):
            if path == "mig_devices":
                for mig in gpu.migs:
                    yield from (f"{indent}MIG Device", *self._tree(gpu, mig, MIG_FIELDS, 0, indent + INDENT))
            elif path == "processes":
                yield from self._processes(gpu, indent)
            elif path != below[0].path:
                if label := BRANCHES.get(path, Branch("")).label:
                    yield indent + label
                yield from self._tree(gpu, values, below, depth + 1, indent + INDENT if label else indent)
            elif below[0].label:
                yield _leaf(indent + below[0].label, below[0].unit.in_tree(values[below[0].key]))

    def _processes(self, gpu: GpuValues, indent: str) -> Iterator[str]:
        if isinstance(gpu.processes, Missing) or not gpu.processes:
            yield _leaf(f"{indent}Processes", gpu.processes.text if isinstance(gpu.processes, Missing) else "None")
            return
        yield f"{indent}Processes"
        for process in gpu.processes:
            yield from self._tree(gpu, process, PROCESS_FIELDS, 0, indent + INDENT)


def _address(gpu: GpuValues) -> str:
    bus_id = gpu.values["pci.bus_id"]
    return TEXT.in_tree(gpu.values["index"] if isinstance(bus_id, Missing) else bus_id)


def _leaf(label: str, value: str) -> str:
    return f"{label:<{LABEL_WIDTH}}: {value}"


class Xml(Report):
    needs = Needs.of((field.key for field in GPU_FIELDS if field.path), migs=True, processes=True)

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        driver = self.session.driver
        facts = {
            "timestamp": time.ctime(),
            "driver_version": driver.version or Missing(),
            "cuda_version": driver.cuda_version or Missing(),
            "attached_gpus": driver.gpu_count,
        }
        body = [_element(tag, TEXT.in_tree(value)) for tag, value in facts.items()]
        for gpu in gpus:
            opening = f'gpu id="{escape(_address(gpu))}"'
            body += [*_around(opening, self._tree(gpu, gpu.values, GPU_FIELDS)), ""]
        prolog = ['<?xml version="1.0" ?>', '<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">']
        return [*prolog, *_around("nvidia_smi_log", body)]

    def last_words(self, message: str) -> str:
        return f"<!-- {message} -->"

    def _tree(self, gpu: GpuValues, values: Values, fields: Sequence[SmiField], depth: int = 0) -> Iterator[str]:
        for tag, path, below in _branches(fields, depth):
            if path == "mig_devices":
                yield from (
                    self._list(gpu, tag, "mig_device", gpu.migs, MIG_FIELDS) if gpu.migs else [_element(tag, "None")]
                )
            elif path == "processes":
                yield from self._list(gpu, tag, "process_info", gpu.processes, PROCESS_FIELDS)
            elif path != below[0].path:
                yield from _around(tag, self._tree(gpu, values, below, depth + 1))
            else:
                text = below[0].unit.in_tree(values[below[0].key])
                yield _element(tag, text.removeprefix("0x") if path.startswith("pci/") else text)

    def _list(
        self, gpu: GpuValues, tag: str, item_tag: str, items: Sequence[Values] | Missing, fields: Sequence[SmiField]
    ) -> list[str]:
        if isinstance(items, Missing):
            return [_element(tag, items.text)]
        return _around(tag, (line for item in items for line in _around(item_tag, self._tree(gpu, item, fields))))


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text, quote=False)}</{tag}>"


def _around(opening: str, lines: Iterable[str]) -> list[str]:
    return [f"<{opening}>", *(f"\t{line}" if line else "" for line in lines), f"</{opening.partition(' ')[0]}>"]
