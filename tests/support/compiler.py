"""Compiles the tests' C once, into build/."""

import hashlib
import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / "build" / "tests"


def compiled(source, *flags):
    digest = hashlib.sha256(repr((source, flags)).encode()).hexdigest()
    binary = CACHE / digest[:16]
    if not binary.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Parallel test workers may compile the same thing; none must see half a file.
        draft = binary.with_suffix(f".{os.getpid()}")
        command = ["cc", "-O1", "-Wall", "-pthread", *flags, "-o", draft, "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        draft.replace(binary)
    return binary
