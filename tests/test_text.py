import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputop.base import secrets, text
from gputop.base.errors import UsageError
from gputop.base.units import parse_seconds

ANY_TEXT = st.text(st.characters() | st.sampled_from(" \x1b\x9b\n\u202e\ufe0f\u3000训\udce9"))


@given(ANY_TEXT)
def test_printable_text_has_no_control_and_the_same_width(words):
    safe = text.printable(words)
    assert not any(unicodedata.category(letter).startswith("C") for letter in safe)
    assert text.width(safe) == text.width(words)


@given(ANY_TEXT, st.integers(0, 30))
def test_clipped_text_fits(words, cells):
    assert text.width(text.clip(words, cells)) <= cells


@given(ANY_TEXT, st.integers(2, 30))
def test_wrapping_fits_and_loses_only_spaces(words, cells):
    lines = text.wrap(words, cells)
    assert max(map(text.width, lines)) <= cells
    assert "".join(lines).replace(" ", "") == words.replace(" ", "")


@given(
    st.sampled_from(["--token", "--hf_token", "--api-key", "--wandbApiKey", "--db-password", "--client_secret"]),
    st.sampled_from(["=", " "]),
    st.from_regex(r"Z[A-Za-z0-9/+]{8,30}", fullmatch=True),
    st.booleans(),
)
def test_a_secret_is_masked_however_it_is_passed(option, separator, secret, through_a_shell):
    line = f"python train.py {option}{separator}{secret} --lr 1"
    shown = secrets.masked(["sh", "-c", line] if through_a_shell else line.split(" "))
    assert shown.endswith(line.replace(secret, secrets.MASK))


@pytest.mark.parametrize(
    ("argument", "shown"),
    [
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: ***"),
        ("https://0123456789abcdef0123456789@example.org/a.git", "https://***@example.org/a.git"),
        ("ssh://git@example.org:22/a.git", "ssh://git@example.org:22/a.git"),
        ('{"api_key": "abc def", "n": 1}', '{"api_key": ***, "n": 1}'),
        ("--eos-token=</s>", "--eos-token=</s>"),
        ("--token-file=/run/a", "--token-file=/run/a"),
    ],
)
def test_secrets_within_an_argument(argument, shown):
    assert secrets.masked([argument]) == shown


@pytest.mark.parametrize(("typed", "seconds"), [("90", 90), ("90s", 90), ("10m", 600), ("2 H", 7200), (".5", 0.5)])
def test_times(typed, seconds):
    assert parse_seconds(typed) == seconds


@pytest.mark.parametrize("typed", ["", "nan", "inf", "-1", "1e400", "5 parsecs", "9" * 400, "٣"])
def test_what_is_no_time(typed):
    with pytest.raises(UsageError):
        parse_seconds(typed)
