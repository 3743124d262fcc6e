"""A web service on the loopback interface that does what a test says."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Answers the probe, and leaves other requests to the server's `act`."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.path, self.headers, self.body, self.client_address))
        if b"Ready?" not in self.body:
            self.server.act(self)
        elif self.body.startswith(b"{"):
            self.reply(b'{"entities": [], "mentions": []}')
        else:
            self.echo()

    def echo(self, more=""):
        self.reply(self.body + more.encode())

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *_):
        pass


def serve(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as one:
        if tls:
            one.socket = tls.wrap_socket(one.socket, server_side=True)
        one.url = f"{'https' if tls else 'http'}://127.0.0.1:{one.server_port}/link"
        one.seen, one.act, one.outlasted = [], Handler.echo, False
        one.handle_error = lambda *_: None
        threading.Thread(target=one.serve_forever, args=[0.01]).start()
        yield one
        one.shutdown()
