"""A fake Grafana that renders nothing.

It opens the same files as Grafana's image, as the same user and with the same restrictions. It
proxies /api/v1/... to the provisioned data source, so tests query Prometheus as panels do.
"""

import json
import os
import re
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

CONFIG_DIRECTORY = Path("/etc/grafana")


def read_provisioned_value(subdirectory, key):
    text = "".join(
        path.read_text()
        for path in (CONFIG_DIRECTORY / "provisioning" / subdirectory).glob("*.y*ml")
    )
    return re.search(rf"^\s*{key}: *\"?([^\s\"]+)", text, re.MULTILINE)[1]


class ProxyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 200, json.dumps({"dashboards": dashboard_uids}).encode()
        if self.path.startswith("/api/v1/"):
            try:
                body = urlopen(data_source_url + self.path, timeout=10).read()
            except HTTPError as error:
                status, body = error.code, error.read()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
assert (CONFIG_DIRECTORY / "grafana.ini").read_text()
assert Path(os.environ["GF_SECURITY_ADMIN_PASSWORD__FILE"]).read_text()
Path("/var/lib/grafana/grafana.db").touch()
data_source_url = read_provisioned_value("datasources", "url")
dashboard_paths = Path(read_provisioned_value("dashboards", "path")).glob("*.json")
dashboard_uids = sorted(json.loads(path.read_text())["uid"] for path in dashboard_paths)
ThreadingHTTPServer(("", 3000), ProxyHandler).serve_forever()
