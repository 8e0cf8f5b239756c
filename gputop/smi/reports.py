"""From the options to a report. Only that report's module is imported."""

from importlib import import_module

from gputop.smi.arguments import Options
from gputop.smi.report import Output

# By command, the module and what in it takes the options.
REPORTS = {
    "table": ("table", "SummaryTable"),
    "list-gpus": ("inventory", "GpuList"),
    "list-excluded-gpus": ("inventory", "excluded_gpus"),
    "version": ("inventory", "versions"),
    "conf-compute": ("inventory", "confidential_computing"),
    "query": ("tree.writers", "long_report"),
    "query-gpu": ("queries", "GpuQuery"),
    "query-compute-apps": ("list_queries", "ProcessQuery"),
    "query-accounted-apps": ("list_queries", "AccountingQuery"),
    "query-remapped-rows": ("list_queries", "RemappedRowsQuery"),
    "query-retired-pages": ("list_queries", "RetiredPagesQuery"),
    "query-supported-clocks": ("list_queries", "SupportedClocksQuery"),
    "dmon": ("monitors", "DeviceMonitor"),
    "pmon": ("monitors", "ProcessMonitor"),
    "topo": ("topology", "matrix"),
    "nvlink": ("nvlink", "LinkReport"),
    "mig": ("mig", "mig_table"),
    "help": ("help", "help_text"),
}


def open_report(options: Options) -> Output:
    command = "help" if options.command.startswith("help") else options.command
    module, name = REPORTS[command]
    report: Output = getattr(import_module(f"gputop.smi.{module}"), name)(options)
    return report
