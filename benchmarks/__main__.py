"""Runs the chosen parts, and prints their figures as a Markdown table."""

import argparse
import sys
from pathlib import Path

from benchmarks.parts import AGAINST_NVITOP, PARTS
from benchmarks.report import HEADING
from tests.support.compiler import CHECKOUT


def main():
    options = parse_arguments()
    print(HEADING)
    failures = []
    for name in options.parts or PARTS:
        for row in PARTS[name](options):
            print(row.markdown(), flush=True)
            if row.failed:
                failures.append(row.measure)
    return f"Failed: {'; '.join(failures)}" if failures else 0


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--nvitop", type=Path, default=installed_nvitop(), help="the nvitop to compare with")
    parser.add_argument("--runs", type=int, default=7, help="how many runs make a median")
    parser.add_argument("--seconds", type=int, default=20, help="how long the dashboards are watched")
    parser.add_argument("--recorder-seconds", type=int, default=300, help="how long the recorder is watched")
    parser.add_argument("--samples", type=int, default=100_000, help="the length of the soak")
    parser.add_argument("--snapshots", type=int, default=86_400, help="the length of the replay, at about 44 kB each")
    parser.add_argument("--waiters", type=int, default=500, help="the size of the sweep, at about 14 MB each")
    parser.add_argument("--hosts", type=int, default=1000, help="the cluster's size; it is compared with a tenth")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.nvitop is None and AGAINST_NVITOP.intersection(options.parts or PARTS):
        parser.error("no nvitop to compare with: `make bench` installs one")
    return options


def installed_nvitop():
    return max(CHECKOUT.glob("build/nvitop-*/bin/nvitop"), default=None)


if __name__ == "__main__":
    sys.exit(main())
