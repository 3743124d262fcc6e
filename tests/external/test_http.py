"""`http`, against servers on the loopback interface. test_nif.py covers what the two share."""

import json
import os
import sys
import timeit

import pytest

from dcabench import evaluate_checkpoint
from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.settings import make_settings, parse_assignments, stored_settings
from dcabench_baselines.external import Http
from dcabench_baselines.external.base import LinkerError
from mock_service import Handler


def answering(body):
    return lambda handler: handler.reply(body)


def test_the_request_is_commands(server, load, document):
    server.act = answering(b'\xef\xbb\xbf{"entities": ["urn:x:K%C3%B6ln", "a%20b", null]}\r\n')
    linker = load(Http, url=server.url, prefix="urn:x:")
    sent = document(text="😀 Köln a b", spans=[(2, 6), (7, 8), (9, 10)])
    assert linker.link(sent) == ["Köln", "a%20b", None]
    _, headers, body, _ = server.seen[-1]
    assert headers["Content-Type"] == "application/json"
    request = json.loads(body)
    assert (request["id"], request["text"]) == ("plain", sent.text)
    assert [one["text"] for one in request["mentions"]] == ["Köln", "a", "b"]


def test_raw_text_is_sent_alone(server, load):
    answer = [{"start": 2, "end": 6, "entity": "x:Köln"}, {"start": 0, "end": 1, "entity": None}]
    server.act = answering(json.dumps({"mentions": answer}).encode())
    linker = load(Http, start="raw", url=server.url, prefix="x:")
    assert linker.annotate("😀 Köln") == [(2, 6, "Köln"), (0, 1, None)]
    assert [list(json.loads(body)) for _, _, body, _ in server.seen] == [["id", "text"]] * 2


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ('{"entities": [null]}', 'missing .*mentions.*valid: {"mentions"'),
        ('{"mentions": [{"start": "0", "end": 4, "entity": "A"}]}', "got `str`"),
        ('{"mentions": [{"start": 0, "end": 4, "id": "A"}]}', "missing .*entity"),
        ('{"mentions": [{"start": 0, "end": 999, "entity": "A"}]}', "from 0 to 999"),
        ('{"mentions": [{"start": -1, "end": 4, "entity": "A"}]}', "from -1 to 4"),
    ],
)
def test_a_bad_span_gives_its_cause(server, workload, answer, cause):
    server.act = answering(answer.encode())
    with pytest.raises(WrongAnswerError, match=cause):
        evaluate_checkpoint(
            method="http", workload=f"jsonl:{workload}", input="raw", settings={"url": server.url}
        )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can acknowledge at once")
def test_a_simple_server_does_not_wait_for_a_delayed_acknowledgement(server, load, document):
    server.act = answering(b'{"entities": [null]}')
    linker = load(Http, url=server.url)
    seconds = timeit.repeat(lambda: linker.link(document()), number=1, repeat=100)
    assert len({client for *_, client in server.seen}) == 1  # one connection
    # Past a connection's start, the delay would hold up every call, however idle the machine.
    assert min(seconds[20:]) < 0.035


@pytest.mark.parametrize(
    "typed",
    [
        '{"Authorization": "Bearer sesame", "content-type": "text/mine"}',
        "Authorization: Bearer sesame\r\n\r\ncontent-type:text/mine ",
    ],
)
def test_headers_are_sent_and_never_stored_or_quoted(server, load, document, typed):
    server.act = lambda handler: handler.reply(b"who is sesame? " + bytes(handler.headers), 401)
    values = parse_assignments([f"headers={typed}", f"url={server.url}"])
    with pytest.raises(LinkerError, match=r"HTTP 401 .*who is …") as raised:
        load(Http, **values).link(document())
    headers = server.seen[-1][1]
    assert headers["Authorization"] == "Bearer sesame"
    assert headers.get_all("Content-Type") == ["text/mine"]
    assert "sesame" not in f"{raised.value} {stored_settings(make_settings(Http.settings, values))}"


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ("Bearer sesame", "bad setting headers"),
        ("{'X-Key': 'sesame'}", "bad setting headers"),
        ({"X-Key": "sesame\r\nHost: other"}, "bad setting headers"),
        ("X-Key: sesame€", "in ASCII"),
        ("content-length: 3", "may not set content-length"),
        ("authorization: sesame", "only one"),
    ],
)
def test_bad_headers_are_refused_unquoted(server, load, headers, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        load(Http, url=server.url.replace("//", "//ann:pass@"), headers=headers)
    assert "sesame" not in str(raised.value)
    assert not server.seen


@pytest.mark.parametrize(
    ("act", "kind", "cause"),
    [
        (lambda h: h.rfile.read(1), LinkerError, "document plain within timeout=0.5 s"),
        (Handler.hang_up, LinkerError, "document plain.*closed connection"),
        (lambda h: h.reply(b"slow down", 429), LinkerError, "HTTP 429 .*slow down"),
        (answering(b"<html>Hi</html>"), WrongAnswerError, 'Hi.*malformed.*valid: {"entities"'),
        (answering(b""), WrongAnswerError, "truncated"),
        (answering(b'{"entities": ["\xff"]}'), WrongAnswerError, "(?i)utf-8"),
        (answering(b'{"error": "no"}'), WrongAnswerError, "missing .*entities"),
        (answering(b'{"entities": [7]}'), WrongAnswerError, "got `int`"),
        (answering(b'{"entities": [null], "counts": {"a": -1}}'), WrongAnswerError, "bad count"),
        (answering(b'{"entities": []}'), WrongAnswerError, "0 entities for the 1 mentions"),
    ],
)
def test_a_failure_gives_its_cause(server, load, document, act, kind, cause):
    server.act = act
    linker = load(Http, url=server.url, timeout=0.5 if "timeout" in cause else 60)
    with pytest.raises(kind, match=cause):
        linker.link(document())


def test_a_started_service_that_dies(load, document, python, port, new_processes):
    run = python("examples/http_service.py", port)
    linker = load(Http, run=run, url=f"http://127.0.0.1:{port}/")
    assert linker.link(document()) == [None]
    next(one for one in new_processes() if one.ppid() != os.getpid()).kill()
    with pytest.raises(LinkerError, match=r"died of signal 9 .* document plain"):
        linker.link(document())
    assert not new_processes()
