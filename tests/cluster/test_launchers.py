"""The examples on the real launchers, in network namespaces."""
import os
import shutil
from pathlib import Path

import pytest

from access import token
from harness import ROOT, wait_until
from hosts import address, network
from tools import PATH, call, start_on

EXAMPLES = ROOT / "examples/launchers"
PADDLE = Path(os.environ.get("PEERS_DIR", Path.home() / ".cache/sounder-peers"), "paddle/bin")
ANY_HOSTS = "127.0.0.1 localhost\n" + "".join(f"{address(i)} node{i}\n" for i in range(3))


@pytest.fixture
def nodes(shop):
    """Starts a program on node0, node1 or node2."""
    shop.write("hosts", ANY_HOSTS)
    with (shop.folder / "job.env").open("a") as job:
        job.write(f"SOUNDER_TOKEN_FILE={token(shop)[1]}\n")
    with network(3, None) as spaces:
        def start(node, *words, **popen):
            return start_on(shop, spaces[node], *words, name=f"node{node}", hosts="hosts", **popen)
        start.spaces = spaces
        yield start
        shop.close()


@pytest.mark.parametrize("origin, hosts", [(0, "node0,node1"), (1, "node0,node1"),
                                           (1, f"{address(0)},{address(1)}")])
def test_mpirun_on_two_hosts(shop, nodes, origin, hosts):
    """Open MPI gives the first ranks to its own host."""
    shop.write("remote-shell", f"""#!/bin/sh
        host=$(getent hosts $1 | awk '{{print $2}}'); shift
        exec ip netns exec {nodes.spaces[0][:-1]}${{host#node}} \
            unshare --uts sh -c "hostname $host; $*"
        """).chmod(0o755)
    nodes(origin, EXAMPLES / "mpirun.sh", shop.folder / "job.env", hosts, env={
        "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_plm_rsh_agent": str(shop.folder / "remote-shell")}
    ).expect(0, f"pserver 1: listening on {'0.0.0.0' if 'node' in hosts else address(0)}:7165")
    assert shop.summary()["model_hash"] == shop.expected


def test_slurm_on_two_nodes(shop, nodes):
    here = shop.folder
    shop.write("munge.key", os.urandom(64)).chmod(0o600)
    env = {"SLURM_CONF": str(shop.write("slurm.conf", f"""
        ClusterName=test
        SlurmctldHost=node2
        SlurmUser=root
        AuthInfo=socket={here}/munge
        StateSaveLocation={here}/state
        SlurmdSpoolDir={here}/spool-%n
        SlurmctldPidFile={here}/control.pid
        SlurmdPidFile={here}/%n.pid
        ProctrackType=proctrack/linuxproc
        MpiDefault=none
        MailProg=/bin/true
        SlurmdParameters=config_overrides
        NodeName=node[0-1] CPUs=2
        PartitionName=all Nodes=ALL Default=yes
        """))}
    nodes(2, "munged", "--foreground", "--force", f"--key-file={here}/munge.key",
          f"--socket={here}/munge", f"--pid-file={here}/munge.pid", f"--seed-file={here}/seed")
    wait_until((here / "munge").exists, lambda: shop.processes[-1].log)
    nodes(2, "slurmctld", "-D", env=env).await_log("Running as primary")
    shop.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # which, unused, needs no mount
    for node in 0, 1:
        (here / f"spool-node{node}").mkdir()
        nodes(node, "slurmd", "-D", env=env)
    nodes(2, "sbatch", "--wait", "--output", "log", EXAMPLES / "slurm.sh", "job.env",
          env=env).expect(0)
    assert "pserver 1: listening on 0.0.0.0:7165" in (here / "log").read_text()
    assert shop.summary()["model_hash"] == shop.expected


def test_kubernetes_api_server_accepts_the_example(shop, nodes):
    if not all(map(shutil.which, ["kube-apiserver", "etcd", "kubectl"])):
        pytest.skip("put kube-apiserver, etcd and kubectl on the PATH")
    call("openssl", "genrsa", "-out", shop.folder / "accounts.key")
    shop.write("users.csv", "secret,admin,1,system:masters\n")
    nodes(0, "etcd", "--unsafe-no-fsync")
    server = nodes(0, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certs",
                   "--bind-address=127.0.0.1", f"--advertise-address={address(0)}",
                   "--token-auth-file=users.csv", "--service-account-issuer=test",
                   "--service-account-key-file=accounts.key",
                   "--service-account-signing-key-file=accounts.key")

    def kubectl(*words):
        return nodes(0, "kubectl", "--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443",
                     "--certificate-authority=certs/apiserver.crt", "--token=secret",
                     "--cache-dir=cache", "--warnings-as-errors", *words)

    server.await_log("Serving securely")
    wait_until(lambda: kubectl("get", "namespace", "default").popen.wait() == 0,
               lambda: shop.processes[-1].log)
    example = EXAMPLES / "kubernetes.yaml"
    kubectl("create", "--validate=strict", "--dry-run=server", "-f", example).expect(0)
    spoilt = shop.write("spoilt.yaml", example.read_text().replace("Never", "Always"))
    kubectl("create", "--dry-run=server", "-f", spoilt).expect(1, "restartPolicy")


def test_paddles_launcher(shop, nodes):
    if not PADDLE.exists():
        pytest.skip("make bench-peers installs Paddle, in PEERS_DIR")
    nodes(0, EXAMPLES / "paddle.sh", "job.env", env={"PATH": f"{PADDLE}:{PATH['PATH']}"}).expect(0)
    assert shop.summary()["examples"] == 180_000 and shop.summary()["bytes_sent"] > 0


def test_promtool_passes_both_daemons_metrics(shop, nodes):
    nodes(0, "sounder", "run", "--config", "job.env", "--epochs", 100_000, "--mode", "async",
          "--pservers", 1, "--checkpoints", "saved", "--save-steps", 99,
          "--metrics-listen", "127.0.0.1:9164").await_log("saved step")
    script = "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1]); " \
        "c.request('GET', '/metrics'); print(c.getresponse().read().decode())"
    for port, expected in (9164, "sounder_rows "), (9165, "sounder_queue_depth "):
        def scrape():
            text = nodes(0, "python3", "-c", script, f"127.0.0.1:{port}").expect(0).output
            return expected in text and "per_second" in text and text
        call("promtool", "check", "metrics", input=wait_until(scrape, lambda: expected))
