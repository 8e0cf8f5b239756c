import pytest

from tests.support import programs


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_is_a_skip_but_in_ci_a_failure(monkeypatch, ci, outcome):
    monkeypatch.setattr(programs, "installed", lambda name: None)
    monkeypatch.setenv("CI", ci)

    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="openssh-server") as raised:
        programs.required("sshd")

    assert raised.type is outcome
