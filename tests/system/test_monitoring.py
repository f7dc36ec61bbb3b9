"""sounder status, /metrics, systemd's notifications, and the placing of daemons by variables."""
import os
import random
import signal
import socket
import urllib.error
from http.client import HTTPException
from pathlib import Path

import pytest

from harness import DEADLINE_S, ENDLESS, Cluster, wait_until
from scrape import fetch, metrics

pytestmark = pytest.mark.threads


def status(cluster, *flags):
    return cluster.shop.start("sounder", "status", "--endpoints", ",".join(cluster.endpoints),
                              *flags)


def test_status_follows_a_job_from_its_start_to_its_end(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, "--mode", "async", "--job-name", "a\x1bb",
                      "--checkpoints", "saved", "--save-seconds", 0.5)
    cluster.start_rest(but="trainer 1").members["pserver 0"].await_log("listening")
    assert cluster.await_status(lambda s: s["waiting_for"] == "trainer 1 (not started)"
                                )["state"] == "starting"
    watch = status(cluster, "--watch")
    cluster.start_rest()
    seen = cluster.await_status(lambda s: s["checkpoint_step"] and s["examples_per_s"]
                                and all(m.get("rows") for m in s["members"][:2]))
    assert [(m["name"], m["state"]) for m in seen["members"]] == [
        (name, "running") for name in cluster.names]
    assert seen["rows"] == sum(m["rows"] for m in seen["members"][:2])
    assert all(m["memory_bytes"] > 1e6 for m in seen["members"])

    cluster.members["trainer 0"].signal(signal.SIGSTOP)
    cluster.await_status(lambda s: s["members"][2]["state"] == "not answering"
                         and s["waiting_for"] == "trainer 0 (not answering)"
                         and s["examples_per_s"] == 0)
    cluster.members["trainer 0"].signal(signal.SIGCONT)
    cluster.members["pserver 1"].signal(signal.SIGTERM)
    cluster.expect(143)
    assert "job a?b: ended" in watch.expect(0).output and "stopped by SIGTERM" in watch.output
    status(cluster).expect(1, "nothing listens there")


def test_metrics_and_junk_on_both_ports_leave_training_alone(shop, clicks):
    job = ["--train", clicks, "--slices", 2, "--epochs", 3]
    expected = shop.train(*job)["model_hash"]
    cluster = Cluster(shop, *job, "--keep-serving")
    port = shop.free_port()
    cluster.start("pserver 0", "--metrics-listen", f"127.0.0.1:{port}").await_log("listening")
    for each in port, int(cluster.endpoints[0].rpartition(":")[2]):
        for junk in [b""] * 20 + [b"GET /met", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 99,
                                  random.Random(1).randbytes(20000)]:
            shop.sockets.append(socket.create_connection(("127.0.0.1", each)))
            shop.sockets[-1].sendall(junk)
    cluster.start_rest().members["trainer 0"].expect(0)
    assert shop.summary()["model_hash"] == expected
    wait_until(lambda: metrics(port).get("sounder_examples_total") == 9000, lambda: metrics(port))
    assert 0.4 < metrics(port)["sounder_rows"] / shop.summary()["rows"] < 0.6
    assert fetch(port, "/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(port, "/../summary.json")
    shop.start("trainer", *job, "--metrics-listen", f"127.0.0.1:{port}").expect(1, "already in use")


@pytest.mark.waits
def test_no_counter_falls_in_a_recovery(shop):
    """With no checkpoint, the job goes back to its beginning."""
    shop.start("sounder", "synth", "--examples", 20000, "--output", "many").expect(0)
    cluster = Cluster(shop, "--train", "many", *ENDLESS, "--model", "fm", "--memory-limit", "8M")
    ports = [shop.free_port(), shop.free_port()]
    for name, port in zip(["pserver 0", "trainer 0"], ports):
        cluster.start(name, "--metrics-listen", f"127.0.0.1:{port}")
    cluster.start_rest().await_training()
    seen = [{}, {}]

    def scrape(port, counters):
        try:
            now = metrics(port)
        except (OSError, HTTPException):  # the port closes for a moment as the process starts over
            return {}
        for name, before in counters.items():
            assert now.get(name, 0) >= before, name
        counters.update((name, now[name]) for name in now if name.endswith("_total"))
        return now

    def await_both(condition):
        wait_until(lambda: all([condition(scrape(*each)) for each in zip(ports, seen)]),
                   lambda: seen)

    await_both(lambda now: now.get("sounder_step", 0) > 50)
    wait_until(lambda: scrape(ports[0], seen[0]).get("sounder_evicted_rows_total"), lambda: seen)
    cluster.members["pserver 1"].kill()
    await_both(lambda now: now.get("sounder_waiting"))
    furthest = seen[1]["sounder_examples_total"]
    cluster.start("pserver 1")
    await_both(lambda now: now.get("sounder_recoveries_total") == 1
               and now["sounder_examples_total"] > furthest)


def test_a_job_files_metrics_port_is_the_first_of_a_run(shop):
    port = shop.free_port()
    shop.write("job.env", f"SOUNDER_METRICS_LISTEN=127.0.0.1:{port - 1}")
    Cluster(shop, "--config", "job.env").start("pserver 1").await_log("waiting for pserver 0")
    wait_until(lambda: metrics(port).get("sounder_waiting") == 1, lambda: metrics(port))


def test_systemd_is_notified_and_gets_priorities(shop):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0sounder-{os.getpid()}")
        systemd.settimeout(DEADLINE_S)
        journal = shop.write("0-pserver.err", "").stat()
        server = Cluster(shop).start("pserver 0", env={
            "NOTIFY_SOCKET": f"@sounder-{os.getpid()}",
            "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}"})
        assert systemd.recv(999).startswith(b"READY=1\nWATCHDOG=1\nSTATUS=")
        while b"WATCHDOG=1\nSTATUS=waiting for pserver 1 (not started)" not in systemd.recv(999):
            pass
    server.signal(signal.SIGTERM)
    assert server.expect(128 + signal.SIGTERM).log.startswith("<6>pserver 0: listening")


def test_a_member_that_comes_back_alone_to_a_finished_job_exits_0(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--checkpoints", "saved")
    cluster.start_rest().expect(0)
    for name in "pserver 1", "trainer 0", "pserver 0":
        cluster.spawn(name, "--peer-timeout", 1).expect(0, "so it is done")
    cluster.spawn("pserver 0", "--peer-timeout", 1, "--epochs", 2).expect(1)


def test_mixed_kernels_draw_a_warning(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--cpu-level", "avx2", pservers=1)
    cluster.start("trainer 1", "--cpu-level", "portable")
    cluster.start_rest().expect(0)
    assert "warning: trainer 1 uses portable kernels" in cluster.members["trainer 0"].log


def paddle_variables(ports):
    common = {"PADDLE_PSERVER_ENDPOINTS": ",".join(f"127.0.0.1:{port}" for port in ports),
              "PADDLE_TRAINERS": "a:1,b:2", "CPU_NUM": "2", "FLAGS_rpc_deadline": "90000"}
    return [{**common, **own} for own in [
        {"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": str(ports[0])},
        {"TRAINING_ROLE": "PSERVER", "PADDLE_CURRENT_ENDPOINT": f"127.0.0.1:{ports[1]}"},
        {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "0", "PADDLE_CURRENT_ENDPOINT": "a:1"},
        {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "1"}]]


def test_paddles_variables_place_the_daemons(shop, clicks):
    expected = shop.train("--train", clicks, "--slices", 4)["model_hash"]
    members = [shop.run("--train", clicks, env=env)
               for env in paddle_variables([shop.free_port(), shop.free_port()])]
    assert [expected in member.expect(0).output for member in members] == [0, 0, 1, 0]
    assert members[2].log.count("give --mode sync --batch-size 2048") == 1


def test_node_flags_start_each_hosts_share(shop, clicks):
    expected = shop.train("--train", clicks, "--slices", 4)["model_hash"]
    flags = ["--train", clicks, "--node_ips", "127.0.0.1,127.0.0.2", "--nproc_per_node", 2,
             "--port", shop.free_port()]
    second = shop.run(*flags, "--current_node_ip", "127.0.0.2")
    assert expected in shop.run(*flags, "--node_id", 0).expect(0).output
    second.expect(0, "pserver 1:", "trainer 2:", "trainer 3:")


SLURM = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "7",
         "SLURM_STEP_TASKS_PER_NODE": "2(x3),1(x2)",
         "SLURM_STEP_NODELIST": "127.0.[0-1].[9-10],127.0.0.3"}


def test_slurms_lists_give_the_addresses(shop, clicks):
    run = shop.run("--train", clicks, "--pservers", 5, "--port", shop.free_port(),
                   "--verbose", env=SLURM)
    port = shop.sockets[-1].getsockname()[1]
    run.await_log(f"trainer 2: --endpoints is 127.0.0.9:{port},127.0.0.9:{port + 1},"
                  f"127.0.0.10:{port},"
                  f"127.0.0.10:{port + 1},127.0.1.9:{port}\n")


ODD = range(1, 400, 2)


@pytest.mark.parametrize("listed, hosts", [
    (f"127.0.[{','.join(map(str, range(0, 200, 2)))}].[1,3]",
     [f"127.0.{i}.{j}" for i in range(0, 200, 2) for j in (1, 3)]),
    (f"127.0.0.1,node[{','.join(f'{i:05}' for i in ODD)}]",
     ["127.0.0.1", *(f"node{i:05}" for i in ODD)]),
    ("127.0.0.1,n[08-10,7,099-100,1,1-2],[1-2],n1-ib.example,r[1-2]-ib",
     "127.0.0.1 n08 n09 n10 n7 n099 n100 n1 n1 n2 1 2 n1-ib.example r1-ib r2-ib".split()),
    ("127.0.0.1\nb\nc\n", ["127.0.0.1", "b", "c"]),
], ids=["products", "long", "mixed", "lines"])
def test_every_form_of_slurms_host_list(shop, clicks, listed, hosts):
    """The last task is the trainer, which looks only for pserver 0 until the job starts."""
    run = shop.run("--train", clicks, "--pservers", len(hosts) - 1, "--port", shop.free_port(),
                   env={
                       "SLURM_STEP_NUM_TASKS": str(len(hosts)), "SLURM_PROCID": str(len(hosts) - 1),
                       "SLURM_STEP_TASKS_PER_NODE": f"1(x{len(hosts)})",
                       "SLURM_STEP_NODELIST": listed})
    run.await_log("waiting for pserver 0")
    words = Path(f"/proc/{run.popen.pid}/cmdline").read_text().split("\0")
    endpoints, = (word.partition("=")[2] for word in words if word.startswith("--endpoints="))
    assert [each.partition(":")[0] for each in endpoints.split(",")] == hosts[:-1]


@pytest.mark.parametrize("flags, env, message", [
    ([], SLURM, "--pservers says how many"),
    (["--pservers", 2, "--trainers", 2], SLURM, "need 4 ranks, not 8"),
    (["--pservers", 2], {**SLURM, "SLURM_DISTRIBUTION": "cyclic"}, "give --endpoints"),
    (["--pservers", 2], {**SLURM, "SLURM_STEP_NODELIST": "n[1-99999999999]"}, "more than 1280"),
    (["--pservers", 2], {**SLURM, "SLURM_STEP_NODELIST": "n[1-"}, "cannot read"),
    (["--pservers", 2], {**SLURM, "SLURM_STEP_NODELIST": "n" * 255 + "[1-2]"}, "longer than 255"),
    (["--node-ips", "127.0.0.1", "--trainers", 4], {}, "contradicts --node-ips"),
    (["--node-ips", "127.0.0.1", "--nproc-per-node", 2, "--split", "none", "--train", "-"], {},
     "can be read only once"),
    (["--launcher", "mpi"], {}, "not a rank of mpirun"),
    (["--node-ips", "a,b", "--node-id", 2], {}, "must name one of --node-ips"),
    (["--role", "pserver", "--endpoints", "127.0.0.1:1"], {"POD_IP": "::1", "PADDLE_PORT": "2"},
     "[::1]:2, is not in --endpoints"),
])
def test_a_placement_that_cannot_work_is_refused(shop, clicks, flags, env, message):
    shop.run("--train", clicks, *flags, env=env).expect(2, message)
