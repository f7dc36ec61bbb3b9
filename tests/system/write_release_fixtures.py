"""Has a release's build write tests/fixtures/release-VERSION, from synthetic data.

`make release-fixtures` runs it, with BUILD_DIR naming the build in the release's source tree.

  data/             the examples that the jobs read
  models/NAME       a job file, its checkpoint and export, and what they score
  half-done/MODE    a job file and a checkpoint from the middle of its job
  library/          a checkpoint of the factorisation example's model
  sources/          the release's header, protocol, examples and job files
  options.json      what each flag, variable and job file does to --print-config
  expected.json     the keys of the outputs, and the results of the examples
"""
import contextlib
import json
import random
import re
import shutil
import tempfile
from pathlib import Path

import release
from harness import BUILD, Workshop, wait_until
from release import PORTABLE, counts, printed_config, scores, tool

TREE = BUILD.parent
SOURCES = ["sounder.h", "sounder.proto", "factorise.c", "score.c", "client.py", "sounder.py",
           "train.py"]

# Large initial rows, so that a score shows any change in those of unseen ids.
SMALL = {"dim": 2, "hidden": 3, "bottom-hidden": 3, "embedding-scale": 0.5, "batch-size": 4}
TABLE = {"dense": "price,age", "multi": "tags", "multi-separator": "^"}
FEW = {"features": "I1,I2,I3,C1,C2,C3,C4,C5"}

# Each case's data and options. Between them they have every model, every optimizer, every kind of
# block in a shard, every transform of numbers, and every format's way from text to ids.
MODELS = {
    "lr": ("criteo.tsv", {"optimizer": "ftrl", "sparse-optimizer": "ftrl"}),
    "fm": ("criteo.tsv", {**FEW, "optimizer": "sgd", "sparse-optimizer": "sgd", "l2": 0.5,
                          "l2-rows": "all"}),
    "dnn": ("criteo.tsv", {**FEW, "optimizer": "momentum", "sparse-optimizer": "momentum",
                           "hidden": "8,6", "batch-norm": "true", "dropout": 0.2}),
    "wide-deep": ("criteo.tsv", {**FEW, "optimizer": "adagrad", "admit-count": 2,
                                 "admit-sketch": "16K", "row-ttl-steps": 100,
                                 "memory-limit": "1G"}),
    "deepfm": ("criteo.tsv", {"embedding-scale": 0.2, "pservers": 2}),
    "dcn": ("criteo.tsv", {**FEW, "sparse-optimizer": "rowwise-adagrad"}),
    "dlrm": ("criteo.tsv", {**FEW, "sparse-optimizer": "adam"}),
    "ctr": ("ctr.txt", {"lr": 0.05}),
    "csv": ("small.csv", {"model": "deepfm", **TABLE, "dense": "price:bucket,age:standardize",
                          "buckets": 4, "pooling": "mean"}),
    "slot": ("slot.txt", {"model": "fm"}),
    "multislot": ("multislot.txt", {"model": "fm", "format": "multislot",
                                    "columns": "click,1,2,dense_feature"}),
    "libsvm": ("libsvm.txt", {"model": "fm"}),
    "libffm": ("libffm.txt", {"model": "fm"}),
    "vw": ("vw.txt", {"model": "fm"}),
}
LINES = {
    "ctr.txt": "{a} {b}\t{c}:1 {a}:0.5\t{label}",
    "small.csv": "{label},{x},{a},city{b},t{c}^t{a}",
    "slot.txt": "click:{label} dense_feature:{x} 1:{a} 2:{b} 2:{c}",
    "multislot.txt": "1 {label} 1 {a} 2 {b} {c} 1 {x}",
    "libsvm.txt": "{label} {a}:1 1{b}:{x}",
    "libffm.txt": "{label} 0:{a}:1 1:{b}:{x}",
    "vw.txt": "{label} |user u{a} v{b}:{x} |ad a{c}",
}
HEADER = "click,price,age,city,tags\n"

# In the half-done jobs outside sync mode each example has an id of its own, and the rate is so low
# that its logit stays near 0. So its row moves by one small step each time that it is trained on.
UNIQUE_IDS, RATE, BATCH, EPOCHS = 512, 1e-6, 8, 2

# A value for each placeholder in the options' reference, and for the options that it does not suit.
SAMPLES = {"N": "7", "X": "0.25", "N,...": "7,5", "X,...": "0.25,0.5", "SECONDS": "7", "SIZE": "7M",
           "N|P%": "7%", "HOST:PORT": "127.0.0.1:7", "HOST:PORT,...": "127.0.0.1:7,127.0.0.1:8",
           "HOST": "127.0.0.1", "HOST,...": "127.0.0.1,127.0.0.2", "--config": "demo.env",
           "--geo-cache-rows": "70000", "--shuffle-window": "7000"}
TLS = ["--tls-cert=cert", "--tls-key=key", "--tls-ca=ca"]
COMPANIONS = {"--tls-cert": TLS, "--tls-key": TLS, "--tls-ca": TLS, "--metric": ["--group-by=user"]}
# Defaults that follow from other options, and Paddle's variables.
COMBINATIONS = [
    (["--trainers=3", "--threads=2", "--mode=async"], {}),
    (["--optimizer=sgd", "--sparse-optimizer=sgd", "--lr=0.5"], {}),
    (["--batch_size", "7", "--train", "a", "b", "--insecure"], {"SOUNDER_BATCH_SIZE": "5"}),
    (["--model=ctr"], {"USE_L2_DECAY": "1", "LR_DECAY": "1"}),
    ([], {"PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1:7,127.0.0.1:8", "PADDLE_TRAINERS_NUM": "3",
          "PADDLE_TRAINER_ID": "2", "TRAINING_ROLE": "TRAINER", "CPU_NUM": "2",
          "FLAGS_rpc_deadline": "9000", "FLAGS_rpc_retry_times": "2"}),
    ([], {"PADDLE_PSERVER_ENDPOINTS": "127.0.0.1:7,127.0.0.1:8", "PADDLE_TRAINERS": "2",
          "TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": "8"}),
    ([], {"PADDLE_CURRENT_ENDPOINT": "127.0.0.1:8",
          "FLAGS_communicator_max_send_grad_num_before_recv": "7"}),
]


@contextlib.contextmanager
def workshop(*folders):
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.closing(Workshop(Path(folder))) as shop:
            release.copy_in(shop, *folders)
            yield shop


def keep(shop, folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        if (shop.folder / name).is_dir():
            shutil.copytree(shop.folder / name, folder / name,
                            ignore=shutil.ignore_patterns("lock*"))
        else:
            shutil.copy(shop.folder / name, folder)


def write_json(path, record):
    """One line for each key."""
    lines = [f"{json.dumps(key)}: {json.dumps(value, default=sorted)}"
             for key, value in record.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_job(shop, options):
    shop.write("job.env", "".join(f"SOUNDER_{name.upper().replace('-', '_')}={value}\n"
                                  for name, value in {"checkpoints": "saved", **options}.items()))


def made_up_lines(template, count, ids, seed):
    draw = random.Random(seed).choice
    return "".join(template.format(label=n % 2, a=draw(ids), b=draw(ids), c=draw(ids),
                                   x=draw(range(1, 10)) / 10 + 0.25) + "\n" for n in range(count))


def write_data(folder):
    """Beside each model's data is score-NAME: half of its lines, and as many with unseen ids."""
    with workshop() as shop:
        criteo = tool(shop, "synth", "--examples", 12, "--output", "-").splitlines(keepends=True)
    texts = {"criteo.tsv": "".join(criteo[:8]), "score-criteo.tsv": "".join(criteo[4:])}
    for name, template in LINES.items():
        header = HEADER if name.endswith(".csv") else ""
        texts[name] = header + made_up_lines(template, 8, range(1, 7), 1)
        texts[f"score-{name}"] = (header + made_up_lines(template, 4, range(1, 7), 1)
                                  + made_up_lines(template, 4, range(70, 99), 2))
    texts["table.csv"] = HEADER + made_up_lines(LINES["small.csv"], 400, range(1, 9), 3)
    texts["unique.txt"] = "".join(f"1 {n + 1}:1\n" for n in range(UNIQUE_IDS))
    texts["ratings.txt"] = "".join(f"{n % 13} {2 ** 63 + n % 11} {n % 13 * (n % 11) / 50}\n"
                                   for n in range(143))
    folder.mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


def write_model(out, name):
    data, options = MODELS[name]
    folder = out / "models" / name
    with workshop(out / "data") as shop:
        write_job(shop, {"train": data, "model": name, **SMALL, "epochs": 2, **options})
        summary = shop.train("--config", "job.env", *PORTABLE)
        tool(shop, "export", "--from", "saved", "--output", "model.safetensors")
        keep(shop, folder, "job.env", "saved", "model.safetensors")
        write_json(folder / "expected.json", {
            "input": f"score-{data}", "model_hash": summary["model_hash"],
            "counts": counts(summary), "initial_hash": release.initial_hash(shop),
            "scores": scores(shop, "saved", f"score-{data}"),
            "after 4 epochs": release.train_on(shop, f"score-{data}", "--epochs", 4)})


def interrupt(shop, options, save_steps):
    """Runs a job on 2 pservers x 2 trainers, and leaves only its first checkpoint, as a crash soon
    after that would. Returns the whole job's summary and scores, and the checkpoint's manifest."""
    write_job(shop, {"pservers": 2, "trainers": 2, "epochs": EPOCHS, **options})
    summary = shop.train("--config", "job.env", *PORTABLE, "--save-steps", save_steps,
                         "--keep-checkpoints", 100)
    final_scores = scores(shop, "saved", "score-small.csv") if options["mode"] == "sync" else None
    first, *later = sorted(shop.folder.glob("saved/checkpoint-*"))
    for checkpoint in later:
        shutil.rmtree(checkpoint)
    manifest = release.recorded(first, "manifest.json")
    assert 0 < manifest["examples"] < summary["examples"], manifest
    losses = (shop.folder / "loss.tsv").read_text().splitlines(keepends=True)
    shop.write("whole-loss.tsv", "".join(losses))
    shop.write("loss.tsv", "".join(losses[:manifest["steps"]]))
    return summary, final_scores, manifest


def write_half_done_sync(out):
    folder = out / "half-done/sync"
    with workshop(out / "data") as shop:
        summary, final_scores, _ = interrupt(shop, {
            "mode": "sync", "train": "table.csv", **TABLE, **SMALL, "batch-size": 32,
            "lr-schedule": "cosine"}, save_steps=7)
        keep(shop, folder, "job.env", "saved", "loss.tsv", "whole-loss.tsv")
        write_json(folder / "expected.json", {"counts": counts(summary), "scores": final_scores})


def write_half_done(out, mode):
    folder = out / "half-done" / mode
    own = {"geo-steps": 4} if mode == "geo" else {}
    with workshop(out / "data") as shop:
        summary, _, _ = interrupt(shop, {
            "mode": mode, "train": "unique.txt", "model": "lr", "batch-size": BATCH, "lr": 0,
            "sparse-optimizer": "sgd", "sparse-lr": RATE, "max-staleness": 4, **own}, save_steps=12)
        keep(shop, folder, "job.env", "saved", "loss.tsv")
        share = 0.5 if mode == "geo" else 1  # Geo divides a trainer's changes among the trainers.
        write_json(folder / "expected.json", {"counts": counts(summary), "epochs": EPOCHS,
                                              "step": share * RATE * 0.5 / BATCH})


def write_sources(folder):
    folder.mkdir()
    for name in SOURCES:
        source, = (path for path in TREE.rglob(name) if BUILD not in path.parents)
        shutil.copy(source, folder / (name + release.FROZEN))
    for source in TREE.glob("examples/**/*.env"):
        shutil.copy(source, folder / (source.name + release.FROZEN))
    for path in folder.iterdir():
        path.chmod(0o644)


def option_cases(shop):
    """Flags and variables that use every row of the reference: each name, and each choice."""
    for row in re.findall(r"^\| `--.*", tool(shop, "options"), re.MULTILINE):
        usage, variables, default, meaning = row.replace("\\|", "|").strip("| ").split(" | ")
        flag, _, placeholder = usage.strip("`").partition(" ")
        if not variables.strip():
            continue
        if not placeholder:
            values = ["false", "true"] if default == "true" else ["true", "false"]
        elif "|" in placeholder and placeholder.islower():
            values = sorted(placeholder.split("|"), key=lambda choice: choice == default)
        else:
            values = [SAMPLES.get(flag, SAMPLES.get(placeholder, "sample"))]
        others = [other for other in COMPANIONS.get(flag, []) if not other.startswith(f"{flag}=")]
        for value in values:
            if value != default:
                yield [*others, f"{flag}={value}"], {}
        for alias in re.findall(r"Also `(--[a-z-]+)`", meaning):
            yield [*others, f"{alias}={values[0]}"], {}
        for variable in re.findall(r"`(\w+)`", variables):
            yield others, {variable: values[0]}
    # The options that have no variable, and that do not end the program.
    yield ["--watch", "--json", "--parent-pid=0"], {}


def write_options(out):
    with workshop() as shop:
        job_files = [release.thaw(shop, out, path.stem).name
                     for path in sorted(out.glob(f"sources/*.env{release.FROZEN}"))]
        paths = {"TRAIN": "train.tsv", "DEV": "dev.tsv", "TEST": "test.tsv", "DATA": "data"}
        cases = [*option_cases(shop), *COMBINATIONS,
                 *((["--config", name], paths) for name in job_files)]
        defaults = printed_config(shop, [], {})
        record = {"defaults": defaults}
        for flags, env in cases:
            changes = {key: value for key, value in printed_config(shop, flags, env).items()
                       if value != defaults[key]}
            words = [*(f"{key}={value}" for key, value in env.items()), "trainer", *flags]
            record[" ".join(words)] = changes
        write_json(out / "options.json", record)


def watched_outputs(shop):
    job = release.WatchedJob(shop)

    def has_every_gauge():
        status = job.status()
        late = "checkpoint_time", "examples_per_s", "rows", "progressive_auc"
        return (all(status[key] for key in late)
                and "sounder_examples_per_second gauge" in job.outputs()["metrics of pserver 0"])
    wait_until(has_every_gauge, job.status)
    return job.outputs()


def write_programs_and_outputs(out):
    record = {}
    with workshop(out / "data") as shop:
        record["finished"] = release.finished_outputs(shop)
        record["watched"] = watched_outputs(shop)
    with workshop(out / "data") as shop:
        program = release.compile_example(shop, out, "factorise", "libsounder.so.1")
        for steps in 40, 20:
            record[f"factorise {steps}"] = release.factorise(shop, program, steps,
                                                             "--checkpoints", f"saved-{steps}")
        (shop.folder / "saved-20").rename(shop.folder / "saved")
        tool(shop, "export", "--from", "saved", "--output", "model.safetensors")
        keep(shop, out / "library", "saved", "model.safetensors")
    for mode, trainers in ("sync", 2), ("async", 1):
        with workshop() as shop:
            record[f"grpc {mode}"] = release.grpc_job(shop, out, mode, trainers)
    write_json(out / "expected.json", record)


def main():
    with workshop() as shop:
        version = tool(shop, "--version").split()[1]
        models = re.search(r"--model (\S+\|\S+)", tool(shop, "run", "--help"))[1].split("|")
    assert set(models) <= set(MODELS), f"MODELS lacks one of {models}"
    out = release.FIXTURES / f"release-{version}"
    shutil.rmtree(out, ignore_errors=True)
    write_data(out / "data")
    write_sources(out / "sources")
    for name in MODELS:
        write_model(out, name)
    write_half_done_sync(out)
    for mode in "async", "half-async", "geo":
        write_half_done(out, mode)
    write_options(out)
    write_programs_and_outputs(out)


if __name__ == "__main__":
    main()
