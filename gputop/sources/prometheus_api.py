"""Instant queries to a Prometheus server."""

import base64
import json
import math
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from gputop.base.errors import UsageError
from gputop.base.units import GIB
from gputop.formats import Unreadable
from gputop.formats.to_metrics import Series

TOKEN, USER, PASSWORD = (f"GPUTOP_PROMETHEUS_{part}" for part in ("TOKEN", "USER", "PASSWORD"))
LARGEST_ANSWER, LONGEST_ANSWER_SECONDS = GIB, 120
SLOW_SERVER_TIMEOUTS, PROBE_SECONDS = 6, 1
QUERY_PATH = "/api/v1/query"
NOT_PROMETHEUS = "its answer is not that of Prometheus's API, so the URL may be wrong"
RESULTS, BETWEEN = re.compile(r'"result"\s*:\s*\['), re.compile(r"[\s,]*")


class _Silence(Unreadable):
    """The server has said nothing in time."""


class PrometheusApi:
    """`url` has no credentials in it, and no message has any."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise UsageError("--prometheus takes a URL such as http://prometheus:9090")
        self.host = parts.netloc.rpartition("@")[2]
        self.url = f"{parts.scheme}://{self.host}{parts.path.rstrip('/').removesuffix(QUERY_PATH)}"
        self._timeout = timeout
        self._is_slow = False
        token = os.environ.get(TOKEN, "").strip()
        user = unquote(parts.username or "") or os.environ.get(USER, "")
        password = unquote(parts.password or "") or os.environ.get(PASSWORD, "")
        basic = base64.b64encode(os.fsencode(f"{user}:{password}")).decode() if user else ""
        if not (token.isascii() and token.isprintable()):
            raise UsageError(f"{TOKEN} holds letters that a header cannot")
        self._authorization = f"Bearer {token}" if token else f"Basic {basic}" if user else None
        self._secrets = [secret for secret in (token, basic, password) if secret]

    def query(self, expression: str, if_slow: str | None = None) -> Iterator[Series]:
        """Series whose value is no number are left out. Raises `Unreadable`."""
        answer = self._fetch_patiently(expression, if_slow or expression)
        if not (start := RESULTS.search(answer, 0, 4096)):
            raise Unreadable(self._error_in(answer) or NOT_PROMETHEUS)
        try:
            for result in _elements(answer, start.end()):
                labels, value = result["metric"], float(result["value"][1])
                if math.isfinite(value):
                    yield Series(labels.get("__name__", ""), labels, value)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Unreadable(NOT_PROMETHEUS) from None

    def _fetch_patiently(self, expression: str, if_slow: str) -> str:
        """Prometheus is silent until it has the whole answer. So one that proves to be alive gets more time."""
        if not self._is_slow:
            try:
                return self._fetch(expression, self._timeout)
            except _Silence:
                if not self._is_alive():
                    raise
                self._is_slow = True
        return self._fetch(if_slow, SLOW_SERVER_TIMEOUTS * self._timeout)

    def _is_alive(self) -> bool:
        with suppress(Unreadable):
            return bool(self._fetch("1", min(self._timeout, PROBE_SECONDS)))
        return False

    def _fetch(self, expression: str, seconds: float) -> str:
        request = Request(
            f"{self.url}{QUERY_PATH}?{urlencode({'query': expression})}", headers={"Accept-Encoding": "gzip"}
        )
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                with urlopen(request, timeout=seconds) as response:
                    return _body(response)
            except HTTPError as error:
                raise Unreadable(self._refusal(error)) from None
        except (OSError, HTTPException, ValueError, zlib.error) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, TimeoutError):
                raise _Silence(f"no answer within {seconds:g} s") from None
            raise Unreadable(self._without_secrets(getattr(cause, "strerror", None) or str(cause))) from None

    def _refusal(self, error: HTTPError) -> str:
        if error.code in (401, 403):
            advice = "it refused the credentials" if self._authorization else f"set {TOKEN}, or {USER} and {PASSWORD}"
            return f"HTTP {error.code}: {advice}"
        if error.code == 404:
            return f"HTTP 404: it has no {QUERY_PATH}, so the URL is wrong"
        return f"HTTP {error.code}: {self._error_in(_body(error)) or self._without_secrets(str(error.reason))}"

    def _error_in(self, answer: str) -> str | None:
        try:
            return f"Prometheus says: {self._without_secrets(str(json.loads(answer[:100_000])['error']))}"
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _body(response: Any) -> str:
    unzip = zlib.decompressobj(31) if response.headers.get("Content-Encoding") == "gzip" else None
    body, deadline = bytearray(), time.monotonic() + LONGEST_ANSWER_SECONDS
    while chunk := response.read1(1 << 16):
        if time.monotonic() > deadline:
            raise Unreadable(f"its answer took more than {LONGEST_ANSWER_SECONDS} s")
        body += unzip.decompress(chunk) if unzip else chunk
        if len(body) > LARGEST_ANSWER:
            raise Unreadable("its answer is larger than 1 GiB")
    return body.decode(errors="replace")


def _elements(text: str, position: int) -> Iterator[Any]:
    """One at a time: parsing a cluster's answer in one call would keep the screen's thread waiting for a second."""
    decode = json.JSONDecoder().raw_decode
    while text[(position := BETWEEN.match(text, position).end())] != "]":  # type: ignore[union-attr]
        element, position = decode(text, position)
        yield element
