"""`nif`, against servers on the loopback interface."""

import os
import shutil
import socket
import ssl
import subprocess
import time
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core import stages
from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench_baselines.external import Nif
from dcabench_baselines.external.base import LinkerError
from dcabench_baselines.external.nif import entity_id
from mock_service import Handler, serve

rdflib = pytest.importorskip("rdflib")
NIF = rdflib.Namespace("http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#")
DBR = "http://dbpedia.org/resource/"


def annotation(start, end, *names, rest=""):
    iris = " , ".join(f"<{name if ':' in name else DBR + name}>" for name in names)
    return f"[] nif:beginIndex {start} ; nif:endIndex {end} ; itsrdf:taIdentRef {iris} {rest} .\n"


def test_the_request_is_gerbils(server, load, document):
    linker = load(Nif, url=server.url)

    @settings(max_examples=30)
    @given(st.text(), st.text(min_size=1))
    def check(before, name):
        text = f'😀"\\\r\n{before}{name}'
        span = (len(text) - len(name), len(text))
        assert linker.link(document(text=text, spans=[span])) == [None]
        graph = rdflib.Graph().parse(data=server.seen[-1][2], format="turtle")
        (context,), (phrase,) = (
            graph.subjects(rdflib.RDF.type, NIF[k]) for k in ("Context", "Phrase")
        )
        assert str(graph.value(context, NIF.isString)) == text
        assert context.endswith(f"#char=0,{len(text)}")
        assert str(graph.value(phrase, NIF.anchorOf)) == name
        assert graph.value(phrase, NIF.referenceContext) == context
        offsets = [graph.value(phrase, NIF[key]) for key in ("beginIndex", "endIndex")]
        assert offsets == [
            rdflib.Literal(at, datatype=rdflib.XSD.nonNegativeInteger) for at in span
        ]

    check()
    path, headers, *_ = server.seen[-1]
    assert (path, headers["Accept"]) == ("/link", "application/x-turtle")
    assert headers["Content-Type"] == "application/x-turtle;charset=UTF-8"
    assert len({client for *_, client in server.seen}) == 1  # one connection


@pytest.mark.parametrize(
    ("answer", "entities"),
    [
        (annotation(8, 12, "K%C3%B6ln") + annotation(2, 7, "Paris"), ["Paris", "Köln"]),
        (annotation(2, 12, "Paris") + annotation(2, 6, "Paris"), [None, None]),
        (annotation(2, 7, "http://aksw.org/notInWiki/Paris"), [None, None]),
        (annotation(2, 7, "http://www.wikidata.org/entity/Q90", "Paris"), ["Paris", None]),
        (annotation(2, 7, "Troy") + annotation(2, 7, "Paris"), ["Troy", None]),
        (
            annotation(2, 7, "Troy", rest="; itsrdf:taConfidence 0.2")
            + annotation(2, 7, "Paris", rest='; itsrdf:taConfidence "0.7"^^xsd:double'),
            ["Paris", None],
        ),
        (
            "[] nif:beginIndex 2 ; nif:endIndex 7 ; "
            f"nif:annotationUnit [ itsrdf:taIdentRef <{DBR}Paris> ] .",
            ["Paris", None],
        ),
    ],
)
def test_answers_are_matched_by_span(server, load, document, answer, entities):
    server.act = lambda handler: handler.echo(answer)
    linker = load(Nif, kb=["Paris", "Köln"], url=server.url)
    with stages.recording() as seconds:
        assert linker.link(document(text="😀 Paris Köln", spans=[(2, 7), (8, 12)])) == entities
    assert list(seconds) == ["adapter", "linker"]


def test_raw_text_is_a_context_without_phrases(server, load):
    found = annotation(8, 12, "K%C3%B6ln") + annotation(2, 7, "http://aksw.org/notInWiki/Paris")
    server.act = lambda handler: handler.echo(found)
    linker = load(Nif, start="raw", url=server.url)
    assert linker.annotate("😀 Paris Köln") == [(8, 12, "Köln"), (2, 7, None)]
    graph = rdflib.Graph().parse(data=server.seen[-1][2], format="turtle")
    (context,) = set(graph.subjects())
    assert str(graph.value(context, NIF.isString)) == "😀 Paris Köln"


@pytest.mark.parametrize(
    ("iri", "known", "expected"),
    [
        ("https://en.wikipedia.org/wiki/New_York", [], "New_York"),
        (f"{DBR}New_York", ["New York"], "New York"),
        (f"{DBR}New_York", [f"{DBR}New_York"], f"{DBR}New_York"),
        (f"{DBR}NIL", [], None),
        ("urn:mine:MESH%3AD01", ["MESH:D01"], "MESH:D01"),
        ("urn:other:Paris", ["Paris"], "urn:other:Paris"),
    ],
)
def test_iris_become_ids(iri, known, expected):
    assert entity_id([iri], known, prefix="urn:mine:") == expected


def drip(start, drop):
    """An act that begins an answer, and goes on with it a little at a time until we hang up."""

    def act(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        for _ in range(3000):
            handler.wfile.write(drop)
            time.sleep(0.01)
        handler.server.outlasted = True

    return act


DRIPS = {
    "status": drip(b"HTTP/1.1 200 ", b"O"),
    "header": drip(b"HTTP/1.1 200 OK\r\nServer: ", b"x"),
    "interim answers": drip(b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    "body": drip(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", b" "),
    "chunk size": drip(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"0"),
    "trailers": drip(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"A: b\r\n"),
}


@pytest.mark.parametrize("part", DRIPS)
def test_the_timeout_bounds_an_answer_that_drips(server, load, document, part):
    server.act = DRIPS[part]
    with pytest.raises(LinkerError, match=r"within timeout=0\.2 s"):
        load(Nif, url=server.url, timeout=0.2).link(document())
    assert not server.outlasted


@pytest.fixture
def tls_server(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    yield from serve(context)


def test_https_has_the_same_bound_and_checks_the_certificate(
    tls_server, load, document, monkeypatch
):
    tls_server.act = lambda handler: handler.echo(annotation(0, 5, "Paris"))
    assert load(Nif, url=tls_server.url).link(document()) == ["Paris"]
    tls_server.act = DRIPS["header"]
    with pytest.raises(LinkerError, match=r"within timeout=0\.2 s"):
        load(Nif, url=tls_server.url, timeout=0.2).link(document())
    assert not tls_server.outlasted
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(LinkerError, match="certificate verify failed"):
        load(Nif, url=tls_server.url)


@pytest.mark.parametrize(
    ("act", "kind", "cause"),
    [
        (lambda h: h.reply(b"no\nmodel", 500), LinkerError, r"HTTP 500 .*plain: no \| model"),
        (lambda h: h.reply(b"", 307, Location="/other"), LinkerError, "HTTP 307"),
        (lambda h: h.rfile.read(1), LinkerError, "within timeout=0.5 s"),
        (Handler.hang_up, LinkerError, "closed connection"),
        (
            lambda h: h.reply(b"#", **{"Content-Length": 9, "Connection": "close"}),
            LinkerError,
            "IncompleteRead",
        ),
        (lambda h: h.reply(b"<html>Hello</html>"), WrongAnswerError, "Hello.*not Turtle"),
        (lambda h: h.reply(b""), WrongAnswerError, "no NIF document"),
        (lambda h: h.echo(annotation('"x"', 7, "A")), WrongAnswerError, "whole number"),
        (
            lambda h: h.echo(annotation(3, 8, "Paris", rest='; nif:anchorOf "Paris"')),
            WrongAnswerError,
            "not bytes or UTF-16",
        ),
    ],
)
def test_a_failure_gives_its_cause(server, load, document, act, kind, cause):
    server.act = act
    linker = load(Nif, url=server.url, timeout=0.5 if "timeout" in cause else 60)
    with pytest.raises(kind, match=cause):
        linker.link(document(text="😀 Paris .", spans=[(2, 7)]))


@pytest.mark.parametrize("framing", ["silent close", "chunks", "until close", "announced close"])
def test_any_framing_of_the_response(server, load, document, framing):
    def act(handler):
        body = handler.body + annotation(0, 5, "Paris").encode()
        head, body = {
            "silent close": (b"Content-Length: %d" % len(body), body),
            "announced close": (b"Connection: close\r\nContent-Length: %d" % len(body), body),
            "chunks": (b"Transfer-Encoding: chunked", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)),
            "until close": (b"Connection: close", body),
        }[framing]
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n%s" % (head, body))
        handler.close_connection = framing != "chunks"

    server.act = act
    linker = load(Nif, url=server.url)
    assert [linker.link(document()) for _ in range(3)] == [["Paris"]] * 3


def test_credentials_are_sent_and_never_quoted(server, load, document):
    server.act = lambda h: h.reply(f"{h.path} {h.headers['Authorization']} s@esame".encode(), 403)
    url = server.url.replace("//", "//ann:s%40esame@") + "?key=hunter2"
    with pytest.raises(LinkerError, match="HTTP 403") as raised:
        load(Nif, url=url).link(document())
    path, headers, *_ = server.seen[-1]
    token = b64encode(b"ann:s@esame").decode()
    assert (path, headers["Authorization"]) == ("/link?key=hunter2", f"Basic {token}")
    assert not any(secret in str(raised.value) for secret in ("hunter2", "esame", token))


def test_only_a_named_or_started_service_is_metered(server, load):
    remote, named = load(Nif, url=server.url), load(Nif, url=server.url, pid=os.getpid())
    assert "run= or pid=" in remote.unmetered
    assert (named.unmetered, named.pids) == ("", (os.getpid(),))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"url": ""}, "needs a service"),
        ({"url": "ann:hunter2@127.0.0.1/nif"}, "bad setting url"),
        ({"url": "http://ann:hunter2@/nif"}, "bad setting url"),
        ({"url": "http://127.0.0.1:hunter2/"}, "bad setting url"),
        ({"run": "cat", "pid": 1}, "only one"),
        ({"pid": 2**31 - 1}, "no process"),
    ],
)
def test_bad_settings(load, port, values, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        load(Nif, **{"url": f"http://127.0.0.1:{port}/"} | values)
    assert "hunter2" not in str(raised.value)


def test_nothing_listens(load):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(LinkerError, match="Connection refused"):
            load(Nif, url=f"http://127.0.0.1:{ours.getsockname()[1]}/", start_timeout=5)


@pytest.mark.parametrize("launch", ["{}", 'sh -c "sleep 0.2; {} &"'])
def test_a_started_service_frees_its_port(load, document, python, port, new_processes, launch):
    run = launch.format(python("examples/nif_service.py", port))
    for _ in range(2):
        linker = load(Nif, run=run, url=f"http://127.0.0.1:{port}/")
        assert linker.link(document(text='a "New" York', spans=[(2, 12)])) == ['"New"_York']
        assert not linker.unmetered
        del linker
        assert not new_processes()


def test_a_service_that_is_still_loading_is_waited_for(load, document, python, port, tmp_path):
    (tmp_path / "loading.py").write_text(
        "import runpy, sys\n"
        "parts = runpy.run_path(sys.argv[2])\n"
        "refusals = [503] * 3\n"
        "class Handler(parts['Handler']):\n"
        "    def do_POST(self):\n"
        "        self.send_error(refusals.pop()) if refusals else super().do_POST()\n"
        "parts['ThreadingHTTPServer'](('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()\n"
    )
    example = python("examples/nif_service.py").partition(" -S ")[2]
    run = f"{python(tmp_path / 'loading.py', port)} {example}"
    assert load(Nif, run=run, url=f"http://127.0.0.1:{port}/").link(document()) == ["Paris"]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("crash", "exited with code 3 before it was ready.*on fire"),
        ("hang", "not ready within start_timeout=2 s: Connection refused.*thinking"),
    ],
)
def test_a_service_that_does_not_start(load, python, port, new_processes, act, cause):
    run, limit = python("tests/external/scripted_program.py", act), 2 if act == "hang" else 60
    with pytest.raises(LinkerError, match=cause):
        load(Nif, run=run, url=f"http://127.0.0.1:{port}/", start_timeout=limit)
    assert not new_processes()


def test_a_started_service_that_dies(load, document, python, port, new_processes):
    linker = load(Nif, run=python("examples/nif_service.py", port), url=f"http://127.0.0.1:{port}/")
    next(one for one in new_processes() if one.ppid() != os.getpid()).kill()
    with pytest.raises(LinkerError, match=r"died of signal 9 .* document plain"):
        linker.link(document())


def test_another_server_on_the_port_is_not_timed_instead(server, load, monkeypatch):
    monkeypatch.setattr("dcabench_baselines.external.service.GRACE_S", -1)
    with pytest.raises(LinkerError, match="already listens"):
        load(Nif, run="cat", url=server.url)
