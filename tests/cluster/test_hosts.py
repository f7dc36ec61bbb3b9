"""Each process in a network namespace of its own."""
import pytest
import yaml

from access import certify, token
from harness import ROOT, wait_until
from hosts import address, network
from saved import logged_steps
from tools import call, start_on


@pytest.mark.parametrize("guard", ["token", "tls"])
def test_a_guarded_job_comes_through_a_partition_and_past_strangers(shop, guard):
    job = ["--config", "job.env", "--endpoints", f"{address(0)}:7164,{address(1)}:7164",
           "--trainers", 2, "--loss-log", "loss.tsv"]
    roles = [["pserver", "--server-id", 0], ["pserver", "--server-id", 1],
             ["trainer", "--trainer-id", 0], ["trainer", "--trainer-id", 1]]
    if guard == "token":
        guards, strangers = [token(shop)] * 4, [[], token(shop, "wrong")]
    else:
        guards = [certify(shop, "ours", f"host{i}", f"IP:{address(i)}") for i in range(4)]
        strangers = [certify(shop, "theirs", "stranger", f"IP:{address(4)}")]
    with network(5, None) as spaces:
        members = [start_on(shop, spaces[i], *roles[i], *job, *guards[i]) for i in range(4)]
        wait_until(lambda: logged_steps(shop) > 0, lambda: members[2].log)
        cable = ["ip", "-n", spaces[0].replace("-0", "-switch"), "link", "set", "port1"]
        call(*cable, "down")
        members[2].await_log(r"waiting for pserver 1 \(not answering")
        for flags in strangers:
            start_on(shop, spaces[4], *roles[3], *job, *flags).expect(2, "refused")
        status = start_on(shop, spaces[3], "sounder", "status", *job, *guards[3]).expect(0)
        assert "waiting for pserver 1 (not answering)" in status.output
        call(*cable, "up")
        for member in members:
            member.expect(0)
    assert (shop.summary()["model_hash"], shop.summary()["recoveries"]) == (shop.expected, 0)


def test_pods_find_their_places_and_one_comes_back_at_another_address(shop):
    """The Kubernetes example's command, with the host names and variable of its pods."""
    _, job = yaml.safe_load_all((ROOT / "examples/launchers/kubernetes.yaml").read_text())
    command = [word.replace("/secret/", "").replace("/data/", "")
               for word in job["spec"]["template"]["spec"]["containers"][0]["command"]]
    (shop.folder / "train").symlink_to("clicks")
    (shop.folder / "test").symlink_to("clicks")
    token(shop)

    def name_hosts(*places):
        return shop.write("hosts", "".join(f"{address(place)} clicks-{i}.clicks\n"
                                           for i, place in enumerate(places)))

    def start_pod(index, space):
        return start_on(shop, space, *command, "--config", "job.env", "--save-steps", 50,
                        name=f"clicks-{index}", hosts="hosts",
                        env={"JOB_COMPLETION_INDEX": str(index)})

    with network(5, None) as spaces:
        name_hosts(0, 1)
        pods = [start_pod(i, spaces[i]) for i in range(4)]
        pods[2].await_log("saved step")
        pods[0].kill()
        name_hosts(4, 1)
        pods[0] = start_pod(0, spaces[4])
        for pod in pods:
            pod.expect(0)
    assert (shop.summary()["model_hash"], shop.summary()["recoveries"]) == (shop.expected, 1)
