"""A linker that answers for a while and then breaks.

`breaking_service.py FAULT` is a program for `command`, and with a PORT a service for `http`.
"""

import itertools
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HEALTHY = 25  # answers, which is past every warm-up
_numbers = itertools.count(1)


def reply(request, fault):
    if next(_numbers) > HEALTHY:
        if "MADE_UP_LOG" in os.environ:
            Path(os.environ["MADE_UP_LOG"]).touch()
        if fault == "hangs":
            time.sleep(600)
        if fault == "dies":
            print("the model is on fire", file=sys.stderr, flush=True)
            os._exit(3)
        if fault == "garbage":
            return b"<html>busy</html>"
    return json.dumps({"entities": [None] * len(json.loads(request)["mentions"])}).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = reply(self.rfile.read(int(self.headers["Content-Length"])), sys.argv[1])
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[2:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
    for line in sys.stdin:
        print(reply(line, sys.argv[1]).decode(), flush=True)
