"""Tokens and mutual TLS."""
import grpc
import pytest

from access import certify, token
from harness import DEADLINE_S, ENDLESS, Cluster

pytestmark = pytest.mark.threads

METHODS = ["/sounder.Parameters/Exchange", "/sounder.Coordinator/Attend", "/sounder.Board/Visit",
           "/sounder.Coordinator/Describe", "/grpc.health.v1.Health/Check", "/no.Such/Method"]
NO_PROXY = [("grpc.enable_http_proxy", 0)]
SERVING = b"\x08\x01"


def status_of(channel, method, request=b"", **call):
    try:
        return channel.unary_unary(method)(request, timeout=DEADLINE_S, **call)
    except grpc.RpcError as failure:
        return failure.code()


@pytest.mark.parametrize("guard", ["token", "tls"])
def test_strangers_are_refused_and_change_nothing(shop, clicks, guard):
    job = ["--train", clicks, "--dev", clicks, "--slices", 2]
    expected = shop.train(*job)["model_hash"]
    own = token(shop) if guard == "token" else certify(shop, "ours", "member")
    cluster = Cluster(shop, *job, "--checkpoints", "saved", "--report", "page", "--verbose")
    for name in cluster.names[:3]:
        cluster.start(name, *own)
    if guard == "token":
        cluster.spawn("trainer 1").expect(2, "needs the job's token")
        cluster.spawn("trainer 1", *token(shop, "other")).expect(2, "the token is wrong")
        cluster.members["pserver 0"].await_log("refused a call from .* with no token")
        cluster.spawn("trainer 1", *certify(shop, "ours", "member")).expect(2, "does not use TLS")
    else:
        foreign = certify(shop, "theirs", "stranger")
        cluster.spawn("trainer 1", *foreign).expect(2, "not signed by --tls-ca")
        cluster.spawn("trainer 1", *foreign, "--tls-ca", "ours.pem").expect(2, "would be refused")
        shop.write("both.pem", b"".join((shop.folder / f"{name}.pem").read_bytes()
                                        for name in ["ours", "theirs"]))
        cluster.spawn("trainer 1", *foreign, "--tls-ca", "both.pem", "--peer-timeout", 2
                      ).expect(1, "with the same --tls-ca?")
        cluster.spawn("trainer 1", "--peer-timeout", 2).expect(1, "does it need --tls-cert?")
    cluster.start("trainer 1", *own)
    cluster.expect(0)
    assert shop.summary()["model_hash"] == expected and shop.summary()["recoveries"] == 0

    path = shop.folder / ("token" if guard == "token" else "member.key")
    secret = max(path.read_bytes().split(), key=len)
    assert [f for f in shop.folder.rglob("*") if f.is_file() and secret in f.read_bytes()] == [path]


def test_every_method_needs_the_token(shop):
    cluster = Cluster(shop, *token(shop), pservers=1)
    cluster.start("pserver 0").await_log("listening")
    right = "Bearer " + (shop.folder / "token").read_text().strip()
    with grpc.insecure_channel(cluster.endpoints[0], NO_PROXY) as channel:
        for method in METHODS:
            for header in None, "", right[:-1], right + "0", right[7:]:
                metadata = [] if header is None else [("authorization", header)]
                assert status_of(channel, method, metadata=metadata
                                 ) == grpc.StatusCode.UNAUTHENTICATED
        answers = [status_of(channel, method, request, metadata=[("authorization", right)])
                   for method, request in [(METHODS[4], b""), (METHODS[4], b"\n\x01x"),
                                           (METHODS[5], b"")]]
    assert answers == [SERVING, grpc.StatusCode.NOT_FOUND, grpc.StatusCode.UNIMPLEMENTED]


@pytest.mark.parametrize("client", ["member", "stranger", None])
def test_the_pserver_itself_checks_certificates(shop, client):
    certify(shop, "theirs", "stranger")
    cluster = Cluster(shop, *certify(shop, "ours", "member"), pservers=1)
    cluster.start("pserver 0").await_log("listening")
    files = ["ours.pem", *([f"{client}.key", f"{client}.pem"] if client else [])]
    credentials = grpc.ssl_channel_credentials(*((shop.folder / f).read_bytes() for f in files))
    with grpc.secure_channel(cluster.endpoints[0], credentials, NO_PROXY) as channel:
        assert status_of(channel, METHODS[4]) == (
            SERVING if client == "member" else grpc.StatusCode.UNAVAILABLE)


def test_a_certificate_must_name_its_host(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, *certify(shop, "ours", "member"))
    cluster.start("pserver 1", *certify(shop, "ours", "misnamed", "DNS:elsewhere"))
    cluster.start_rest().expect(2, "does not name its host")


@pytest.mark.parametrize("guard", ["token", "tls"])
def test_members_wait_out_a_pserver_0_that_comes_back_misconfigured(shop, clicks, guard):
    own, wrong = ((token(shop), token(shop, "other")) if guard == "token" else
                  (certify(shop, "ours", "member"), certify(shop, "theirs", "stranger")))
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, *own).start_rest().await_training()
    cluster.members["pserver 0"].kill()
    cluster.start("pserver 0", *wrong)
    cluster.members["trainer 1"].await_log("another token now|not signed by")
    cluster.members["pserver 0"].kill()
    cluster.start("pserver 0")
    cluster.members["trainer 0"].await_log(r"starts over[\s\S]*step 1,")


def test_a_local_job_keeps_its_tls(shop, clicks):
    own = certify(shop, "ours", "member", "DNS:*.example.org,IP:192.0.2.1")
    run = shop.run("--train", clicks, *ENDLESS, "--pservers", 1, *own)
    run.await_log("step 1,")
    shop.start("sounder", "status", "--endpoints", run.await_log(r"listening on (\S+)")[1]
               ).expect(1, "does it need --tls-cert?")


@pytest.mark.parametrize("saved", [b"%s", b"\xef\xbb\xbf%s\r\n", b"  %s \n\n"])
def test_a_token_file_as_people_save_it(shop, clicks, saved):
    cluster = Cluster(shop, "--train", clicks, *token(shop), pservers=1, trainers=1)
    shop.write("copy", saved % (shop.folder / "token").read_bytes().strip()).chmod(0o644)
    cluster.start("trainer 0", "--token-file", "copy")
    cluster.start_rest().expect(0)
    assert "every user of this host can read copy" in cluster.members["trainer 0"].log


@pytest.mark.parametrize("flags, message", [
    (["--token-file", "short"], "one line of 16 to 1024"),
    (["--token-file", "the-secret-itself"], "cannot read the file of --token-file"),
    (["--tls-cert", "member.pem"], "go together"),
    (["--tls-cert", "member.pem", "--tls-key", "ours.key", "--tls-ca", "ours.pem"], "not the key"),
    (["--tls-cert", "short", "--tls-key", "member.key", "--tls-ca", "ours.pem"], "no PEM cert"),
])
def test_bad_credentials_are_named(shop, flags, message):
    shop.write("short", "secret\n")
    certify(shop, "ours", "member")
    assert "secret" not in Cluster(shop, *flags).start("pserver 0").expect(2, message).log
