"""The ways in which parameter servers are known to hang, lose data or leave processes behind."""
import itertools
import os
import signal
import socket
import subprocess

import pytest

from harness import ENDLESS, Cluster, in_soak, is_alive, wait_until

pytestmark = pytest.mark.waits

MEMBERS = ["pserver 0", "pserver 1", "trainer 0", "trainer 1"]


@pytest.mark.parametrize("shares", [(0, 1, 1000), (1000, 0, 1)])
def test_uneven_shares_finish(shop, lines, shares):
    cluster = Cluster(shop, "--split", "none", "--batch-size", 6, "--model", "lr", trainers=3)
    for number, batches in enumerate(shares):
        share = shop.write(f"share{number}", "".join(lines[:2 * batches]))
        cluster.start(f"trainer {number}", "--train", share)
    cluster.start_rest().expect(0)
    assert (shop.summary()["examples"], shop.summary()["steps"]) == (2002, 1000)


@pytest.mark.parametrize("split", ["chunk", "example"])
@pytest.mark.parametrize("examples", [1, 3, 513])
def test_few_examples_and_a_last_batch_of_one(shop, lines, split, examples):
    data = shop.write("few.tsv", "".join(lines[:examples]))
    summary = shop.train("--train", data, "--pservers", 2, "--trainers", 2, "--threads", 2,
                         "--split", split, "--model", "lr")
    ids = {cell for line in lines[:examples] for cell in enumerate(line.split()[14:])}
    assert (summary["examples"], summary["rows"]) == (examples, len(ids))


@pytest.mark.parametrize("name", MEMBERS)
def test_sigterm_to_any_member_stops_all(shop, clicks, name):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS).start_rest().await_training()
    cluster.members[name].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM, "stopped by SIGTERM")
    assert shop.losses()


@pytest.mark.parametrize("order", itertools.permutations(MEMBERS), ids=",".join)
def test_every_start_order(shop, clicks, order):
    expected = shop.train("--train", clicks, "--slices", 2)["model_hash"]
    cluster = Cluster(shop, "--train", clicks)
    for name in order:
        cluster.start(name).await_log("listening on|mode:")
    cluster.expect(0)
    assert shop.summary()["model_hash"] == expected


def test_early_members_say_whom_they_wait_for(shop, clicks):
    cluster = Cluster(shop, "--train", clicks)
    trainer = cluster.start("trainer 1")
    trainer.await_log(f"waiting for pserver 0 at {cluster.endpoints[0]}")
    server = cluster.start("pserver 0")
    for member in trainer, server:
        member.await_log(r"waiting for pserver 1 \(not started\), trainer 0 \(not started\)")
    cluster.start_rest().expect(0)


@pytest.mark.parametrize("name", ["pserver 0", in_soak("pserver 1"), in_soak("trainer 0"),
                                  "trainer 1"])
def test_a_missing_member_is_named_until_the_deadline(shop, clicks, name):
    cluster = Cluster(shop, "--train", clicks, "--peer-timeout", 4).start_rest(but=name)
    cluster.expect(1, f"gave up after 4 s (--peer-timeout) waiting for {name}")


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "dead"])
@pytest.mark.parametrize("name", ["pserver 0", in_soak("pserver 1"), "trainer 1"])
def test_a_lost_member_is_named_until_the_deadline(shop, clicks, name, blow):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, "--peer-timeout", 4)
    cluster.start_rest().await_training().members[name].signal(blow)
    cluster.expect(1, f": waiting for {name}", f"(--peer-timeout) waiting for {name}", but=name)


def test_a_frozen_member_that_thaws_changes_nothing(shop, clicks):
    expected = shop.train("--train", clicks, "--shuffle", "false")
    cluster = Cluster(shop, "--shuffle", "false", trainers=1)
    trainer = cluster.start("trainer 0", "--train", "-", stdin=subprocess.PIPE)
    cluster.start_rest()
    data = clicks.read_bytes()
    trainer.popen.stdin.write(data[:len(data) // 2])
    cluster.await_training().members["pserver 1"].signal(signal.SIGSTOP)
    trainer.await_log(r"waiting for pserver 1 \(not answering\)")
    cluster.members["pserver 1"].signal(signal.SIGCONT)
    trainer.popen.communicate(data[len(data) // 2:])
    cluster.expect(0)
    assert shop.summary()["model_hash"] == expected["model_hash"]


def test_a_trainer_starved_of_input_is_named(shop, clicks):
    cluster = Cluster(shop, "--split", "none", "--peer-timeout", 4)
    cluster.start("trainer 0", "--train", clicks)
    starved = cluster.start("trainer 1", "--train", "-", stdin=subprocess.PIPE)
    cluster.start_rest().expect(1, "waiting for trainer 1 (its gradient has not come)")
    assert "waiting for data from standard input" in starved.log


def test_a_pserver_that_one_trainer_cannot_reach_is_named(shop, clicks):
    cluster = Cluster(shop, "--train", clicks).start_rest(but="trainer 1")
    cluster.endpoints[1] = f"127.0.0.1:{shop.free_port()}"
    cluster.start("trainer 1").await_log(f"waiting for pserver 1 at {cluster.endpoints[1]}")


def test_a_trainer_that_has_finished_may_be_restarted(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--test", "-")
    evaluator = cluster.start("trainer 0", stdin=subprocess.PIPE)
    cluster.start_rest()
    evaluator.await_log("trained on")
    cluster.members["trainer 1"].signal(signal.SIGKILL)
    cluster.members["trainer 1"].popen.wait()
    cluster.start("trainer 1").await_log("has nothing left to do")
    evaluator.popen.communicate(clicks.read_bytes())
    cluster.expect(0)


def test_a_port_in_use_is_refused(shop):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        shop.start("pserver", "--endpoints", address).expect(1, address, "Address already in use")


def test_a_port_that_another_pserver_has_is_refused(shop, clicks):
    cluster = Cluster(shop, "--train", clicks)
    cluster.start("pserver 0").await_log("listening")
    cluster.spawn("pserver 0").expect(1, cluster.endpoints[0], "Address already in use")
    cluster.start_rest().expect(0)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_double_is_refused_and_a_restart_let_in(shop, clicks, blow):
    cluster = Cluster(shop, "--train", clicks).start_rest(but="trainer 1")
    first = cluster.members["trainer 0"]
    first.await_log(r"waiting for .*trainer 1 \(not started\)")
    cluster.spawn("trainer 0").expect(2, "trainer 0 is already running")
    first.signal(blow)
    first.popen.wait()
    cluster.start("trainer 0")
    cluster.start_rest().expect(0)
    assert shop.summary()["examples"] == 3000


@pytest.mark.parametrize("flags, phrase", [
    (["--batch-size", 256], '--batch-size is "256" for this trainer, but "512"'),
    (["--job-name", "other"], 'belongs to the job "sounder", not "other"'),
    (["--trainers", 3], "--trainers is 3"),
    (["--train", "", "--train", "other.tsv"], "may differ only with --split none"),
])
def test_a_trainer_of_another_job_is_turned_away(shop, clicks, lines, flags, phrase):
    shop.write("other.tsv", "".join(lines[:100] + lines[:99:-1]))
    cluster = Cluster(shop, "--train", clicks).start_rest(but="trainer 1")
    cluster.members["trainer 0"].await_log(r"waiting for .*trainer 1 \(not started\)")
    cluster.spawn("trainer 1", *flags).expect(2, phrase)
    cluster.start_rest().expect(0)


def test_bad_input_ends_every_member_with_its_reason(shop, lines):
    data = shop.write("bad.tsv", "".join(lines[:2000] + ["2" + lines[0][1:]] + lines[2000:]))
    Cluster(shop, "--train", data).start_rest().expect(2, "bad.tsv:2001: column label")


def test_a_missing_file_ends_every_member_with_its_reason(shop, clicks):
    cluster = Cluster(shop, "--train", clicks).start_rest(but="trainer 1")
    cluster.members["pserver 1"].await_log(r"waiting for trainer 1 \(not started\)")
    cluster.start("trainer 1", "--train", "absent.tsv")
    cluster.expect(2, "cannot read absent.tsv")


@pytest.mark.parametrize("host", ["localhost", "[::1]"])
def test_names_and_ipv6(shop, clicks, host):
    if host == "[::1]":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this host has no IPv6 loopback")
    cluster = Cluster(shop, "--train", clicks, host=host)
    dead_proxy = {"http_proxy": f"http://127.0.0.1:{shop.free_port()}", "no_proxy": ""}
    for name in cluster.names:
        cluster.start(name, env=dead_proxy)
    cluster.expect(0)


def test_listening_beyond_loopback_needs_insecure(shop):
    port = shop.free_port()
    shop.start("pserver", "--endpoints", f"127.0.0.1:{port}", "--listen", f"0.0.0.0:{port}"
               ).expect(2, "beyond loopback", "--token-file", "--tls-cert", "--insecure")


def test_keep_serving(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--keep-serving", pservers=1, trainers=1)
    cluster.start_rest().members["trainer 0"].expect(0)
    server = cluster.members["pserver 0"]
    server.await_log("serving until stopped")
    cluster.spawn("trainer 0").expect(0, "the job is already done")
    server.signal(signal.SIGTERM)
    server.expect(128 + signal.SIGTERM)


@pytest.fixture
def running(shop, clicks):
    run = shop.run("--train", clicks, "--pservers", 2, "--trainers", 2, *ENDLESS,
                   start_new_session=True)
    run.await_log("step 1,")
    assert len(run.children()) == 4
    return run, run.children()


def test_ctrl_c_leaves_no_process(running):
    run, children = running
    os.killpg(run.popen.pid, signal.SIGINT)
    run.expect(128 + signal.SIGINT)
    assert not any(map(is_alive, children))


@pytest.mark.parametrize("victim", [0, 3])
def test_a_dead_child_leaves_no_process(running, victim):
    run, children = running
    os.kill(children[victim], signal.SIGKILL)
    run.expect(1, f"{MEMBERS[victim]} died of SIGKILL")
    assert not any(map(is_alive, children))


def test_a_frozen_child_is_killed_on_the_way_out(running):
    run, children = running
    os.kill(children[1], signal.SIGSTOP)
    run.signal(signal.SIGTERM)
    run.expect(128 + signal.SIGTERM, "killing pserver 1, which did not stop")
    assert not any(map(is_alive, children))


def test_a_child_that_freezes_after_training_does_not_hold_up_the_end(shop, clicks):
    run = shop.run("--train", clicks, "--test", "-", "--pservers", 1, "--trainers", 2,
                   stdin=subprocess.PIPE)
    run.await_log("trained on")
    os.kill(run.children()[2], signal.SIGSTOP)
    run.popen.stdin.write(clicks.read_bytes())
    run.popen.stdin.close()
    run.expect(0, "killing trainer 1")


def test_a_killed_launcher_leaves_no_process(running):
    run, children = running
    run.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)), lambda: "the children to die")
