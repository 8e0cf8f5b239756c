"""Command lines: what a person calls the job, and the line without its secrets."""

import re
from collections.abc import Sequence

MASK = "***"
MPS_SERVER = "nvidia-cuda-mps-server"

_INTERPRETER = re.compile(r"(i?python|pypy)[\d.]*[a-z]?")
_OPTIONS_WITH_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_SECRET_WORDS = {"password", "passwd", "pwd", "passphrase", "secret", "apikey", "credentials", "authorization"}
_SECRET_KEYS = {"api", "access", "secret", "private", "auth", "license", "wandb", "openai", "account"}
_VOCABULARY = {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "special", "image"}
_AMOUNTS = {"max", "min", "num", "per", "no", "first", "last", "next", "placeholder", "initializer"}
_HINT = re.compile(r"token|key|pass|pwd|secret|credential|auth|bearer|://|hf_|sk-|ghp_", re.IGNORECASE)
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"'&]+)"""
_NAMED_VALUE = re.compile(rf"""(?<![\w.-])(?P<name>[\w.-]{{1,80}})(?:=|["']: ?|(?<=\w) +(?!-))(?={_VALUE})""")
_BARE_SECRET = re.compile(
    r"(://[^/\s:@]*:)[^/\s]+(?=@)|(\bBearer +)[^\s\"']+|\b()(?:hf_|ghp_|sk-)(?=[\w-]*[A-Z])[\w-]{30,}"
)


def job_name(arguments: Sequence[str]) -> str:
    """'train.py' for `/opt/venv/bin/python -u src/train.py --lr 1`."""
    words = _words(arguments)
    return _base_name(words[_job_position(words)]) if words else ""


def short_command(command: str) -> str:
    """'train.py --lr 1' for the same."""
    words = command.split(" ")
    position = _job_position(words)
    return " ".join([_base_name(words[position]), *words[position + 1 :]])


def is_python(command: str) -> bool:
    program = _base_name(command.partition(" ")[0])
    return bool(_INTERPRETER.fullmatch(program)) or program.endswith(".py")


def masked(arguments: Sequence[str]) -> str:
    """The arguments as one line, less the values that are plainly secrets."""
    if not _HINT.search(line := " ".join(arguments)):
        return line
    kept = []
    follows_secret_option = False
    for argument in arguments:
        name, equals, value = argument.partition("=")
        secret_option = name.startswith("-") and " " not in name and _is_secret(name)
        if follows_secret_option and not argument.startswith("--"):
            kept.append(MASK)
        elif secret_option and value:
            kept.append(f"{name}={MASK}")
        else:
            kept.append(_masked_within(argument))
        follows_secret_option = secret_option and not equals
    return " ".join(kept)


def _masked_within(text: str) -> str:
    """One argument can hold a whole command line: `sh -c`, or a process that rewrote its title."""
    parts, done = [], 0
    for match in _NAMED_VALUE.finditer(text):
        is_prose = not match["name"].startswith("-") and text[match.end("name")] == " "
        if match.start() >= done and not is_prose and _is_secret(match["name"]):
            parts += [text[done : match.end()], MASK]
            done = match.end("value")
    return _BARE_SECRET.sub(rf"\1\2\3{MASK}", "".join([*parts, text[done:]]))


def _is_secret(name: str) -> bool:
    """By the last word, so that `--tokenizer`, `--max-tokens`, `--eos-token` and `--token-file` are not."""
    *before, last = re.findall(r"[A-Z]?[a-z\d]+|[A-Z\d]+", name) or [""]
    earlier, last = {word.lower() for word in before}, last.lower()
    if last == "token":
        return not earlier & (_VOCABULARY | _AMOUNTS)
    return bool(earlier & _SECRET_KEYS) if last in ("key", "keys") else last in _SECRET_WORDS


def _words(arguments: Sequence[str]) -> Sequence[str]:
    """A rewritten title is one argument with spaces."""
    return arguments[0].split(" ") if len(arguments) == 1 else arguments


def _job_position(words: Sequence[str]) -> int:
    if not _INTERPRETER.fullmatch(_base_name(words[0])):
        return 0
    for position, word in enumerate(words[1:], 1):
        if word in ("-c", "-"):
            break
        if word and not word.startswith("-") and words[position - 1] not in _OPTIONS_WITH_A_VALUE:
            return position
    return 0


def _base_name(path: str) -> str:
    looks_like_path = path[:1].isalnum() or path.startswith(("/", ".", "~", "_"))
    return (looks_like_path and path.rpartition("/")[2]) or path
