"""A service for `nif`, to copy. It links each mention to the Wikipedia page of the same name.

    dcabench sweep --methods nif --set run='python examples/nif_service.py 8765' \
        --set url=http://127.0.0.1:8765/

To need only the standard library, it finds the mentions by a pattern that fits dcabench's requests.
A service for other clients should use an RDF parser.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

MENTION = re.compile(r'^(<.*>)\n.*nif:Phrase ;\n.*\n.*\n +nif:anchorOf (".*")\^\^', re.MULTILINE)
TEXT = re.compile(r'nif:isString (".*")\^\^')
NAME = re.compile(r"\b[A-Z]\w+( [A-Z]\w+)*")


def link(mention: str) -> str:
    return "http://en.wikipedia.org/wiki/" + quote(mention.replace(" ", "_"))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps the connection open

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        links = [
            f"{resource} itsrdf:taIdentRef <{link(json.loads(anchor))}> .\n"
            for resource, anchor in MENTION.findall(request)
        ] or [  # no mention was given, so it finds them
            f"[] nif:beginIndex {name.start()} ; nif:endIndex {name.end()} ; "
            f"itsrdf:taIdentRef <{link(name[0])}> .\n"
            for name in NAME.finditer(json.loads(TEXT.findall(request)[0]))
        ]
        body = "".join([request, *links]).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/x-turtle")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
