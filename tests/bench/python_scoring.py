"""The CPU time of Model.predict() on frames, beside sounder_score() on the same examples' lines."""
import argparse
import ctypes
import functools
import importlib
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import sounder
from sounder import _native

NUMBERS = [f"I{i}" for i in range(1, 14)]
CATEGORIES = [f"C{i}" for i in range(1, 27)]


def synthesize(path: Path, examples: int, seed: int) -> Path:
    subprocess.run([_native.program("sounder"), "synth", f"--examples={examples}",
                    f"--seed={seed}", f"--output={path}"], check=True)
    return path


def score_in_c(model: Path, path: Path) -> Callable[[], Any]:
    """One call for all the lines, which are in memory already."""
    library = _native.library("sounder-score")
    scorer = ctypes.c_void_p(library.sounder_scorer_open(bytes(model), None))
    texts = path.read_bytes().splitlines()
    lines = (ctypes.c_char_p * len(texts))(*texts)
    scores = (ctypes.c_double * len(texts))()

    def score() -> Any:
        library.sounder_score(scorer, None, lines, ctypes.c_size_t(len(lines)), scores, None)
        return np.frombuffer(memoryview(scores))

    return score


def read_frames(path: Path) -> dict[str, Any]:
    pandas, polars, arrow = map(importlib.import_module, ["pandas", "polars", "pyarrow"])
    frame = pandas.read_csv(path, sep="\t", names=["label", *NUMBERS, *CATEGORIES],
                            dtype=dict.fromkeys(CATEGORIES, str))
    return {"pandas": frame,
            "pandas, categoricals": frame.astype(dict.fromkeys(CATEGORIES, "category")),
            "pandas, Python strings": frame.astype(dict.fromkeys(CATEGORIES, object)),
            "Polars": polars.from_pandas(frame),
            "Arrow": arrow.Table.from_pandas(frame)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = synthesize(folder / "train", arguments.examples, 1)
        model = sounder.train(data, export=folder / "model", progress=False)
        lines = synthesize(folder / "lines", arguments.examples, 2)
        ways = {"sounder_score()": score_in_c(folder / "model", lines)}
        for kind, frame in read_frames(lines).items():
            ways[kind] = functools.partial(model.predict, frame)
    expected = ways["sounder_score()"]().copy()
    best_s = dict.fromkeys(ways, float("inf"))
    for _ in range(arguments.rounds):
        for kind, score in ways.items():
            start_s = time.process_time()
            scores = score()
            best_s[kind] = min(best_s[kind], time.process_time() - start_s)
            assert (scores == expected).all(), kind
    for kind, seconds in best_s.items():
        print(f"{kind:24} {arguments.examples / seconds:9,.0f} examples a CPU second "
              f"{best_s['sounder_score()'] / seconds:5.0%}")


if __name__ == "__main__":
    main()
