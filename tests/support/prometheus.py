"""A real Prometheus on 127.0.0.1."""

import json
import re
import subprocess
from urllib.parse import urlencode

from tests.support.waiting import wait_until
from tests.support.web import fetch

QUERY_COUNTERS = re.compile(r'^prometheus_http_requests_total\{.*handler="/api/v1/query.*\} (\S+)$', re.MULTILINE)


def scrape_job(name, addresses):
    """Scrapes each host's address. The page is asked for as `/metrics?host=NAME`, so one server can play many."""
    targets = [
        {"targets": [address], "labels": {"instance": host, "__param_host": host}}
        for host, address in addresses.items()
    ]
    return {"job_name": name, "static_configs": targets}


class Prometheus:
    def __init__(self, program, directory, jobs=(), *, scrape_seconds=3):
        """A scrape also times out after `scrape_seconds`, so less is too little on a loaded machine."""
        directory.mkdir(exist_ok=True)
        configuration = {"global": {"scrape_interval": f"{scrape_seconds}s"}, "scrape_configs": list(jobs)}
        (directory / "prometheus.yml").write_text(json.dumps(configuration))
        self._log = directory / "log"
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"
        with self._log.open("w") as log:
            self._process = subprocess.Popen([program, *flags], cwd=directory, stdin=subprocess.DEVNULL, stderr=log)
        try:
            self.url = f"http://{self._logged(r'Listening on.* address=([0-9.]+:[1-9][0-9]*)')[1]}"
            self._logged("Server is ready")
        except BaseException:
            self.close()
            raise

    def close(self):
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        return json.loads(fetch(f"{self.url}/api/v1/query?{urlencode({'query': expression})}"))["data"]["result"]

    def wait_for(self, expression, **patience):
        """Until the expression has a result."""
        wait_until(lambda: self.query(expression), lambda: f"never true: {expression}", pause=0.2, **patience)

    def queries_answered(self):
        return round(sum(map(float, QUERY_COUNTERS.findall(fetch(f"{self.url}/metrics")))))

    def _logged(self, pattern):
        return wait_until(lambda: re.search(pattern, self._log.read_text()), self._log.read_text)
