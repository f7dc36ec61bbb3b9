"""Pservers whose names appear late, vanish and move. See late_name.c."""
import pytest

from harness import BUILD, ENDLESS, SANITIZED, Cluster, wait_until

pytestmark = [pytest.mark.waits,
              pytest.mark.skipif(SANITIZED, reason="a sanitizer must be the first library")]
ENV = {"LD_PRELOAD": str(BUILD / "tests/system/late_name.so"), "LATE_ADDRESS": "address"}


def await_failed_look_ups(process):
    before = process.log.count("late.test is unknown")
    wait_until(lambda: process.log.count("late.test is unknown") >= before + 6
               or process.popen.poll() is not None, lambda: process.log)


def test_a_name_that_appears_late_is_found_at_once(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--peer-timeout", 18, pservers=1, trainers=1,
                      host="late.test")
    trainer = cluster.start("trainer 0", env=ENV)
    await_failed_look_ups(trainer)
    shop.write("address", "127.0.0.1")
    cluster.start("pserver 0", env=ENV)
    cluster.expect(0)
    assert "(its name does not resolve)" in trainer.log


def test_a_name_that_vanishes_is_found_at_its_new_address(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, "--peer-timeout", 18, pservers=1,
                      trainers=1, host="late.test")
    address = shop.write("address", "127.0.0.1")
    cluster.start("pserver 0", env=ENV)
    trainer = cluster.start("trainer 0", env=ENV)
    cluster.await_training()
    address.unlink()
    cluster.members["pserver 0"].kill()
    await_failed_look_ups(trainer)
    address.write_text("127.0.0.2")
    cluster.start("pserver 0", env=ENV)
    trainer.await_log("(?s)starts over.*step 1,")
