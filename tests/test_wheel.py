import subprocess
import sys

from tests.support.compiler import CHECKOUT


def test_an_installed_wheel_is_complete_and_runs_outside_the_checkout(machine):
    target = machine.site_packages
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, CHECKOUT]
    subprocess.run(install, check=True)
    machine.environment["PYTHONPATH"] = str(target)

    assert (target / "gputop" / "py.typed").exists()
    assert (target / "gputop" / "snapshot.schema.json").exists()
    assert not (target / "tests").exists()
    assert machine.run_python("import gputop; print(gputop.__file__)").startswith(str(target))
    terminal = machine.terminal("--demo", program=[target / "bin" / "gputop"])
    terminal.wait_for("TensorFlow")
