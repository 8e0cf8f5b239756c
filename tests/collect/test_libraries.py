import os

import psutil

from gputop.collect import libraries


def shared_objects(text):
    return {line[line.index("/") :] for line in text.splitlines() if "/lib" in line and ".so" in line}


def test_an_old_kernel_gives_the_same_libraries(monkeypatch):
    expected = shared_objects("\n".join(mapping.path for mapping in psutil.Process().memory_maps()))
    asked = shared_objects(libraries.loaded_files(os.getpid()).decode())
    monkeypatch.setattr(libraries, "PROCMAP_QUERY", 0xC06866FF)
    assert shared_objects(libraries.loaded_files(os.getpid()).decode()) == asked == expected != set()
