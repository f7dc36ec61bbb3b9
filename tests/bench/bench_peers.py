"""Times Sounder beside TensorFlow, PyTorch, Vowpal Wabbit and PaddlePaddle, on the same two cores.

Each round runs Sounder and then every peer, and a ratio is the median of the rounds' ratios,
because a shared machine's speed drifts. Sounder and Vowpal Wabbit read text and start from empty
tables; the others go round batches in memory, and the first fifth of their run is not timed. The
peers are installed in PEERS_DIR (default ~/.cache/sounder-peers) on first use.
"""
import argparse
import json
import math
import os
import statistics
from dataclasses import dataclass
from pathlib import Path

from bench import WORKLOADS, Workload, output_of, pin_cores, summary_of
from peers import data, install

HERE = Path(__file__).resolve().parent
TRAINERS = 2
TRIAL_STEPS = 50
UNTRAINED_LOSS = math.log(2)
ERROR_LINES = 12


@dataclass(frozen=True)
class Peer:
    name: str
    environment: str
    script: str
    flags: tuple[str, ...] = ()
    models: tuple[str, ...] = ("dnn", "lr")


PEERS = [
    Peer("tf-2x2", "tf", "tensorflow_ps.py"),
    Peer("tf-local", "tf", "tensorflow_ps.py", ("--one-process",)),
    Peer("torch-fp32", "torch", "torch_local.py"),
    Peer("torch-bf16", "torch", "torch_local.py", ("--bf16",), models=("dnn",)),
    Peer("vw", "torch", "vowpal_lr.py", ("--data={build}/peers.vw",), models=("lr",)),
    Peer("paddle-async", "paddle", "paddle_async.py"),
    Peer("paddle-sync", "paddle-1.8", "paddle_fluid.py", ("--sync",)),
]


@dataclass
class SounderRun:
    build: Path
    workload: Workload
    flags: list[str]
    speed: float = 0

    def train(self, steps: int) -> float:
        epochs = steps * TRAINERS * self.workload.slice_size // data.FILE_EXAMPLES + 2
        summary = summary_of(
            self.build, "--pservers=2", f"--trainers={TRAINERS}", "--mode=async",
            "--max-merge-var-num=1", *self.workload.flags(), *self.flags,
            f"--batch-size={self.workload.slice_size}", f"--train={self.build}/peers.tsv",
            f"--epochs={epochs}", f"--steps={steps}")
        return float(summary["examples_per_s"])

    def measure(self, seconds: float) -> float:
        """The last run's speed says how many steps will last that long."""
        step_examples = TRAINERS * self.workload.slice_size
        if not self.speed:
            self.speed = self.train(math.ceil(self.train(TRIAL_STEPS) / 2 / step_examples))
        self.speed = self.train(math.ceil(self.speed * seconds / step_examples))
        return self.speed


@dataclass
class PeerRun:
    build: Path
    workload: Workload
    peer: Peer

    def measure(self, seconds: float) -> float:
        output = output_of(
            install.python_of(self.peer.environment), HERE / "peers" / self.peer.script,
            *(flag.format(build=self.build) for flag in self.peer.flags), f"--seconds={seconds}",
            f"--batch-size={self.workload.slice_size}", f"--dim={self.workload.dim}",
            "--hidden", *self.workload.hidden)
        figures = json.loads(output)
        if not figures["last_loss"] < UNTRAINED_LOSS:
            raise SystemExit(f"it learnt nothing: its last loss was {figures['last_loss']:.4f}")
        return float(figures["examples_per_s"])


def print_results(ours: list[str], speeds: dict[str, list[float]], errors: dict[str, str]) -> None:
    ours = [name for name in ours if name not in errors]
    print(f"  {'':14}{'examples/s':>12}" + "".join(f"{name + ' / it':>20}" for name in ours))
    for name, values in speeds.items():
        if name in errors:
            print(f"  {name:14}{'FAILED':>12}")
            for line in errors[name].strip().splitlines()[-ERROR_LINES:]:
                print(f"      {line}")
            continue
        ratios = [statistics.median(our / their for our, their in zip(speeds[each], values))
                  for each in ours if name not in ours]
        print(f"  {name:14}{statistics.median(values):12,.0f}"
              + "".join(f"{ratio:19.2f}x" for ratio in ratios), flush=True)


def report(build: Path, workload: Workload, peers: list[Peer], runs: int, seconds: float) -> bool:
    """Returns whether everything ran. What fails once is left out of the later rounds."""
    print(workload.name, flush=True)
    systems: dict[str, SounderRun | PeerRun] = {"sounder": SounderRun(build, workload, [])}
    if workload.name == "criteo-dnn":
        systems["sounder-bf16"] = SounderRun(build, workload, ["--precision=bf16"])
    ours = list(systems)
    systems.update({peer.name: PeerRun(build, workload, peer) for peer in peers})
    speeds: dict[str, list[float]] = {name: [] for name in systems}
    errors: dict[str, str] = {}
    for _ in range(runs):
        for name, system in systems.items():
            try:
                if name not in errors:
                    speeds[name].append(system.measure(seconds))
            except (SystemExit, OSError, ValueError) as error:
                errors[name] = str(error)
    print_results(ours, speeds, errors)
    return not errors


def parse_arguments() -> argparse.Namespace:
    names = [peer.name for peer in PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="how long each run trains")
    parser.add_argument("--only", choices=[workload.name for workload in WORKLOADS])
    parser.add_argument("--peers", type=lambda text: text.split(","), default=names,
                        metavar="NAME,...", help=f"some of {', '.join(names)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.peers) - set(names):
        parser.error(f"no such peer: {', '.join(sorted(unknown))}; there are {', '.join(names)}")
    if arguments.runs < 1 or not arguments.seconds > 0:
        parser.error("--runs and --seconds must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    plan = {workload: [peer for peer in PEERS
                       if peer.name in arguments.peers and workload.model in peer.models]
            for workload in WORKLOADS if arguments.only in (None, workload.name)}
    for name in sorted({peer.environment for peers in plan.values() for peer in peers}):
        install.install_if_missing(name)
    data.write_if_missing(arguments.build / "peers.tsv", data.criteo_lines)
    pin_cores()
    os.environ["PYTHONPATH"] = str(HERE)
    if not all([report(arguments.build, workload, peers, arguments.runs, arguments.seconds)
                for workload, peers in plan.items()]):
        raise SystemExit("Some runs failed.")


if __name__ == "__main__":
    main()
