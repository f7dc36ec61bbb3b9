"""Times async mode when every round trip to a pserver is slow.

Each pserver stands behind a proxy on loopback that delays all bytes by half of the round trip.
"""
import argparse
import contextlib
import json
import queue
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from bench import output_of, summary_of

PSERVERS = 2


def delay(source: socket.socket, target: socket.socket, seconds: float) -> None:
    """Copies one direction of a connection, late, until it ends."""
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                chunks.put((time.monotonic() + seconds, chunk))
        chunks.put((time.monotonic() + seconds, b""))

    threading.Thread(target=receive, daemon=True).start()
    with contextlib.suppress(OSError):
        while True:
            due, chunk = chunks.get()
            time.sleep(max(due - time.monotonic(), 0))
            if not chunk:
                target.shutdown(socket.SHUT_WR)
                return
            target.sendall(chunk)


def serve(listener: socket.socket, port: int, round_trip_s: float) -> None:
    while True:
        client, _ = listener.accept()
        try:
            server = socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            client.close()
            continue
        for source, target in (client, server), (server, client):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=delay, args=(source, target, round_trip_s / 2),
                             daemon=True).start()


def run_delayed(build: Path, folder: Path, round_trip_s: float, trainers: int, *flags: str) -> Any:
    proxies, ports = [], []
    for _ in range(PSERVERS):
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports.append(free.getsockname()[1])
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        proxies.append(f"127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=serve, args=(listener, ports[-1], round_trip_s),
                         daemon=True).start()
    summary, log = folder / "summary.json", folder / "log"
    job = [f"--endpoints={','.join(proxies)}", f"--trainers={trainers}", f"--summary={summary}",
           *flags]
    roles = [["pserver", f"--server-id={i}", f"--listen=127.0.0.1:{port}"]
             for i, port in enumerate(ports)]
    roles += [["trainer", f"--trainer-id={i}"] for i in range(trainers)]
    with log.open("w") as sink:
        processes = [subprocess.Popen([f"{build}/bin/{program}", *own, *job], stdout=sink,
                                      stderr=sink) for program, *own in roles]
        if any([process.wait() for process in processes]):
            raise SystemExit(log.read_text())
    return json.loads(summary.read_text())


def show(title: str, summary: Any) -> None:
    print(f"| {title} | {summary['examples']:,} | {summary['examples_per_s']:,.0f} "
          f"| {summary['test']['auc']:.4f} | {summary['gradient_staleness_median']} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--trainers", type=int, default=16)
    parser.add_argument("--examples", type=int, default=2_000_000)
    parser.add_argument("--round-trip-ms", type=float, default=100)
    arguments = parser.parse_args()
    build, many, seconds = arguments.build, arguments.trainers, arguments.round_trip_ms / 1000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, seed, examples in ("train", 1, arguments.examples), ("test", 2, 100_000):
            output_of(build / "bin/sounder", "synth", f"--examples={examples}", f"--seed={seed}",
                      f"--output={folder / part}")
        data = [f"--train={folder / 'train'}", f"--test={folder / 'test'}"]
        print("| job | examples | examples/s | test AUC | median staleness |")
        print("|---|--:|--:|--:|--:|")
        show("sync, no delay", summary_of(build, *data))
        job = [*data, "--mode=async"]
        show(f"{many} async trainers, no delay",
             summary_of(build, f"--pservers={PSERVERS}", f"--trainers={many}", *job))
        # One trainer's speed is steady. Staleness control would only slow its first batches.
        steady = ["--steps=200", "--staleness-control=none"]
        show("1 async trainer", run_delayed(build, folder, seconds, 1, *job, *steady))
        for control in "auto", "none":
            show(f"{many} async trainers, `{control}`",
                 run_delayed(build, folder, seconds, many, *job, f"--staleness-control={control}"))


if __name__ == "__main__":
    main()
