"""Reads command lines: what a person calls the job, and whether its program is a shell or Python."""

import re
from collections.abc import Sequence
from itertools import pairwise

from gputop.base.secrets import masked
from gputop.base.text import clip

MPS_SERVER = "nvidia-cuda-mps-server"
LONGEST_NAME = 128
MOST_WRAPPING_WORDS = 8

_SHELL = re.compile(r"-?(?:r?ba|da|a|z|k|mk|t?c|fi|ya|elvi|xon|pw)?sh(?:-?[\d.]{1,8})?|-?nu|busybox")
_HOSTS_OF_JOBS = {
    "notebook", "srun", "sbatch", "salloc", "pbs_mom", "raylet", "screen", "SCREEN", "gputop", "systemd", "init",
    "docker-init", "dumb-init", "tini", "conmon", "supervisord", "su", "sudo", "login", "cron", "crond", "atd", "node",
    "code", "code-server",
}  # fmt: skip
_STARTS_OF_HOSTS = ("jupyter", "slurm", "sge_shepherd", "condor_", "sshd", "tmux", "containerd-shim")

_INTERPRETER = re.compile(r"(i?python|pypy)[\d.]*[a-z]?")
_SPACED_PATH = r"/[^ ]* [A-Z][^ /]*/[^ ]+"
_OPTIONS_WITH_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_WRAPPERS = ("env", "nohup", "nice", "time", "timeout", "taskset", "numactl", "uv", "poetry", "pixi", "conda")
_RUN_OPTIONS_WITH_A_VALUE = ("-n", "--free", "--wait", "--notify", "--timeout")


def job_name(arguments: Sequence[str]) -> str:
    """The name of a job, such as 'train.py' for `/opt/venv/bin/python -u src/train.py --lr 1`."""
    return _job(_words(arguments))[0] if arguments else ""


def job_arguments(arguments: Sequence[str]) -> list[str]:
    """The arguments that follow the job's name, and so not those of the interpreter."""
    words = _words(arguments) if arguments else [""]
    return list(words[_job(words)[1] + 1 :])


def program_name(path: str) -> str:
    """The name in nvidia-smi's `process_name`, which is a path that may have spaces, or a process's own title."""
    is_path = path.startswith(("/", "./", "../")) and not _INTERPRETER.fullmatch(_base_name(path.partition(" ")[0]))
    return _base_name(path.partition(" -")[0]) if is_path else job_name([path])


def safe_name(arguments: Sequence[str]) -> str:
    """The job's name in a form that is fit to be stored: short, and with no secret."""
    return clip(masked([job_name(arguments)]), LONGEST_NAME)


def is_shell(name: str) -> bool:
    return bool(_SHELL.fullmatch(name))


def hosts_jobs(name: str) -> bool:
    """Whether the program is one from which people start jobs: a shell, a notebook server, a scheduler's daemon."""
    return is_shell(name) or name in _HOSTS_OF_JOBS or (name.startswith(_STARTS_OF_HOSTS) and not name.endswith(".py"))


def short_command(command: str) -> str:
    """The command from the job's name on, such as 'train.py --lr 1' for `python -u src/train.py --lr 1`."""
    words = command.split(" ")
    name, position = _job(words)
    return " ".join([name, *words[position + 1 :]])


def program_behind_run(arguments: Sequence[str]) -> Sequence[str]:
    """The command that a `gputop run` waits to start. Any other command is returned whole."""
    if job_name(arguments) != "gputop" or "run" not in arguments:
        return arguments
    rest = arguments[arguments.index("run") + 1 :]
    for position, word in enumerate(rest):
        before = rest[position - 1] if position else ""
        if before == "--" or not (word.startswith("-") or before in _RUN_OPTIONS_WITH_A_VALUE):
            return rest[position:]
    return arguments


def program_names(arguments: Sequence[str]) -> list[str]:
    """The names that the job's program may have. Behind a wrapper such as `env`, it may be any of the first words."""
    name = job_name(arguments)
    return [_base_name(word) for word in arguments[:MOST_WRAPPING_WORDS]] if name in _WRAPPERS else [name]


def is_python(command: str) -> bool:
    program = _base_name(command.partition(" ")[0])
    return bool(_INTERPRETER.fullmatch(program)) or program.endswith(".py")


def option_value(words: Sequence[str], *names: str) -> str | None:
    """The last value that is given to an option with any of these names, "" if it has none, and None if it is absent.

    `--a_b` is the same as `--a-b`. For a subcommand such as `serve`, it is the word that follows.
    """
    for word, following in reversed(list(pairwise([*words, ""]))):
        name, equals, value = word.partition("=")
        if name.replace("_", "-") in names:
            return value if equals else "" if re.match(r"--?[A-Za-z]", following) else following
    return None


def _words(arguments: Sequence[str]) -> Sequence[str]:
    """Splits a title, which is one argument with spaces. A program in a folder such as `My App` stays whole."""
    return (
        arguments if len(arguments) > 1 or re.fullmatch(_SPACED_PATH, arguments[0][:512]) else arguments[0].split(" ")
    )


def _job(words: Sequence[str]) -> tuple[str, int]:
    """The job's name, and the position of the word that gives it."""
    program = _base_name(words[0])
    for position, word in enumerate(words[1:] if _INTERPRETER.fullmatch(program) else (), 1):
        if not word.startswith("-"):
            if word and words[position - 1] not in _OPTIONS_WITH_A_VALUE:
                return _base_name(word), position
        elif joined := re.fullmatch(r"-[bBdEiIOPqsSuv]*m(.+)", word):
            return joined[1], position
        elif word == "-" or re.match(r"-[bBdEiIOPqsSuv]*c", word):
            break
    return program, 0


def _base_name(path: str) -> str:
    looks_like_path = path[:1].isalnum() or path.startswith(("/", ".", "~", "_"))
    return (looks_like_path and path.rpartition("/")[2]) or path
