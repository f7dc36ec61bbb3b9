"""sounder serve over HTTP: the protocol, its errors and limits, and docs/serving.md's commands."""
import gzip
import http.client
import json
import os
import random
import re
import resource
import select
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import numpy
import pytest

from access import certify, token
from harness import DEADLINE_S, ROOT, SANITIZED, Workshop, peak_mib, wait_until
from manual import run_commands

INFER = "/v2/models/sounder/infer"
MIB = 1 << 20
LARGE_ID = 2**64 - 59
ROWS = [(LARGE_ID, "é\"\\", 2.5), (7, "b", 10), (None, "b", None), (7, None, -1)]


class Server:
    def __init__(self, shop, model, *flags, **popen):
        self.port = shop.free_port()
        self.process = shop.start("sounder", "serve", "--from", model,
                                  "--listen", f"127.0.0.1:{shop.free_port()}",
                                  "--http-listen", f"127.0.0.1:{self.port}", *flags, **popen)
        self.process.await_log("serving version|not ready")

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def connect(self, sent=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), DEADLINE_S)
        connection.sendall(sent)
        return connection

    def call(self, path, body=None, headers=None, context=None):
        """Returns the status, and the body as JSON if it is that."""
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self.port, timeout=DEADLINE_S, context=context)
            if context else http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_S))
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            return unpack(connection.getresponse())
        finally:
            connection.close()

    def scores(self, body, headers=None, context=None):
        status, reply = self.call(INFER, body, headers, context)
        assert status == 200, reply
        return reply["outputs"][0]["data"]


def unpack(response):
    body = response.read()
    is_json = response.getheader("Content-Type") == "application/json"
    return response.status, json.loads(body) if is_json else body


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return unpack(response)


def is_closed(connection):
    """By the server. It does not wait."""
    watcher = select.poll()
    watcher.register(connection, select.POLLRDHUP)
    return bool(watcher.poll(0))


def head(length, *more):
    return "\r\n".join([f"POST {INFER} HTTP/1.1", "Host: a", f"Content-Length: {length}", *more,
                        "", ""]).encode()


def tensor(name, datatype, data, **changes):
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data, **changes}


def request_for(rows, **more):
    users, items, prices = map(list, zip(*rows))
    return {"inputs": [tensor("user", "UINT64", users), tensor("item", "BYTES", items),
                       tensor("price", "FP64", prices)], **more}


def with_input(changed):
    inputs = request_for(ROWS[:1])["inputs"]
    return {"inputs": [changed if old["name"] == changed["name"] else old for old in inputs]}


GOOD = json.dumps(request_for(ROWS)).encode()


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    workshop = Workshop(tmp_path_factory.mktemp("http"))
    yield workshop
    workshop.close()


@pytest.fixture(scope="module")
def model(studio):
    studio.write("rows.jsonl", "".join(
        json.dumps({"click": i % 2, "user": user and str(user), "item": item, "price": price})
        + "\n" for i, (user, item, price) in enumerate(ROWS * 8)))
    studio.start("trainer", "--train", "rows.jsonl", "--dense", "price", "--dim", 2, "--hidden", 3,
                 "--batch-size", 4, "--export", "model.safetensors").expect(0)
    return studio.folder / "model.safetensors"


@pytest.fixture(scope="module")
def expected(studio, model):
    predict = studio.start("sounder", "predict", "--from", model, "--input", "rows.jsonl").expect(0)
    scores = [float(line) for line in predict.output.split()][:len(ROWS)]
    assert len(set(scores)) == len(ROWS)
    return pytest.approx(scores, rel=1e-8)


@pytest.fixture(scope="module")
def server(studio, model):
    server = Server(studio, model)
    yield server
    server.process.signal(signal.SIGTERM)
    server.process.expect(0)


# ---- The protocol ----

def test_health_and_metadata(server):
    assert server.call("/v2/health/live") == (200, {"live": True})
    assert server.call("/v2/health/ready") == (200, {"ready": True})
    assert server.call("/v2")[1]["extensions"] == ["binary_tensor_data"]
    for path in "/v2/models/sounder", "/v2/models/sounder/versions/8":
        assert server.call(path + "/ready") == (200, {"name": "sounder", "ready": True})
        status, metadata = server.call(path)
        assert (status, metadata["versions"]) == (200, ["8"])
        assert {each["name"]: each["datatype"] for each in metadata["inputs"]} == {
            "user": "BYTES", "item": "BYTES", "price": "FP64"}
        assert metadata["outputs"] == [{"name": "probability", "datatype": "FP64", "shape": [-1]}]


def test_large_ids_escapes_and_nulls_score_as_in_predict(server, expected):
    status, reply = server.call("/v2/models/sounder/versions/8/infer", request_for(ROWS, id="né"))
    assert (status, reply) == (200, {
        "model_name": "sounder", "model_version": "8", "id": "né", "parameters": {"step": 8},
        "outputs": [{"name": "probability", "datatype": "FP64", "shape": [4], "data": expected}]})
    assert server.scores(request_for(ROWS[:2])) == reply["outputs"][0]["data"][:2]


def test_any_spelling_of_a_request_gives_the_same_scores(server, expected):
    draw = random.Random(1)
    for _ in range(40):
        request = request_for(ROWS, parameters={"other": {"data": [["]"]]}}, outputs=None)
        request["inputs"][2]["datatype"] = draw.choice(["FP16", "FP32", "FP64"])
        for each in request["inputs"]:
            if draw.random() < 0.5:
                each["shape"].append(1)
                each["data"] = draw.choice([each["data"], [[value] for value in each["data"]]])
        draw.shuffle(request["inputs"])
        text = json.dumps(request, indent=draw.choice([None, 1, "\t"]),
                          sort_keys=draw.random() < 0.5, ensure_ascii=draw.random() < 0.5)
        text = text.replace('"data"', draw.choice(['"data"', '"d\\u0061ta"']))
        assert server.scores(text.encode()) == expected


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_an_integer_type_takes_its_whole_range_and_no_more(server, bits):
    for datatype, low, high in [(f"INT{bits}", -2**(bits - 1), 2**(bits - 1) - 1),
                                (f"UINT{bits}", 0, 2**bits - 1)]:
        assert (server.scores(with_input(tensor("user", datatype, [low, high]))) ==
                server.scores(with_input(tensor("user", "BYTES", [str(low), str(high)]))))
        for beyond in low - 1, high + 1:
            assert server.call(INFER, with_input(tensor("user", datatype, [beyond]))) == (
                400, {"error": f'input "user": element 0, "{beyond}", is not {datatype}'})


@pytest.mark.parametrize("datatype", ["BYTES", "INT32", "UINT64", "FP32", "FP64"])
def test_ids_may_be_written_as_pandas_writes_a_column_with_gaps(server, datatype):
    def scores(*given):
        return server.scores(with_input(tensor("user", *given)))
    seven, missing, other = scores("BYTES", ["7", "", "8"])
    assert len({seven, missing, other}) == 3
    assert scores(datatype, [7.0, 7]) == [seven, seven]
    assert scores(datatype, [7.0, float("nan"), 8]) == [seven, missing, other]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritonclient(server, binary, compression):
    triton = pytest.importorskip("tritonclient.http")
    client = triton.InferenceServerClient(f"127.0.0.1:{server.port}")
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("sounder") and not client.is_model_ready("other")
    assert client.get_server_metadata()["name"] == client.get_model_metadata("sounder")["name"]
    users, items, prices = zip(*ROWS[:2])
    inputs = [
        triton.InferInput(name, [2], datatype).set_data_from_numpy(values, binary_data=as_binary)
        for name, datatype, values, as_binary in [
            ("user", "UINT64", numpy.array(users, numpy.uint64), binary),
            ("price", "FP32", numpy.array(prices, numpy.float32), False),
            ("item", "BYTES", numpy.array([item.encode() for item in items], object), binary)]]
    outputs = None if binary else [triton.InferRequestedOutput("probability", binary_data=False)]
    result = client.infer("sounder", inputs, outputs=outputs, request_id="r",
                          request_compression_algorithm=compression)
    assert result.as_numpy("probability").tolist() == server.scores(request_for(ROWS[:2]))
    assert result.get_response()["id"] == "r"
    assert ("data" in result.get_output("probability")) != binary
    with pytest.raises(triton.InferenceServerException, match='lacks the input "user"'):
        client.infer("sounder", inputs[1:])
    client.close()


@pytest.mark.parametrize("header", ["Accept: */*", "Expect: 100-continue",
                                    "Transfer-Encoding: chunked"])
def test_curl(server, expected, header):
    reply = subprocess.check_output(["curl", "-sSf", "--noproxy", "*", "-H", header, "-d", GOOD,
                                     f"127.0.0.1:{server.port}{INFER}"])
    assert json.loads(reply)["outputs"][0]["data"] == expected


def test_pipelined_requests_are_answered_in_order(server):
    bodies = [json.dumps(request_for(ROWS, id=str(i))).encode() for i in range(20)]
    with server.connect(b"".join(head(len(body)) + body for body in bodies) +
                        head(0, "Connection: close")) as connection:
        replies = connection.makefile("rb").read()
    assert re.findall(rb'"id":"(\d+)"', replies) == [b"%d" % i for i in range(20)]


def test_it_is_live_but_not_ready_before_the_first_version(shop):
    (shop.folder / "published").mkdir()
    server = Server(shop, "published")
    assert server.call("/v2/health/live")[0] == 200
    for path in "/v2/health/ready", "/v2/models/sounder/ready", "/v2/models/sounder":
        assert server.call(path)[0] == 503
    assert server.call(INFER, GOOD)[0] == 503


# ---- Errors ----

def binary_case(size, added, phrase, length=None):
    text = json.dumps(with_input(tensor("user", "UINT64", [0], parameters={
        "binary_data_size": size}) | {"data": None})).encode()
    return text + added, {"Inference-Header-Content-Length": length or len(text)}, 400, phrase


BAD_REQUESTS = [
    (b"", {}, 400, "no JSON"),
    (b"[]", {}, 400, "must be a JSON object"),
    (b"{}", {}, 400, '"inputs" must be an array'),
    (GOOD[:-1] + b"?", {}, 400, f"not JSON, at byte {len(GOOD)}"),
    (GOOD[:GOOD.index(b"7, null")], {}, 400, "ends inside an array"),
    (GOOD.replace(b"7, null", b"7 null"), {}, 400, 'input "user": a comma or ] should come'),
    (b"[" * 100_000, {}, 400, "nested more than 16 deep"),
    (b'{"a":' * 100_000, {}, 400, "nested more than 16 deep"),
    (b'{"\xff": 1}', {}, 400, "not JSON"),
    ({"inputs": [{}] * 70_000}, {}, 413, "65536 values"),
    (request_for(ROWS, id="a" * MIB), {}, 413, "1 MiB"),
    (request_for(ROWS, id=1), {}, 400, '"id" must be a string'),
    (request_for(ROWS, outputs=[{"name": "logit"}]), {}, 400, 'output "logit"'),
    (request_for(ROWS, outputs=[{"name": "probability", "parameters": {"classification": 1}}]),
     {}, 400, "no classification"),
    ({"inputs": [1]}, {}, 400, "inputs[0]"),
    (with_input({"name": "user"}), {}, 400, 'input "user": it needs a "datatype"'),
    (with_input(tensor("user", "TEXT", [1])), {}, 400, '"user"'),
    (with_input(tensor("user", "INT32", [1], shape=1)), {}, 400, 'input "user": it needs a "shape'),
    (with_input(tensor("user", "INT32", [1], shape=[-1])), {}, 400, 'input "user": its shape'),
    (with_input(tensor("user", "INT32", [1], shape=[1, 1, 1])), {}, 400, 'input "user"'),
    (with_input(tensor("user", "INT32", [1], shape=[2**62, 4])), {}, 413, 'input "user"'),
    (with_input(tensor("user", "INT32", [1], shape=[2])), {}, 400, "1 element, and its shape says"),
    (with_input(tensor("user", "INT32", [[], [1, 2]], shape=[2, 1])), {}, 400, "row 0 of its data"),
    (with_input(tensor("user", "INT32", [1.5])), {}, 400, 'element 0, "1.5", is not INT32'),
    (with_input(tensor("user", "BYTES", ["a", 1.5])), {}, 400, "element 1"),
    (with_input(tensor("price", "FP32", [1e39])), {}, 400, 'input "price": element 0'),
    (with_input(tensor("price", "FP32", ["1"])), {}, 400, 'the string "1", is not FP32'),
    (with_input(tensor("user", "INT8", [1] * 65537)), {}, 413, 'input "user"'),
    binary_case(8, b"1234", "only 4 bytes"),
    binary_case(8, b"123456789", "1 byte more"),
    binary_case(4, b"1234", 'input "user"'),
    binary_case(-1, b"", "must be a number of bytes"),
    binary_case(8, b"12345678", "the body has only", length=9999),
    binary_case(8, b"12345678", "not a length", length="-1"),
    (GOOD, {"Content-Encoding": "br"}, 400, "use gzip, deflate or none"),
    (GOOD, {"Content-Encoding": "gzip"}, 400, "cannot decompress"),
    (gzip.compress(GOOD)[:-9], {"Content-Encoding": "gzip"}, 400, "cannot decompress"),
]


def test_a_bad_request_gets_an_error_that_names_the_cause(server, expected):
    for body, headers, status, phrase in BAD_REQUESTS:
        reply = server.call(INFER, body, headers)
        assert reply[0] == status and phrase in reply[1]["error"], (phrase, reply)
    assert server.scores(GOOD) == expected


@pytest.mark.parametrize("path, body, status", [
    ("/", None, 404), ("/v2/models/sounder/stats", None, 404), ("/v2/models/%ff", None, 404),
    ("/v2/models/other/infer", GOOD, 404), ("/v2/models/sounder/versions/9/infer", GOOD, 404),
    ("/v2/models/sounder/versions/9/ready", None, 404), (INFER, None, 405), ("/v2", b"{}", 405)],
    ids=lambda value: "body" if isinstance(value, bytes) else None)
def test_a_wrong_path_or_method(server, path, body, status):
    reply = server.call(path, body)
    assert reply[0] == status and reply[1]["error"]


# ---- Limits ----

def test_a_body_past_the_limit_is_refused(server, expected):
    with server.connect(head(16 * MIB + 1)) as connection:
        assert read_reply(connection) == (413, {"error": "a request's body may have 16 MiB"})
    assert server.call(INFER, iter([b" " * MIB] * 17))[0] == 413
    assert server.call(INFER, gzip.compress(b" " * 17 * MIB, 1),
                       {"Content-Encoding": "gzip"})[0] == 413
    zeros = GOOD.replace(b"7, null", b"0," * 3 * MIB + b"0")
    assert server.call(INFER, zeros) == (413, {
        "error": 'input "user": in binary form, the tensors take more than 16 MiB'})
    assert server.scores(GOOD.replace(b"7, null", b"7,".ljust(16 * MIB - len(GOOD)) + b"null")
                         ) == expected


def limit_descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def test_a_newcomer_takes_the_place_of_the_slowest_connection(shop, model, expected):
    server = Server(shop, model, preexec_fn=limit_descriptors(400))
    stalled = [server.connect([b"", b"POST /v2", head(100) + b"{"][i % 3]) for i in range(300)]
    shop.sockets += stalled
    assert server.scores(GOOD) == expected
    assert all(map(is_closed, stalled[:150])) and not is_closed(stalled[-1])
    server.process.await_log("dropping the slowest of 100 HTTP connections")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_without_descriptors_it_waits_and_does_not_spin(shop, model, expected):
    server = Server(shop, model)
    pid = server.process.popen.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (4, limits[1]))
    with server.connect(head(len(GOOD)) + GOOD) as connection:
        server.process.await_log("Too many open files")
        before = cpu_seconds(server.process)
        assert not select.select([connection], [], [], 1)[0]
        assert cpu_seconds(server.process) - before < 0.1
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert read_reply(connection)[1]["outputs"][0]["data"] == expected


@pytest.mark.skipif(SANITIZED, reason="a sanitizer keeps freed memory")
def test_stalled_uploads_cannot_take_all_the_memory(shop, model, expected):
    server = Server(shop, model)
    for _ in range(24):
        shop.sockets.append(server.connect(head(16 * MIB) + b" " * (16 * MIB - 1)))
    wait_until(lambda: server.call(INFER, GOOD.replace(b"7,", b"7,".ljust(MIB)))[0] == 200,
               lambda: "room")
    assert server.scores(GOOD) == expected
    assert peak_mib(server.process) < 256 + 80


@pytest.mark.waits
def test_slow_clients_are_dropped_at_their_deadline(server, expected):
    """Sending a byte now and then does not put it off."""
    many = json.dumps(with_input(tensor("user", "INT8", [1] * 65536))).encode()
    unread = socket.socket()
    unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    unread.connect(("127.0.0.1", server.port))
    unread.setblocking(False)
    pipelined = memoryview((head(len(many)) + many) * 40)
    kept = server.connect(head(len(GOOD)) + GOOD)
    assert read_reply(kept)[0] == 200
    started = time.monotonic()
    silent, *trickling = [server.connect(sent) for sent in (b"", b"POST /", head(MIB))]

    def are_dropped():
        nonlocal pipelined
        assert server.scores(GOOD) == expected
        for connection in *trickling, unread:
            try:
                sent = connection.send(pipelined if connection is unread else b"a")
                pipelined = pipelined[sent * (connection is unread):]
            except OSError:
                pass
        return all(map(is_closed, [silent, unread, *trickling]))
    wait_until(are_dropped, lambda: "the deadlines")
    assert 'errors_total{kind="incomplete"} 0' not in server.call("/metrics")[1].decode()
    assert 9.5 < time.monotonic() - started
    kept.sendall(head(len(GOOD)) + GOOD)
    assert read_reply(kept)[0] == 200
    for connection in silent, unread, kept, *trickling:
        connection.close()


def test_an_upload_that_is_given_up_is_noticed_before_its_deadline(shop, model):
    server = Server(shop, model)
    server.process.signal(signal.SIGSTOP)
    for _ in range(5):
        server.connect(head(100) + b"{").close()
    server.process.signal(signal.SIGCONT)
    started = time.monotonic()
    wait_until(lambda: b'{kind="incomplete"} 5' in server.call("/metrics")[1], lambda: "5 errors")
    assert time.monotonic() - started < 9


@pytest.mark.threads
def test_sigterm_finishes_the_accepted_requests(shop, model):
    server = Server(shop, model)
    many = json.dumps(with_input(tensor("user", "INT32", list(range(30_000))))).encode()
    idle = server.connect()
    busy = [server.connect(head(len(many)) + many) for _ in range(12)]
    uploading = server.connect(head(len(many)) + many[:100])
    shop.sockets += [idle, uploading, *busy]
    server.connect(head(len(many)) + many).close()
    assert server.call(INFER, GOOD)[0] == 200
    server.process.signal(signal.SIGTERM)
    wait_until(lambda: is_closed(idle), lambda: "the idle connection's end")
    assert not server.is_listening()
    uploading.sendall(many[100:])
    for connection in *busy, uploading:
        status, reply = read_reply(connection)
        assert status == 200 and len(reply["outputs"][0]["data"]) == 30_000
    server.process.expect(0)


# ---- Access ----

def test_all_but_the_health_probes_need_the_token(shop, model, expected):
    server = Server(shop, model, *token(shop))
    right = {"Authorization": "Bearer " + (shop.folder / "token").read_text().strip()}
    for path, body in [("/v2", None), ("/metrics", None), ("/v2/models/sounder", None),
                       ("/v2/models/sounder/ready", None), (INFER, GOOD)]:
        assert server.call(path, body)[0] == 401
        assert server.call(path, body, {"Authorization": right["Authorization"][:-1]})[0] == 401
        assert server.call(path, body, right)[0] == 200
    assert server.call("/v2/health/live")[0] == server.call("/v2/health/ready")[0] == 200
    with server.connect(head(MIB, "Expect: 100-continue")) as connection:
        assert "needs a token" in read_reply(connection)[1]["error"]
    assert server.scores(GOOD, right) == expected
    server.process.await_log("refused an HTTP request from 127.0.0.1 with no token")


def test_tls_needs_a_certificate_of_the_authority(shop, model, expected):
    server = Server(shop, model, *certify(shop, "ca", "server"))
    certify(shop, "ca", "client")
    certify(shop, "other-ca", "stranger")

    def context(name):
        made = ssl.create_default_context(cafile=shop.folder / "ca.pem")
        if name:
            made.load_cert_chain(shop.folder / f"{name}.pem", shop.folder / f"{name}.key")
        return made
    for refused in None, context(None), context("stranger"):
        with pytest.raises((OSError, http.client.HTTPException)):
            server.call("/v2/health/live", context=refused)
    assert server.scores(GOOD, context=context("client")) == expected
    padded = GOOD.replace(b"7,", b"7,".ljust(MIB))
    assert server.scores(padded, context=context("client")) == expected


# ---- The manual ----

def test_the_first_example_shows_the_score_change(shop):
    page = (ROOT / "docs/serving.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page.split("\n## ")[0], re.DOTALL))
    shell = run_commands(shop, script + "wait", ports=(8000, 8001))
    first, second = [json.loads(line) for line in shell.output.splitlines() if "outputs" in line]
    assert int(first["model_version"]) < int(second["model_version"])
    assert first["outputs"][0]["shape"] == [3]
    assert first["outputs"][0]["data"] != second["outputs"][0]["data"]
