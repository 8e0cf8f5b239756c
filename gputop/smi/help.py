"""`-h`, `--help-query-gpu` and `--help-query-compute-apps`."""

from gputop import __version__
from gputop.base.text import wrap
from gputop.smi.arguments import Options
from gputop.smi.fields import SmiField
from gputop.smi.queries import GPU_COLUMNS, PROCESS_COLUMNS, Columns
from gputop.smi.report import Text
from gputop.smi.tree import DISPLAYS

USAGE = f"""gputop-smi {__version__}: what nvidia-smi reads, in its formats. It changes nothing.

gputop-smi [OPTION ...]         the table of GPUs and processes
    -L, --list-gpus             a line for each GPU and MIG device
    -q, --query                 all readings
    -x, --xml-format            with -q: as XML
    -d, --display=SECTION,...   with -q: only these sections
    --query-gpu=FIELD,...       chosen readings of each GPU; see --help-query-gpu
    --query-compute-apps=FIELD,...   of each compute process; see --help-query-compute-apps
    --format=csv[,noheader][,nounits]   needed with those two
    -l, --loop[=SECONDS]        again and again (every 5 s)
    -lms, --loop-ms=MS          the same in milliseconds
    --version                   the versions of the driver, NVML and CUDA
    -h, --help                  this text

gputop-smi dmon [OPTION ...]    a line for each GPU, each round
gputop-smi pmon [OPTION ...]    a line for each process, each round
    -s, --select=LETTERS        dmon (puc): p power and heat, u utilization, c clocks, v slowdowns, m memory,
                                e errors, t PCIe throughput. pmon (u): u utilization, m memory
    -d, --delay=SECONDS         between rounds (1)
    -c, --count=N               stop after N rounds
    -o, --options=D|T|DT        start each line with the date, the time or both

gputop-smi topo -m              how the GPUs are joined

With most of these:
    -i, --id=ID,...             only these GPUs: by index, UUID, PCI bus id or serial number
    -f, --filename=FILE         write to this file
    --timeout=SECONDS           how long a GPU may stay silent (5)
"""


def help_text(options: Options) -> Text:
    if options.command == "help":
        return Text([USAGE, *wrap(f"The sections of -d are {', '.join(sorted(DISPLAYS))}.", 110)])
    query = options.command.removeprefix("help-")
    columns = GPU_COLUMNS if query == "query-gpu" else PROCESS_COLUMNS
    return Text([f"These fields can be given to --{query}:", *_entries(columns)])


def _entries(columns: Columns) -> list[str]:
    """Exporters take each quoted name that follows an empty line."""
    names: dict[str, list[str]] = {}
    for name, (heading, _) in columns.items():
        names.setdefault(heading, []).append(f'"{name}"')
    return [line for heading in names for line in ("", " or ".join(names[heading]), _help(columns[heading][1]))]


def _help(field: SmiField) -> str:
    from gputop.model import Gpu  # a query has no time to load the model
    from gputop.model.fields import declared

    return declared(Gpu)[field.reading].help if field.reading else field.help
