"""--help, the warnings of options with no effect, the time left and a job's last lines."""
import os
import pty
import random
import re
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT, Cluster

COMMANDS = ["trainer", "pserver", *(f"sounder {word}" for word in (
    "run compare grid status export predict evaluate serve lookup inspect model synth checkpoint "
    "options").split())]


@pytest.fixture
def table(shop):
    """train.csv, dev.csv and test.csv, as the examples name them."""
    draw = random.Random(1)
    for name in "train", "dev", "test":
        sites = [draw.choice(["news", "shop", "mail"]) for _ in range(600)]
        shop.write(f"{name}.csv", "click,site,user,price\n" + "".join(
            f"{int(draw.random() < (0.7 if site == 'shop' else 0.2))},{site},"
            f"u{draw.randrange(20)},{draw.random():.3f}\n" for site in sites))
    return ["--train", "train.csv", "--dense", "price", "--batch-size", 100]


def no_effect(*processes):
    """The options that were warned of, each as often as it was."""
    lists = re.findall(r"warning: no effect .*: (--.*)", "".join(p.log for p in processes))
    return sorted(name for names in lists for name in names.split(", "))


def examples_of(page):
    title, *lines = page.split("\n\n")[0].splitlines()
    assert title == "Examples:" and lines
    return [shlex.split(line) for line in lines]


def try_out(shop, words):
    """Starts a command in an empty folder, where it warns and then stops for want of its files.
    One that would go on is stopped by a token file that is missing."""
    if words[0] != "sounder" or words[1] in ("serve", "status"):
        words = [*words, "--token-file", "missing"]
    process = shop.start(*words)
    process.popen.wait(60)
    assert "unknown option" not in process.log and "belongs to no option" not in process.log
    return process


def test_every_command_is_covered(shop):
    listed = re.findall(r"^  (\w+) ", shop.start("sounder", "--help").expect(0).output, re.M)
    assert sorted(f"sounder {word}" for word in listed) == sorted(COMMANDS[2:])


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_and_names_what_applies(shop, command):
    page = shop.start(*command.split(), "--help").expect(0).output
    assert len(page.splitlines()) <= 70 and max(map(len, page.splitlines())) <= 100, page
    known = re.findall(r"^\| `(--[\w-]+)", (ROOT / "docs/options.md").read_text(), re.M)
    assert set(re.findall(r"--\w[\w-]*", page)) <= {*known, "--man", "--bash"}
    for words in examples_of(page):
        assert " ".join(words).startswith(command)
        assert no_effect(try_out(shop, words)) == []
    shown = re.findall(r"^  (--[\w-]+)( \S+)?", page, re.M)
    if shown:
        assert "`sounder options`" in page
        flags = [f"{name}={sample(value.strip())}" for name, value in shown if name != "--config"]
        log = try_out(shop, [*command.split(), *flags]).log
        assert not re.search(r"no effect on (sounder|a trainer|training|this command)", log)


def sample(placeholder):
    return {"": "true", "N": "1", "X": "0.5", "N,...": "1", "SIZE": "1G", "CHARACTER": ",",
            "HOST:PORT": "127.0.0.1:1", "HOST:PORT,...": "127.0.0.1:1"}.get(
                placeholder, placeholder.split("|")[0] if "|" in placeholder else "missing/x")


def test_sounder_options_narrows_to_a_word(shop):
    output = shop.start("sounder", "options", "FTRL-").expect(0).output
    assert re.findall(r"^  (--\S+)", output, re.M) == ["--ftrl-l1", "--ftrl-l2", "--ftrl-beta"]
    shop.start("sounder", "options", "epocs").expect(2, "nearest: --epochs")


def test_the_commands_in_the_docs_draw_no_warning(shop):
    tried = 0
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
        for line in re.findall(r"^(?:build/bin/)?((?:sounder|trainer) [^$\n]*)$",
                               blocks.replace("\\\n", " "), re.M):
            words = shlex.split(re.split(r" [>&|<]", line)[0], comments=True)
            if words[1] != "synth" and not any(word.startswith("/") for word in words):
                assert no_effect(try_out(shop, words)) == [], f"{page.name}: {line}"
                tried += 1
    assert tried >= 20


@pytest.mark.parametrize("job, idle", [
    ("--model lr", "--dim 3 --embedding-scale 0.5 --hidden 5 --dropout 0.5 --batch-norm true"),
    ("", "--cross-layers 3 --bottom-hidden 7 --buckets 4 --pooling mean --momentum 0.1 --ftrl-l1 1 "
         "--ftrl-l2 1 --ftrl-beta 1 --lr-decay-steps 2 --lr-decay-rate 0.1 --admit-sketch 1M "
         "--geo-steps 2 --max-staleness 1 --fake-rpc true --save-steps 2 --incremental true "
         "--publish-steps 2 --validation-steps 2 --server-threads 3 --delta 1 --output x"),
    ("--shuffle false --sparse-optimizer sgd --lr-schedule cosine",
     "--shuffle-window 10 --l2-rows all --lr-decay-rate 0.1"),
])
def test_an_option_that_is_warned_of_changes_no_bit(shop, table, job, idle):
    plain = shop.train(*table, *job.split())
    assert no_effect(shop.processes[-1]) == []
    assert shop.train(*table, *job.split(), *idle.split())["model_hash"] == plain["model_hash"]
    assert no_effect(shop.processes[-1]) == sorted(idle.split()[::2])


@pytest.mark.parametrize("job, option", [
    ("--model dcn", "--cross-layers 3"), ("--sparse-optimizer momentum", "--momentum 0.1"),
    ("--dense price:bucket", "--buckets 4"),
    ("--lr-schedule exponential --lr-decay-rate 0.5", "--lr-decay-steps 2"),
])
def test_where_it_changes_the_model_it_draws_none(shop, table, job, option):
    plain = shop.train(*table, *job.split())
    assert shop.train(*table, *job.split(), *option.split())["model_hash"] != plain["model_hash"]
    assert no_effect(*shop.processes) == []


@pytest.mark.parametrize("line, warned", [
    ("predict --epochs 2 --dim 4 --threads 2", "--dim --epochs"),
    ("serve --lr 0.1 --threads 2", "--lr"),
    ("export --model lr", "--model"),
    ("run --publish p --publish-steps 2 --min-auc 0.6", "--publish-steps"),
    ("run --publish p --publish-steps 2 --min-auc 0", ""),
    ("run --auto --cross-layers 3", ""),
    ("run --auto --model lr --cross-layers 3", "--cross-layers"),
    ("grid --grid model=lr,dcn --cross-layers 3 --save-steps 5", ""),
    ("grid --model lr --grid dim=4,8", "--dim"),
    ("compare --server-threads 2 --checkpoints saved", "--checkpoints"),
])
def test_each_command_has_its_own_rules(shop, line, warned):
    assert no_effect(try_out(shop, ["sounder", *line.split()])) == warned.split()


def test_a_job_file_may_hold_every_commands_keys(shop, table):
    keys = shop.run(*table, "--print-config", "--export", "m", "--from", "m", "--delta", 1,
                    "--input", "test.csv", "--grid-lr", 1, "--metric", "logloss").expect(0).output
    shop.write("job", keys)
    assert no_effect(shop.run("--config", "job").expect(0)) == []
    variables = dict(word.split("=", 1) for word in shlex.split(keys, comments=True))
    assert no_effect(shop.start("trainer", env=variables).expect(0)) == []
    assert shop.start("sounder", "predict", "--config", "job").expect(0).log == ""
    shop.write("job", keys + "SOUNDER_MOMENTUM=0.5\n")
    assert no_effect(shop.run("--config", "job").expect(0)) == ["--momentum"]


@pytest.mark.parametrize("command, advises", [("run --pservers 2 --trainers 2", 1), ("compare", 0)])
def test_children_repeat_nothing(shop, table, command, advises):
    process = shop.start("sounder", *command.split(), *table, "--momentum", 0.5).expect(0)
    assert no_effect(process) == ["--momentum"]
    assert process.log.count("the model was not kept; to keep it, add --export") == advises


def test_compare_publishes_neither_run(shop, table):
    assert no_effect(shop.start("sounder", "compare", *table, "--publish", "p").expect(0)) == [
        "--publish"]
    assert not (shop.folder / "p").exists()


@pytest.mark.parametrize("by_role", [False, True])
def test_of_daemons_with_one_list_of_flags_one_speaks(shop, table, by_role):
    flags = [*table, "--momentum", 0.5, "--server-threads", 2, "--trainers", 2]
    if by_role:
        flags += ["--endpoints", f"127.0.0.1:{shop.free_port()}"]
        for place in ["pserver"], ["trainer"], ["trainer", "--trainer-id", 1]:
            shop.run(*flags, "--role", *place)
    else:
        Cluster(shop, *flags).start_rest()
    assert no_effect(*(process.expect(0) for process in shop.processes)) == ["--momentum"]
    assert sum("was not kept" in process.log for process in shop.processes) == 1


@pytest.mark.parametrize("option, verbs", [("--export", "evaluate predict serve"),
                                           ("--checkpoints", "evaluate predict export serve")])
def test_a_run_ends_with_commands_that_a_shell_can_run(shop, table, option, verbs):
    run = shop.run(*table, "--test", "test.csv", option, "it's $a model").expect(0)
    where, *lines = run.log.splitlines()[-1 - len(verbs.split()):]
    assert where.endswith("the model is in it's $a model") and "a model" not in run.output
    commands = [re.search(r": to [\w ]+: (.*)", line)[1] for line in lines]
    assert [shlex.split(command)[:4] for command in commands] == [
        [str(BUILD / "bin/sounder"), verb, "--from", "it's $a model"] for verb in verbs.split()]
    for command in commands[:-1]:
        assert no_effect(shop.start("/bin/sh", "-c", command).expect(0)) == []


def test_a_rejected_model_gets_no_advice(shop, table):
    run = shop.run(*table, "--test", "test.csv", "--min-auc", 0.99, "--export", "m").expect(2)
    assert "the model is in" not in run.log


def test_progress_shows_the_time_left_where_it_is_known(shop, table):
    log = shop.run(*table, "--log-steps", 1).expect(0).log
    assert re.search(r"step 3, .*, \d+% done, \d+ s left\n", log)
    piped = dict(stdin=subprocess.PIPE)
    for flags, is_known in ([], False), (["--steps", 6], True):
        run = shop.run(*table[2:], "--train", "-", "--log-steps", 1, *flags, **piped)
        run.popen.communicate((shop.folder / "train.csv").read_bytes())
        assert (" left" in run.expect(0, "step 3,").log) == is_known
    ours, theirs = pty.openpty()
    run = shop.run(*table, "--epochs", 10 ** 6, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    seen = b""
    while not re.search(rb"\[[#-]+\] +\d+% \d+ [\w ]+ left, step ", seen):
        seen += os.read(ours, 1 << 16)  # fails once the job has ended
    run.kill()
    os.close(ours)
