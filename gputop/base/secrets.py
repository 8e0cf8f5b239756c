"""Command lines without their secrets."""

import re
from collections.abc import Sequence

MASK = "***"

_SECRET_WORDS = {
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "apikey",
    "credentials",
    "authorization",
    "notify",
    "webhook",
}
_SECRET_KEYS = {"api", "access", "secret", "private", "auth", "license", "wandb", "openai", "account"}
_VOCABULARY = {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "special", "image"}
_AMOUNTS = {"max", "min", "num", "per", "no", "first", "last", "next", "placeholder", "initializer"}
_HINT = re.compile(r"token|key|pass|pwd|secret|credential|auth|notify|webhook|bearer|://|hf_|sk-|ghp_", re.IGNORECASE)
_NAME = re.compile(r"""(?<![\w.-])([\w.-]{1,80})(?:=|["']: ?|: |(?<=\w) +(?![ -]))""")
_VALUE = re.compile(r""""[^"]*"?|'[^']*'?|(?:Basic |Bearer )?[^\s"'&]+""")
_BARE_SECRET = re.compile(
    r"(://[^/\s:@]{0,256}:)[^/\s]{1,512}(?=@)"
    r"|(://)\w{20,256}(?=@)"
    r"|(\bBearer )[^\s\"']+"
    r"|\b(?:hf_|ghp_|sk-)(?=[\w-]{0,60}[A-Z])[\w-]{30,}"
)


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
    for name in _NAME.finditer(text):
        is_prose = not name[1].startswith("-") and text[name.end(1)] == " "
        if name.start() < done or is_prose or not _is_secret(name[1]):
            continue
        if value := _VALUE.match(text, name.end()):
            parts += [text[done : name.end()], MASK]
            done = value.end()
    return _BARE_SECRET.sub(rf"\1\2\3{MASK}", "".join([*parts, text[done:]]))


def _is_secret(name: str) -> bool:
    """By the last word, so that `--tokenizer`, `--max-tokens`, `--eos-token` and `--token-file` are not."""
    *before, last = re.findall(r"[A-Z]?[a-z\d]+|[A-Z\d]+", name) or [""]
    earlier, last = {word.lower() for word in before}, last.lower()
    if last == "token":
        return not earlier & (_VOCABULARY | _AMOUNTS)
    return bool(earlier & _SECRET_KEYS) if last in ("key", "keys") else last in _SECRET_WORDS
