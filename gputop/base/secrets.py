"""Masks the secrets in command lines. A secret is known by the name before it, or by its own shape."""

import re
from collections.abc import Sequence
from itertools import pairwise

MASK = "***"

_ALWAYS = ("password", "passwd", "passphrase", "secret", "authorization")
_LAST_WORDS = {"pwd", "pw", "credential", "credentials", "creds", "cookie", "notify", "webhook", "bearer", "jwt", "pat"}
_PAIRS = {("webhook", "url"), ("pass", "phrase"), ("api", "key"), ("secret", "key")}
_ABOUT_A_SECRET = {"file", "path", "dir", "env", "var", "name", "id", "type", "header", "length", "len", "dim", "size"}
_FORMS = {"value", "val", "string", "str", "text", "raw", "plain", "hex", "base", "b"}  # the last two as in b64
_SERVICES = {"ngrok", "wandb", "comet", "neptune", "openai", "anthropic", "telegram", "pushover", "kaggle", "login"}
_CHATS = {"slack", "discord", "teams", "mattermost", "ntfy", "feishu", "lark", "dingtalk", "wecom", "hook", "webhooks"}
_IN_URLS = {"sig", "signature", "key", "code"}
_SECRET_KEYS = {
    "api", "access", "secret", "private", "auth", "license", "account", "session", "master", "signing", "encryption",
    "client", "app", "subscription", "hf", "huggingface", "wandb", "openai", "anthropic", "aws", "comet", "ngc",
    "admin", "s3", "groq", "mistral", "gemini", "google", "azure", "cohere", "ssh", "deploy", "service",
}  # fmt: skip
_HARMLESS_BEFORE = {
    "token": {
        "eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "special", "image", "video", "audio",
        "max", "min", "num", "n", "per", "no", "first", "last", "next", "placeholder", "initializer", "class",
        "instance", "modifier",
    },
    "pass": {
        "num", "n", "max", "per", "one", "two", "single", "multi", "first", "second", "forward", "backward", "low",
        "high", "band", "by", "com", "sur",
    },
    "auth": {"no", "use", "disable", "enable", "skip", "require"},
}  # fmt: skip
_SWITCHES = ("true", "false", "none", "null")

# Most patterns are left for `re` to compile when they are first used, since most command lines need few of them.
_HINT = re.compile(
    r"token|key|pass|pw|pat\b|secret|cred|auth|cookie|notify|webhook|bearer|jwt|://|-u |user|"
    r"proxy|hf_|sk[-_]|gh._|github_|glpat|xox|akia|asia|aiza|nvapi|wandb_v|eyj|[a-z\d]{14}"
)
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_JOINED = r"(token|pass|keys?)$"  # as in `authtoken` and `dbpass`
_PLAIN_NAME = r"[+\w.-]{1,80}"
_NAME = r"""(?<![\w.-])([\w.-]{1,80})(?: ?= ?|\\?["'] ?: {0,4}|["']\] ?= ?|: ?(?!//)|(?<=\w) +(?![ -]))"""
_VALUE = r""""(?:[^"\\]|\\.){0,4096}"?|'[^']*'?|\[[^\]]*\]?|\{[^}]*\}?|\S+"""
_VALUE_IN_URL = r"""[^\s"'&]+"""
_NEXT_WORD = r" +(\S+)"
_HEADER_VALUE = r"""["']?[^\s"']+(?: [^\s"'-][^\s"']*)*"""
# What ends an option's several values: another option, a shell's operator, a setting, a model's name or a file.
_NO_VALUE = (
    r"[-;|&<>]|\d>|[+\w.-]{1,80}=[^=]|[a-z][a-z-]{1,30}/[A-Z][a-z][\w.]{0,30}-"
    r"|.*\.(?:py|sh|ya?ml|json|toml|csv|txt|pt|ckpt)$"
)
_RANDOM = r"(?![/.~])(?=[\w+=/-]{0,60}(?:\d|(?:[a-z][A-Z].{0,3}){4}))[\w+=/-]{0,60}[A-Za-z0-9]{14}"
_SHAPES = (
    r"(?P<user>://(?![\w.-]{1,200}:\d{2,5}[/?][a-z\d/._-]{0,200}@)[^/\s:\[]{0,256}:)(?:(?!://)\S){1,512}(?=@)",
    r"(?P<scheme>://)[\w-]{20,256}(?=@)",
    r"(?P<hook>https?://(?:hooks\.slack\.com/\w{1,12}|hooks\.[\w.-]{1,80}|[^\s\"'?]{1,200}?/(?:web)?hook(?:s|b2)?)/)"
    r"[\w/@%-]{16,}",
    r"(?P<topic>https?://(?:ntfy\.[\w.-]{1,80}|hc-ping\.com)/)[\w/-]+",
    r"(?P<command>\b(?:wandb login(?: --relogin)?|ngrok (?:config add-)?authtoken) )\w[\w-]{15,}",
    r"(?P<bot>/bot\d{5,12}:)[\w-]{6,}",
    r"(?P<bearer>\b[Bb]earer )[^\s\"']+",
    r"(?P<login> (?:-u|--user|--proxy|--proxy-user)[ =][A-Za-z][\w.@-]{0,80}:)(?![a-z]+\b)\S+",
    r"(?<![A-Za-z0-9])(?:hf_(?=\w{30})|gsk_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|nvapi-|wandb_v1_|AIza)"
    r"(?=[\w-]{0,60}[A-Z\d])(?=[\w-]{0,60}[A-Za-z0-9]{12})[\w-]{16,}",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*",
)
_CANDIDATE = r"(?<![\w+/.~-])(?:https?://[^\s\"']+|[\w+][\w+/-]{19,}(?![\w+/-]|\.\w)(?:==?(?![\w\"']))?)"
_IN_A_URL = r"(?<=[/=])[\w-]{20,}(?![\w-]|\.\w)"
_RUN = r"[A-Za-z0-9]{14,}"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_READABLE = r"\d{2,}|(?i:(?=.*[aeiouy])(?!.*(?:[^aeiouy]{4}|q[^uw]|j[^aeiouy])))[A-Za-z][a-z]{3,}"
_KEY = r"[\w-]{0,40}?(?=[A-Za-z]{0,40}\d)[A-Za-z0-9]{16}[\w-]*(?![\w./-])"
SHORTEST_TOKEN = 24  # shorter ones cannot be told from names such as Llama3SFTv2Lr2e5Bs128
LONGEST_MEAN_PIECE = 3.4  # random letters and digits change their kind after about two
MOST_READABLE = 0.4  # by chance, a sixth of them are in pieces that look like words or numbers


def masked(arguments: Sequence[str]) -> str:
    """Joins the arguments into one line, with `***` for each value that is plainly a secret."""
    if not _HINT.search((line := " ".join(arguments)).lower()):
        return line
    kept: list[str] = []
    option, values = "", 0
    for argument in arguments:
        is_first_value = not values and not argument.startswith("--")
        if option and (is_first_value or not re.match(_NO_VALUE, argument)) and _is_secret(option, argument):
            kept.append(MASK)
            values += 1
            continue
        # A rewritten title and the script of `sh -c` are whole command lines, in which a space ends a value.
        is_line = len(arguments) == 1 or (option.endswith("c") and not option.startswith("--"))
        name, _, value = argument.partition("=")
        is_setting = value and re.fullmatch(_PLAIN_NAME, name) and not (is_line and " " in value)
        kept.append(f"{name}={MASK}" if is_setting and _is_secret(name, value) else _masked_within(argument))
        is_option = argument.startswith("-") or ("." in argument and argument.isupper())  # as in `--opts A.KEY value`
        option, values = argument if is_option and re.fullmatch(_PLAIN_NAME, argument) else "", 0
    line = re.sub(
        "|".join(_SHAPES), lambda shape: (shape[shape.lastgroup] if shape.lastgroup else "") + MASK, " ".join(kept)
    )
    return re.sub(_CANDIDATE, lambda word: _without_random(word[0]), line)


def _without_random(word: str) -> str:
    """Masks a word that looks random, or only such parts of a URL. A path stays, unless it can only be base64."""
    if "://" in word:
        return re.sub(_IN_A_URL, lambda part: MASK if _is_random(part[0]) else part[0], word)
    folder, slash, _ = word.partition("/")
    if slash and (re.search(r"[-_]", word) or re.fullmatch(r"[A-Z]?[a-z]{3,}\d*", folder)):
        return word
    return MASK if _is_random(re.sub(r"[+/]", "", word)) else word


def _is_random(word: str) -> bool:
    """Whether a word mixes both cases in short, unreadable pieces. A hash or a UUID has only one case."""
    pieces = re.findall(_PIECE, word)
    text = "".join(pieces)
    if len(text) < SHORTEST_TOKEN or not any(run not in (run.lower(), run.upper()) for run in re.findall(_RUN, word)):
        return False
    readable = sum(len(piece) for piece in pieces if re.fullmatch(_READABLE, piece))
    return len(text) <= LONGEST_MEAN_PIECE * len(pieces) and readable < MOST_READABLE * len(text)


def _masked_within(text: str) -> str:
    parts, done = [], 0
    for name in re.finditer(_NAME, text):
        if name.start() >= done and (end := _end_of_secret(name, text)):
            parts += [text[done : name.end()], MASK]
            done = end
    return "".join([*parts, text[done:]])


def _end_of_secret(name: re.Match[str], text: str) -> int | None:
    """Returns where the value after this name ends if it is a secret, and else None."""
    is_in_url = text[name.start() - 1 : name.start()] in ("?", "&") and name[0].endswith("=")
    is_spaced = name[0].rstrip() == name[1]
    if is_spaced and not name[1].startswith("-"):  # prose
        return None
    is_signature = is_in_url and name[1].lower().rpartition("-")[2] in _IN_URLS
    if not (is_signature or _is_secret(name[1], text[name.end() : name.end() + 80].partition(" ")[0])):
        return None
    is_header = name[0].rstrip() == f"{name[1]}:" and name[1].lower().endswith(("cookie", "authorization"))
    form = _VALUE_IN_URL if is_in_url else _HEADER_VALUE if is_header else _VALUE
    if (value := re.compile(form).match(text, name.end())) is None:
        return None
    end = value.end()
    while is_spaced and text[end - 1] not in ";\"'" and (word := re.compile(_NEXT_WORD).match(text, end)):
        if re.match(_NO_VALUE, word[1]):
            break
        end = word.end()
    return end


def _is_secret(name: str, value: str) -> bool:
    """Whether the name is that of a secret. Its last word decides, so `--max-tokens` and `--token-file` are none."""
    words = [part for word in re.findall(_WORD, name) for part in re.split(_JOINED, word.lower()) if part]
    while words and words[-1] in _FORMS:
        words.pop()
    before, last = ["", "", *words][-2:]
    if value.lower() in _SWITCHES or last in _ABOUT_A_SECRET:
        return False
    if last.endswith(_ALWAYS) or last in _LAST_WORDS or not _PAIRS.isdisjoint(pairwise(words)):
        return True
    if value.startswith(("http://", "https://")) and not _CHATS.isdisjoint(words):
        return True
    if re.match(_KEY, value) and (last in _SERVICES or not {"token", "secret", "password"}.isdisjoint(words)):
        return True
    if last in ("key", "keys"):
        return before in _SECRET_KEYS or name == "--key" or bool(re.match(_RANDOM, value))
    if last in ("tokens", "passwords", "secrets"):
        return last != "tokens" or before in _SECRET_KEYS
    return last in _HARMLESS_BEFORE and before not in _HARMLESS_BEFORE[last] and name != "-pass"
