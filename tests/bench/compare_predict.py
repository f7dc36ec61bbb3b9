"""Compares `sounder predict` with a release's, on an export of the default model.

The release trains the model on the first million examples. A time is that of a whole run, which
opens the export and scores all of the data.
"""
import statistics
import tempfile
import time
from pathlib import Path

from bench import output_of, summary_of

TRAINING = ["--batch-size=1024", "--steps=1000"]


def time_predict(build: Path, model: Path, data: Path) -> tuple[float, str]:
    """Returns the examples a second, and the output."""
    start_s = time.monotonic()
    output = output_of(build / "bin/sounder", "predict", f"--from={model}", f"--input={data}")
    elapsed_s = time.monotonic() - start_s
    return output.count("\n") / elapsed_s, output


def compare_predict(today: Path, release: Path, data: Path, runs: int) -> bool:
    """Returns whether every run gave the same output."""
    speeds: tuple[list[float], list[float]] = [], []
    outputs = set()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.safetensors")
        summary_of(release, *TRAINING, f"--train={data}", f"--checkpoints={folder}/saved")
        output_of(release / "bin/sounder", "export", f"--from={folder}/saved", f"--output={model}")
        for run in range(runs):
            for which in run % 2, 1 - run % 2:
                speed, output = time_predict((today, release)[which], model, data)
                speeds[which].append(speed)
                outputs.add(output)
    ratios = [ours / theirs for ours, theirs in zip(*speeds)]
    verdict = "same output" if len(outputs) == 1 else "OUTPUTS DIFFER"
    print(f"  {'an export':12}{statistics.median(speeds[0]):9,.0f} examples/s, "
          f"{statistics.median(ratios):.2f} of the release's "
          f"({min(ratios):.2f} to {max(ratios):.2f})  {verdict}", flush=True)
    return len(outputs) == 1
