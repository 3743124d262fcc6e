"""A service for `http`, to copy. It serves the linker of command_program.py.

    dcabench sweep --methods http --set run='python examples/http_service.py 8765' \
        --set url=http://127.0.0.1:8765/
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from command_program import answer


def link(request: bytes) -> bytes:
    return json.dumps(answer(json.loads(request))).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps the connection open

    def do_POST(self) -> None:
        body = link(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
