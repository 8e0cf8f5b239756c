"""`topo -m`."""

from functools import partial

from gputop.collect.nvml.rare_readers import cpu_affinity, numa_affinity, plain
from gputop.collect.nvml.readers import READERS, Device
from gputop.collect.nvml.topology import common_ancestors, nvlink_ends
from gputop.smi.report import Report
from gputop.smi.session import GpuValues, Needs, Values
from gputop.smi.values import NOT_AVAILABLE, TEXT, Missing

LEVELS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
LEGEND = {
    "X": "The GPU itself",
    "SYS": "Over PCIe and the link between NUMA nodes",
    "NODE": "Over PCIe and two host bridges of one NUMA node",
    "PHB": "Over PCIe and one host bridge, which is usually the CPU",
    "PXB": "Over several PCIe bridges, and no host bridge",
    "PIX": "Over one PCIe bridge at most",
    "NV#": "Over # NVLinks",
}


def _bus_id(device: Device) -> str:
    return str(READERS["bus_id"](device)).upper()


class Topology(Report):
    needs = Needs(
        {
            "bus_id": _bus_id,
            "nvlinks": nvlink_ends,
            "cpus": cpu_affinity,
            "nodes": numa_affinity,
            "node": plain("NumaNodeId"),
        }
    )

    def lines(self, cards: list[GpuValues], *, is_first: bool) -> list[str]:
        gpus = [card.values | {"ancestors": Missing()} for card in cards]
        # Only among those that have answered, or one that hangs would hang them all.
        sound = [card.values["index"] for card in cards if not card.fault]
        ancestry = self.session.read(Needs({"ancestors": partial(common_ancestors, sound)}), sound)
        for card in ancestry:
            gpus[card.values["index"]] |= card.values
        headings = [*(f"GPU{gpu['index']}" for gpu in gpus), "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"]
        lines = ["\t\x1b[4m" + "\t".join(headings) + "\x1b[0m"]  # underlined even in a pipe, as nvidia-smi's is
        for gpu in gpus:
            cpus, nodes, node = (TEXT.in_tree(gpu[key]) for key in ("cpus", "nodes", "node"))
            links = (_link(gpu, other, gpus) for other in gpus)
            lines.append("\t".join([f"GPU{gpu['index']}", *links, cpus, nodes, "", node]))
        return [*lines, "", "Legend:", "", *(f"  {name:<4} = {meaning}" for name, meaning in LEGEND.items())]


def _link(one: Values, other: Values, gpus: list[Values]) -> str:
    if one is other:
        return " X "
    if any(isinstance(gpu[key], Missing) for gpu in (one, other) for key in ("nvlinks", "ancestors")):
        return NOT_AVAILABLE
    bus_ids = {gpu["bus_id"] for gpu in gpus}
    to_switches = min(sum(end not in bus_ids for end in gpu["nvlinks"]) for gpu in (one, other))
    if count := one["nvlinks"].count(other["bus_id"]) + to_switches:
        return f"NV{count}"
    return LEVELS.get(one["ancestors"].get(other["index"]), NOT_AVAILABLE)
