"""Times criteo-small on the same rows as plain text and as Parquet, the two taking turns.

The Parquet file is written with pyarrow's defaults, but for --codec. CPU time is that of all the
job's processes, start-up included. It depends less than the speed on what else the machine does.
"""
import argparse
import importlib
import operator
import resource
import statistics
import sys
from pathlib import Path

from bench import EXAMPLES, NUMBERS, SETUPS, SLOTS, WORKLOADS
from bench import pin_cores, run_workload, synthetic_data


def as_parquet(text: Path, folder: Path, codec: str) -> Path:
    sys.path.append(str(folder / "python"))
    csv, parquet = (importlib.import_module(f"pyarrow.{name}") for name in ("csv", "parquet"))
    types = {"label": "int32", **{f"I{i + 1}": "int64" for i in range(NUMBERS)},
             **{f"C{i + 1}": "string" for i in range(SLOTS)}}
    data = folder / f"{text.name}.{codec}.parquet"
    if not data.exists() or data.stat().st_mtime < text.stat().st_mtime:
        table = csv.read_csv(text, csv.ReadOptions(column_names=list(types)),
                             csv.ParseOptions(delimiter="\t"),
                             csv.ConvertOptions(column_types=types, strings_can_be_null=True))
        partial = data.with_suffix(".partial")
        parquet.write_table(table, partial, compression=codec)
        partial.rename(data)
    return data


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--workload", choices=[each.name for each in WORKLOADS],
                        default="criteo-small")
    parser.add_argument("--setup", choices=list(SETUPS), default="2x2 async")
    parser.add_argument("--train", type=Path, help="Criteo rows, in place of synthetic ones")
    parser.add_argument("--codec", default="snappy", choices=["snappy", "zstd", "lz4", "none"])
    arguments = parser.parse_args()
    pin_cores()
    workload, = (each for each in WORKLOADS if each.name == arguments.workload)
    text = arguments.train or synthetic_data(arguments.build, EXAMPLES)
    files = {"text": text, "Parquet": as_parquet(text, arguments.build, arguments.codec)}
    speeds: dict[str, list[float]] = {name: [] for name in files}
    costs: dict[str, list[float]] = {name: [] for name in files}
    for run in range(arguments.runs):
        for name in sorted(files, reverse=run % 2 == 1):
            before = cpu_seconds()
            summary = run_workload(arguments.build, workload, arguments.setup, files[name])
            costs[name].append(1e6 * (cpu_seconds() - before) / summary["examples"])
            speeds[name].append(summary["examples_per_s"])
    for unit, values in ("examples/s", speeds), ("CPU µs an example", costs):
        ratios = list(map(operator.truediv, values["Parquet"], values["text"]))
        medians = [f"{name} {statistics.median(values[name]):,.2f}" for name in files]
        print(f"{unit}: {', '.join(medians)}; Parquet / text {statistics.median(ratios):.2f} "
              f"({min(ratios):.2f}–{max(ratios):.2f})")


if __name__ == "__main__":
    main()
