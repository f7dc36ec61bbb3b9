"""sounder serve over gRPC: the protocol, access, limits, metrics and stopping."""
import queue
import random
import resource
import signal
import socket
import threading

import grpc
import numpy as np
import pytest

import scrape
from access import certify, token
from disk import Disk
from harness import DEADLINE_S, Workshop, wait_until
from serving import Refusal, Server, inputs_of, triton_grpc

messages = triton_grpc.service_pb2
Code = grpc.StatusCode
ROWS = 40
INFER = "/inference.GRPCInferenceService/ModelInfer"
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
QUEUE_REQUESTS_MAX, STREAMS_MAX, EXAMPLES_MAX = 1024, 256, 65536


class Model:
    """A small export, its first examples, and what predict says of them."""

    def __init__(self, shop):
        draw = random.Random(1)
        rows = [(draw.randrange(2), draw.randrange(50), f"item{draw.randrange(30)}",
                 draw.randrange(100)) for _ in range(600)]
        self.data = shop.write("clicks.csv", "click,user,item,price\n" + "".join(
            ",".join(map(str, row)) + "\n" for row in rows))
        self.job = ["--train", self.data, "--label", "click", "--dense", "price"]
        self.path = shop.folder / "model.safetensors"
        shop.train(*self.job, "--export", self.path)
        printed = shop.start("sounder", "predict", "--from", self.path, "--input", self.data)
        self.scores = [float(line) for line in printed.expect(0).output.split()[:ROWS]]
        _, users, items, prices = zip(*rows[:ROWS])
        self.columns = {"user": users, "item": items, "price": prices}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model(Workshop(tmp_path_factory.mktemp("model")))


@pytest.fixture
def server(shop, model):
    return Server(shop, model.path).await_ready()


def close_to(scores):
    return pytest.approx(scores, rel=1e-8)  # predict prints nine digits


def connect(server):
    """A connection of its own."""
    return grpc.insecure_channel(server.grpc_address, [("grpc.use_local_subchannel_pool", 1)])


def method(channel):
    return channel.unary_unary(INFER, lambda request: request if isinstance(request, bytes)
                               else request.SerializeToString(),
                               messages.ModelInferResponse.FromString)


def health(server, service=b""):
    request = b"\x0a" + bytes([len(service)]) + service
    return connect(server).unary_unary("/grpc.health.v1.Health/Check")(request)


def typed_request(**tensors):
    """Each is a type, the field that its values go in, and those."""
    request = messages.ModelInferRequest(model_name="sounder")
    for name, (datatype, field, values) in tensors.items():
        tensor = request.inputs.add(name=name, datatype=datatype, shape=[len(values)])
        getattr(tensor.contents, field).extend(values)
    return request


def small_request(**changes):
    return typed_request(**{"user": ("INT32", "int_contents", [7]),
                            "item": ("BYTES", "bytes_contents", [b"item3"]),
                            "price": ("FP32", "fp32_contents", [5]), **changes})


def scores_in(response):
    return list(np.frombuffer(response.raw_output_contents[0]))


def check_refusal(call, code, *phrases):
    with pytest.raises((Refusal, grpc.RpcError)) as caught:
        call()
    assert code.name in str(caught.value)
    for phrase in phrases:
        assert phrase in str(caught.value)


def test_the_stock_client_gets_predicts_scores_and_the_version(server, model):
    result = server.infer(model.columns, request_id="first",
                          outputs=[triton_grpc.InferRequestedOutput("probability")])
    assert list(result.as_numpy("probability")) == close_to(model.scores)
    response = result.get_response()
    version = str(int(server.metrics()["sounder_serve_model_version"]))
    assert (response.model_name, response.model_version, response.id) == (
        "sounder", version, "first")
    assert response.parameters["step"].int64_param == server.metrics()["sounder_serve_model_step"]
    assert list(server.score(model.columns, model_version=version)) == close_to(model.scores)
    assert list(server.score(model.columns, compression_algorithm="gzip")) == close_to(model.scores)


def test_health_and_metadata(shop, model):
    server = Server(shop, model.path, "--model-name", "ranker").await_ready()
    client = server.grpc
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("ranker")
    assert not client.is_model_ready("sounder") and not client.is_model_ready("ranker", "99999")
    assert health(server) == health(server, b"inference.GRPCInferenceService") == SERVING
    assert client.get_server_metadata().name == "sounder"
    metadata = client.get_model_metadata("ranker")
    assert {tensor.name for tensor in metadata.inputs} == set(model.columns)
    assert [(tensor.name, tensor.datatype, list(tensor.shape)) for tensor in metadata.outputs] == [
        ("probability", "FP64", [-1])]
    assert client.is_model_ready("ranker", *metadata.versions)
    check_refusal(lambda: health(server, b"other"), Code.NOT_FOUND)
    check_refusal(lambda: client.get_model_metadata("other"), Code.NOT_FOUND, '"ranker"')
    check_refusal(lambda: server.infer(model.columns), Code.NOT_FOUND, '"sounder"', '"ranker"')
    check_refusal(lambda: server.infer(model.columns, "ranker", model_version="99999"),
                  Code.NOT_FOUND, "99999")
    check_refusal(client.get_model_repository_index, Code.UNIMPLEMENTED)


def test_typed_contents_score_as_raw_ones_do(server, model):
    infer = method(connect(server))
    draw = random.Random(2)
    items = [item.encode() for item in model.columns["item"]]
    for datatype, field, least, most in [
            ("BOOL", "bool_contents", 0, 1), ("INT8", "int_contents", -128, 127),
            ("INT16", "int_contents", -2**15, 2**15 - 1), ("UINT8", "uint_contents", 0, 255),
            ("INT32", "int_contents", -2**31, 2**31 - 1), ("UINT16", "uint_contents", 0, 2**16 - 1),
            ("UINT32", "uint_contents", 0, 2**32 - 1), ("INT64", "int64_contents", -2**63, 2**62),
            ("UINT64", "uint64_contents", 0, 2**64 - 1), ("FP32", "fp32_contents", -9, 99),
            ("FP64", "fp64_contents", -9, 99)]:
        prices = np.array([least, most] + [draw.randint(least, most) for _ in range(ROWS - 2)],
                          dtype=datatype.lower().replace("fp", "float"))
        response = infer(typed_request(user=("INT64", "int64_contents", model.columns["user"]),
                                       item=("BYTES", "bytes_contents", items),
                                       price=(datatype, field, prices.tolist())))
        assert scores_in(response) == list(server.score({**model.columns, "price": prices}))


def test_a_bad_request_is_named_and_counted(server):
    infer = method(connect(server))
    mixed, short, classes = small_request(), small_request(), small_request()
    mixed.raw_input_contents.extend([b"", b"", b""])
    short.raw_input_contents.append(b"")
    classes.outputs.add(name="probability").parameters["classification"].int64_param = 2
    cases = [(small_request(price=("FP32", "int_contents", [1])), "price", "fp32_contents"),
             (small_request(price=("FP16", "fp32_contents", [1])), "price", "raw_input_contents"),
             (small_request(price=("INT8", "int_contents", [128])), "price", "128", "INT8"),
             (small_request(price=("UINT16", "uint_contents", [65536])), "price", "65536"),
             (small_request(price=("REAL", "fp32_contents", [1])), "price", "REAL"),
             (mixed, "user", "typed contents"), (short, "3 inputs but 1"),
             (classes, "probability", "classification"), (b"\xff", "ModelInferRequest")]
    for request, *phrases in cases:
        check_refusal(lambda: infer(request), Code.INVALID_ARGUMENT, *phrases)
    assert server.errors("invalid") == len(cases)
    assert len(scores_in(infer(small_request()))) == 1


def test_the_size_of_a_message_is_limited(server):
    infer = method(connect(server))
    items = [b"%0100d" % i for i in range(EXAMPLES_MAX)]  # more than a pserver would take
    response = infer(small_request(item=("BYTES", "bytes_contents", items)))
    assert len(scores_in(response)) == EXAMPLES_MAX
    check_refusal(lambda: infer(small_request(item=("BYTES", "bytes_contents", items * 3))),
                  Code.RESOURCE_EXHAUSTED)
    empty_inputs = b"\x2a\x00" * (4 << 20)
    check_refusal(lambda: infer(empty_inputs), Code.RESOURCE_EXHAUSTED, "to unpack")


def test_metrics_count_requests_and_unknown_ids(server, model):
    server.score(model.columns)
    server.score({"user": [7], "item": ["item3", "new", "newer"], "price": [1.0]})
    check_refusal(lambda: server.infer(model.columns, "other"), Code.NOT_FOUND)
    metrics = {name.removeprefix("sounder_serve_"): value
               for name, value in server.metrics().items()}
    expected = {"requests_total": 3, "examples_total": ROWS + 3, "queue_requests": 0,
                "queue_bytes": 0, 'errors_total{kind="not_found"}': 1, "latency_seconds_count": 2,
                'latency_seconds_bucket{le="+Inf"}': 2, 'ids_total{column="item"}': ROWS + 3,
                'unknown_ids_total{column="item"}': 2, 'unknown_ids_total{column="user"}': 0,
                "loads_total": 1, "deltas_total": 0, "failed_updates_total": 0}
    assert {name: metrics[name] for name in expected} == expected
    buckets = [value for name, value in metrics.items() if "_bucket" in name]
    assert buckets == sorted(buckets) and metrics["latency_seconds_sum"] > 0
    assert metrics["model_step"] > 0 and metrics["model_age_seconds"] < 3600
    assert scrape.fetch(server.metrics_port, "/healthz") == "ok\n"


def test_a_columns_name_stays_text_in_the_metrics(shop):
    shop.write("odd.csv", 'click,a"b\\c{é}\n' + "0,x\n1,y\n" * 200)
    shop.train("--train", "odd.csv", "--label", "click", "--export", "odd.safetensors")
    server = Server(shop, "odd.safetensors").await_ready()
    server.score({'a"b\\c{é}': ["z"]})
    assert server.metrics()[r'sounder_serve_unknown_ids_total{column="a\"b\\c{é}"}'] == 1


def test_a_start_that_cannot_work_says_why(shop, model, server):
    def serve(*flags):
        return shop.start("sounder", "serve", *flags)
    address = f"127.0.0.1:{shop.free_port()}"
    serve("--listen", address).expect(2, "--from is needed")
    serve("--from", model.data, "--listen", address).expect(2, "clicks.csv")
    serve("--from", model.path, "--listen", server.grpc_address).expect(1, "cannot listen")
    for flag in "--listen", "--http-listen":
        serve("--from", model.path, flag, f"0.0.0.0:{shop.free_port()}").expect(
            2, "beyond loopback", "--token-file", "--tls-cert", "--insecure")


def test_a_token_is_demanded(shop, model):
    server = Server(shop, model.path, *token(shop)).await_ready()
    header = {"authorization": "Bearer " + (shop.folder / "token").read_text().strip()}
    check_refusal(lambda: server.infer(model.columns), Code.UNAUTHENTICATED, "Bearer")
    check_refusal(lambda: server.infer(model.columns, headers={"authorization": "Bearer other"}),
                  Code.UNAUTHENTICATED, "wrong")
    assert list(server.score(model.columns, headers=header)) == close_to(model.scores)
    assert server.errors("denied") == 2


def test_tls_demands_a_certificate(shop, model):
    server = Server(shop, model.path, *certify(shop, "ca", "server")).await_ready()
    certify(shop, "ca", "client")

    def client(**files):
        return triton_grpc.InferenceServerClient(
            server.grpc_address, ssl=True, root_certificates=shop.folder / "ca.pem",
            **{role: shop.folder / name for role, name in files.items()})
    result = client(private_key="client.key", certificate_chain="client.pem").infer(
        "sounder", inputs_of(model.columns))
    assert list(result.as_numpy("probability")) == close_to(model.scores)
    check_refusal(client().is_server_live, Code.UNAVAILABLE)
    check_refusal(server.grpc.is_server_live, Code.UNAVAILABLE)


def test_it_is_live_but_not_ready_while_it_loads(shop, model):
    disk = Disk(shop, fault="hang read *model.safetensors")
    server = Server(shop, model.path, env=disk.env)
    assert server.grpc.is_server_live() and not server.grpc.is_server_ready()
    assert health(server) == NOT_SERVING
    check_refusal(lambda: server.infer(model.columns), Code.UNAVAILABLE, "not ready")
    disk.mend()
    assert list(server.await_ready().score(model.columns)) == close_to(model.scores)


def test_a_stalled_disk_stops_neither_serving_nor_stopping(shop, model):
    job = [*model.job, "--publish", "served", "--checkpoints", "saved"]
    shop.train(*job)
    disk = Disk(shop)
    server = Server(shop, "served", "--peer-timeout", 1, env=disk.env)
    server.await_version(max(int(path.name[-6:]) for path in shop.folder.glob("served/version-*")))
    scores = list(server.score(model.columns))
    disk.spoil("hang read */served/*")
    shop.train(*job, "--epochs", 2)
    server.process.await_log(r"waiting for .* \(([2-9]|\d\d+) s\)")
    assert list(server.score(model.columns)) == scores
    server.process.signal(signal.SIGTERM)
    server.process.expect(0)


def test_silent_clients_are_shed_and_delay_nobody(shop, model):
    server = Server(shop, model.path, "--peer-timeout", 2, "--threads", 1).await_ready()
    over = threading.Event()

    def nothing():
        over.wait()
        yield b""
    silent = [socket.create_connection(("127.0.0.1", server.grpc_port)) for _ in range(50)]
    shop.sockets += silent
    channel = connect(server)
    calls = [channel.stream_unary(INFER).future(nothing()) for _ in range(20)]
    try:
        assert list(server.score(model.columns)) == close_to(model.scores)
        assert not calls[-1].done()
        assert {call.exception(DEADLINE_S).code() for call in calls} == {Code.DEADLINE_EXCEEDED}
    finally:
        over.set()
    server.await_metric('sounder_serve_errors_total{kind="incomplete"}', lambda count: count == 20)


def test_silent_connections_to_one_port_keep_nobody_from_the_others(shop, model):
    server = Server(shop, model.path, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_NOFILE, (400, 400))).await_ready()

    def crowd(port):
        connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(400)]
        shop.sockets += connections
        return connections
    crowd(server.http_port)
    server.process.await_log("dropping the slowest")
    assert list(server.score(model.columns)) == close_to(model.scores)
    last = crowd(server.grpc_port)[-1]
    last.settimeout(DEADLINE_S)
    assert last.recv(1) == b""
    assert scrape.fetch(server.metrics_port, "/healthz") == "ok\n"
    assert "true" in scrape.fetch(server.http_port, "/v2/health/ready")


def test_clients_that_leave_at_any_moment_harm_no_other(server, model):
    draw = random.Random(3)
    infer = method(connect(server))
    expected = scores_in(infer(small_request()))
    for _ in range(20):
        with connect(server) as fickle:
            calls = []
            for _ in range(20):
                method(fickle).future(small_request(), timeout=draw.random() / 200)
                calls.append(infer.future(small_request()))
        assert all(scores_in(call.result(DEADLINE_S)) == expected for call in calls)
    server.process.signal(signal.SIGTERM)
    server.process.expect(0)


class Backlog:
    """A server with a long queue of slow requests, which cost nothing once they are cancelled."""

    def __init__(self, shop, model, count):
        shop.train(*model.job, "--hidden", "512,512", "--steps", 1, "--export", "wide.safetensors")
        self.server = Server(shop, "wide.safetensors", "--threads", 1).await_ready()
        self.request = small_request(user=("INT8", "int_contents", [1] * 16384))
        packed = self.request.SerializeToString()
        self.channels = [connect(self.server) for _ in range(count // STREAMS_MAX + 1)]
        self.calls = [method(self.channels[i // STREAMS_MAX]).future(packed) for i in range(count)]

    def await_arrival(self):
        def arrived():
            metrics = self.server.metrics()
            return metrics["sounder_serve_requests_total"] + metrics["sounder_serve_queue_requests"]
        wait_until(lambda: arrived() >= len(self.calls) - 1, self.server.metrics)
        return self

    def cancel(self):
        for call in self.calls:
            call.cancel()


def test_overload_is_refused_at_once_and_abandoned_requests_are_not_scored(shop, model):
    backlog = Backlog(shop, model, QUEUE_REQUESTS_MAX + 400)
    server = backlog.server
    refused = queue.Queue()
    for call in backlog.calls:
        call.add_done_callback(lambda call: call.code() == Code.UNAVAILABLE and refused.put(call))
    assert "overloaded" in refused.get(timeout=DEADLINE_S).details()
    backlog.await_arrival()
    assert server.grpc.is_server_ready()
    queued = server.metrics()["sounder_serve_queue_requests"]
    assert QUEUE_REQUESTS_MAX / 2 < queued <= QUEUE_REQUESTS_MAX
    backlog.cancel()
    server.await_metric("sounder_serve_requests_total", lambda count: count == len(backlog.calls))
    assert server.errors("overloaded") > 0 and server.errors("abandoned") > QUEUE_REQUESTS_MAX / 2
    assert len(server.score(model.columns)) == ROWS


def test_a_request_past_its_deadline_is_not_scored(shop, model):
    backlog = Backlog(shop, model, 200).await_arrival()
    server = backlog.server
    check_refusal(lambda: server.infer(model.columns, client_timeout=0.5), Code.DEADLINE_EXCEEDED)
    backlog.cancel()
    server.await_metric("sounder_serve_requests_total", lambda count: count == 201)
    assert server.metrics()["sounder_serve_examples_total"] % 16384 == 0


def test_sigterm_drains(shop, model):
    backlog = Backlog(shop, model, 200).await_arrival()
    server = backlog.server
    kept, backlog.calls = backlog.calls[-3:], backlog.calls[:-3]
    server.process.signal(signal.SIGTERM)
    server.process.await_log("finishing the requests")
    assert server.grpc.is_server_live() and not server.grpc.is_server_ready()
    check_refusal(lambda: server.infer(model.columns), Code.UNAVAILABLE, "shutting down")
    assert not kept[-1].done()
    backlog.cancel()
    assert [len(scores_in(call.result(DEADLINE_S))) for call in kept] == [16384] * 3
    server.process.expect(0)


def test_a_second_signal_ends_it(shop, model):
    backlog = Backlog(shop, model, 200).await_arrival()
    process = backlog.server.process
    wait_until(lambda: process.signal(signal.SIGTERM) or process.popen.poll(), lambda: process.log)
    process.expect(128 + signal.SIGTERM, "finishing the requests", "stopped by SIGTERM")


def test_systemd_hears_of_the_start_and_the_stop(shop, model):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(DEADLINE_S)
        name = "@" + systemd.getsockname()[1:].decode()
        server = Server(shop, model.path, env={"NOTIFY_SOCKET": name})
        assert systemd.recv(1000).startswith(b"READY=1\nWATCHDOG=1\nSTATUS=serving version")
        assert server.grpc.is_server_ready()
        server.process.signal(signal.SIGTERM)
        while systemd.recv(1000) != b"STOPPING=1":
            pass
        server.process.expect(0)
