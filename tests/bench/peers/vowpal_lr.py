"""Vowpal Wabbit's logistic regression from text, with Adagrad and an update for each example.

conda-forge has no vw program, but `python -m vowpalwabbit` runs the same parser and learner
threads. The time of a very short run is taken off, as start-up.
"""
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import harness
from peers.data import FILE_EXAMPLES, vowpal_lines, write_if_missing

SHORT_EXAMPLES = 1000


def one_pass(data: Path) -> tuple[float, float]:
    """Returns the seconds and the mean loss."""
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-W", "ignore", "-m", "vowpalwabbit", "-d", str(data),
                           "--loss_function", "logistic", "-b", "20", "--holdout_off",
                           "--adaptive", "-l", "0.1"], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return time.monotonic() - start, float(done.stderr.split("average loss = ")[1].split()[0])


def start_up_s(data: Path) -> float:
    with tempfile.NamedTemporaryFile("w") as head, data.open() as lines:
        head.writelines(itertools.islice(lines, SHORT_EXAMPLES))
        head.flush()
        return min(one_pass(Path(head.name))[0] for _ in range(3))


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="written if it is missing")
    options = parser.parse_args()
    write_if_missing(options.data, vowpal_lines)
    overhead_s = start_up_s(options.data)
    until = time.monotonic() + options.seconds
    passes = [one_pass(options.data)]
    while time.monotonic() + passes[-1][0] / 2 < until:
        passes.append(one_pass(options.data))
    pass_s = statistics.median(seconds for seconds, _ in passes) - overhead_s
    print(json.dumps({
        "examples_per_s": (FILE_EXAMPLES - SHORT_EXAMPLES) / pass_s,
        "last_loss": passes[-1][1],
    }))


if __name__ == "__main__":
    main()
