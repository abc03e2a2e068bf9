#!/usr/bin/env python3
"""Runs Chancery, an Envoy and a demo backend, until Ctrl-C."""

from __future__ import annotations

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import tools

EXAMPLE = tools.ROOT / "examples/quickstart"
# A copy, so that trying things out leaves the example as it is.
FOLDER = tools.ROOT / "quickstart"


class Echo(BaseHTTPRequestHandler):
    """Answers with the request that it got."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        body = f"{self.command} {self.path}\n{self.headers}".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Envoy logs each request already."""


def free_port(preferred: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", preferred))
        except OSError:
            probe.bind(("", 0))
        return int(probe.getsockname()[1])


def build() -> Path:
    print("Building Chancery. The first time takes a few minutes.", flush=True)
    messages = tools.output(
        "cargo", "build", "--locked", "--message-format=json-render-diagnostics"
    )
    artifacts = [json.loads(line).get("executable") for line in messages.splitlines()]
    return Path(next(path for path in artifacts if path))


def copy_example(ports: dict[str, int]) -> None:
    FOLDER.mkdir(exist_ok=True)
    for source in EXAMPLE.iterdir():
        text = re.sub(r"(?<=port: )\d+", lambda port: str(ports[port[0]]), source.read_text())
        # The route is the user's to edit, and stays as they left it.
        if source.name != "route.yaml" or not (FOLDER / source.name).exists():
            (FOLDER / source.name).write_text(text)


def wait_until_listening(url: str, server: subprocess.Popen[bytes]) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        try:
            direct.open(url, timeout=5).close()
            return
        except urllib.error.HTTPError:
            return
        except OSError:
            time.sleep(0.1)
    sys.exit("Chancery has stopped; its log above says why.")


def main() -> None:
    envoy, chancery = tools.find("envoy"), build()
    backend = ThreadingHTTPServer(("127.0.0.1", free_port(8081)), Echo)
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    gateway, xds, admin = free_port(8080), free_port(18000), free_port(19000)
    copy_example({"8080": gateway, "8081": backend.server_port})

    addresses = [f"--xds-address=127.0.0.1:{xds}", f"--admin-address=127.0.0.1:{admin}"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = subprocess.Popen(
        [chancery, "serve", FOLDER, "--envoy", "--envoy-path", envoy, *addresses]
    )
    try:
        url = f"http://127.0.0.1:{gateway}/"
        wait_until_listening(url, server)
        print(f"\nTry:    curl {url}")
        print(f"Edit:   {FOLDER / 'route.yaml'}")
        print(f"Status: {chancery} status {addresses[1]}")
        print(f"Page:   http://127.0.0.1:{admin}/")
        print("Stop:   Ctrl-C\n", flush=True)
        sys.exit(server.wait())
    except KeyboardInterrupt:
        pass
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
