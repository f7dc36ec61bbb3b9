"""Reads what a process serves at --metrics-listen."""
import urllib.request

from harness import DEADLINE_S

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(port, path):
    return OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=DEADLINE_S).read().decode()


def metrics(port):
    return {line.split()[0]: float(line.split()[1])
            for line in fetch(port, "/metrics").splitlines() if line[0] != "#"}
