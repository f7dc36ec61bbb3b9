"""Compares `sounder run --auto` with a plain run, LightGBM and logistic regression.

Prints a Markdown table of test AUCs, and the CPU time of --auto as a multiple of the plain run's.
The peers need lightgbm, scikit-learn, pandas and zstandard. They have their defaults, but for
C = 0.1, and are told which columns are numeric and which to leave out. Sounder is told only the
label and the columns that leak it.
"""
import argparse
import gzip
import importlib
import json
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional


@dataclass
class DataSet:
    train: str
    test: Optional[str] = None  # without one, every fifth example from the first
    label: Optional[str] = None  # of a table with a header
    leaks: str = ""
    separator: str = ","
    ids: str = ""  # for the peers: a pattern for the columns of numbers that are categories
    unused: str = ""  # and one for those that they leave out


DATA_SETS = {
    "bank-marketing": DataSet("bank-marketing/bank-additional-full.csv.gz", label="y",
                              leaks="duration", separator=";"),
    "Avazu": DataSet("avazu/avazu.csv.gz", label="click", ids=".*", unused="id"),
    "Criteo": DataSet("criteo/train.tsv.gz", "criteo/test.tsv.gz", separator="\t"),
    "a9a": DataSet("formats/a9a.libsvm.gz", "formats/a9a.test.libsvm.gz"),
    "KuaiRand": DataSet("kuairand/train.csv.zst", "kuairand/test.csv.zst", label="is_click",
                        leaks="long_view,is_like,play_time_ms", ids=".*_id|tab|music_type",
                        unused="time_ms|hist_.*"),
}


def find_files(data: DataSet, folder: Path, scratch: Path) -> tuple[Path, Path]:
    if data.test:
        return folder / data.train, folder / data.test
    header, *lines = gzip.decompress((folder / data.train).read_bytes()).splitlines(keepends=True)
    train, test = scratch / "train.csv", scratch / "test.csv"
    train.write_bytes(header + b"".join(line for i, line in enumerate(lines) if i % 5))
    test.write_bytes(header + b"".join(lines[::5]))
    return train, test


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(build: Path, scratch: Path, flags: list[str]) -> tuple[float, float, str]:
    """Gives the test AUC, the CPU seconds and the log."""
    summary = scratch / "summary.json"
    start = children_seconds()
    done = subprocess.run([str(build / "bin/sounder"), "run", f"--summary={summary}", *flags],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stdout)
    return json.loads(summary.read_text())["test"]["auc"], children_seconds() - start, done.stdout


def read_table(data: DataSet, train: Path, test: Path) -> tuple[Any, Any, Any, int]:
    """Gives the features for trees and for a linear model, the labels, and the test's first row."""
    pandas, numpy = map(importlib.import_module, ["pandas", "numpy"])
    compose = importlib.import_module("sklearn.compose")
    prepare = importlib.import_module("sklearn.preprocessing")
    parts = [pandas.read_csv(path, sep=data.separator, header=0 if data.label else None)
             for path in (train, test)]
    frame, first = pandas.concat(parts, ignore_index=True).rename(columns=str), len(parts[0])
    labels = frame.pop(data.label or "0").isin([1, "yes"]).to_numpy()
    frame = frame.drop(columns=[*filter(None, data.leaks.split(",")),
                                *frame.columns[frame.columns.str.fullmatch(data.unused)]])
    numbers = [name for name in frame.select_dtypes("number")
               if name not in frame.columns[frame.columns.str.fullmatch(data.ids)]]
    categories = [name for name in frame if name not in numbers]
    flat = frame[numbers].fillna(0)
    flat = numpy.sign(flat) * numpy.log1p(flat.abs())
    for name in categories:
        flat[name] = pandas.factorize(frame[name])[0]
        frame[name] = flat[name].astype("category")
    encoder = compose.make_column_transformer(
        (prepare.StandardScaler(), numbers),
        (prepare.OneHotEncoder(handle_unknown="ignore"), categories)).fit(flat[:first])
    return frame, encoder.transform(flat), labels, first


def read_libsvm(train: Path, test: Path) -> tuple[Any, Any, Any, int]:
    numpy, sparse = map(importlib.import_module, ["numpy", "scipy.sparse"])
    x, y, test_x, test_y = importlib.import_module("sklearn.datasets").load_svmlight_files(
        [str(train), str(test)])
    features = sparse.vstack([x, test_x]).tocsr()
    return features, features, numpy.concatenate([y, test_y]) > 0, len(y)


def peer_aucs(data: DataSet, train: Path, test: Path) -> list[float]:
    for_trees, for_linear, labels, first = (
        read_libsvm(train, test) if "libsvm" in train.name else read_table(data, train, test))
    trees = importlib.import_module("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1)
    linear = importlib.import_module("sklearn.linear_model").LogisticRegression(
        C=0.1, max_iter=1000)
    auc = importlib.import_module("sklearn.metrics").roc_auc_score
    return [auc(labels[first:], model.fit(x[:first], labels[:first]).predict_proba(x[first:])[:, 1])
            for model, x in [(trees, for_trees), (linear, for_linear)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print the log of --auto")
    arguments = parser.parse_args()
    print("| data | LightGBM | logistic regression | plain run | `--auto` | time |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.only:
        data = DATA_SETS[name]
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            train, test = find_files(data, arguments.data, scratch)
            flags = [f"--train={train}", f"--test={test}", f"--label={data.label or ''}",
                     f"--ignore={data.leaks}", f"--seed={arguments.seed}"]
            plain = [run(arguments.build, scratch, flags) for _ in range(3)]
            auc, seconds, log = run(arguments.build, scratch, [*flags, "--auto"])
            peers = (["", ""] if arguments.no_peers else
                     [f"{peer:.4f}" for peer in peer_aucs(data, train, test)])
        times = seconds / statistics.median(figures[1] for figures in plain)
        print(f"{log if arguments.verbose else ''}| {name} | {' | '.join(peers)} "
              f"| {plain[0][0]:.4f} | {auc:.4f} | {times:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
