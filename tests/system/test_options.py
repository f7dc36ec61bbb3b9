"""Flags, variables and job files."""
import shlex
import subprocess

import pytest

from harness import ROOT


def config(shop, *flags, **popen):
    """Each option's value, as --print-config gives it."""
    output = shop.start("trainer", "--print-config", *flags, **popen).expect(0).output
    return dict(word.removeprefix("SOUNDER_").split("=", 1)
                for word in shlex.split(output, comments=True))


@pytest.mark.parametrize("flags, key, value", [
    (["--batch-size", "7"], "BATCH_SIZE", "7"),
    (["--batch-size=7"], "BATCH_SIZE", "7"),
    (["--batch_size", "9", "--batch_size", "7"], "BATCH_SIZE", "7"),
    (["--batch-size", "", "--dim"], "BATCH_SIZE", "512"),
    (["--insecure"], "INSECURE", "true"),
    (["--shuffle", "0", "--dim", "3"], "SHUFFLE", "0"),
    (["--trainers", "3", "--threads", "2"], "SLICES", "6"),
    (["--lr", "0.5"], "SPARSE_LR", "0.02"),
    (["--lr", "0.5", "--sparse-optimizer", "adam"], "SPARSE_LR", "0.5"),
])
def test_flags(shop, flags, key, value):
    assert config(shop, *flags)[key] == value


def test_a_flag_beats_a_variable_beats_the_job_file(shop):
    shop.write("job", "SOUNDER_DIM=1\nSOUNDER_SEED=1\nSOUNDER_EPOCHS=1\n")
    env = {"SOUNDER_DIM": "2", "SOUNDER_SEED": "2", "SOUNDER_CONFIG": "job"}
    output = shop.run("--print-config", "--dim", 3, env=env).expect(0).output
    assert "SOUNDER_DIM=3 # flag --dim\n" in output
    assert "SOUNDER_SEED=2 # environment SOUNDER_SEED\n" in output
    assert "SOUNDER_EPOCHS=1 # job file job:3: SOUNDER_EPOCHS\n" in output
    assert "SOUNDER_BATCH_SIZE=512 # default\n" in output


def test_paddles_variables_rank_below_all_of_ours(shop):
    queue, merge, pool = (f"FLAGS_communicator_{name}" for name in (
        "send_queue_size", "max_merge_var_num", "thread_pool_size"))
    shop.write("job", f"SOUNDER_SEND_QUEUE_SIZE=1\n{queue}=2\n{merge}=2\nexport {pool}=2\n")
    values = config(shop, "--config", "job", env={
        queue: "3", merge: "3", "FLAGS_communicator_min_send_grad_num_before_recv": "4",
        "FLAGS_communicator_max_send_grad_num_before_recv": "5"})
    assert [values[key] for key in ("SEND_QUEUE_SIZE", "MAX_MERGE_VAR_NUM", "THREAD_POOL_SIZE",
                                    "MIN_SEND_GRAD_NUM_BEFORE_RECV")] == ["1", "3", "2", "4"]


def test_paddles_switches_are_for_the_ctr_model_only(shop):
    def values(*flags):
        found = config(shop, *flags, env={"USE_L2_DECAY": "1", "LR_DECAY": "1"})
        return [found[key] for key in ("L2", "L2_ROWS", "LR_SCHEDULE", "LR", "SPARSE_OPTIMIZER")]
    assert values("--model", "ctr") == ["0.1", "all", "exponential", "0.0001", "sgd"]
    assert values("--model", "ctr", "--l2", "0.2")[0] == "0.2"
    assert values() == ["0", "touched", "constant", "0.001", "adagrad"]


def test_a_knob_in_sync_mode_draws_a_warning(shop):
    trainer = shop.start("trainer", "--steps", 0, env={"FLAGS_communicator_send_queue_size": "2"})
    trainer.expect(0, "warning: no effect in sync mode (see --mode): --send-queue-size")


def test_printed_options_read_back_the_same(shop):
    flags = ["--train", "it's $HOME", "b #c", "--lr", "1e-3", "--job-name", "`x` \\"]
    shop.write("job", shop.start("pserver", "--print-config", *flags).expect(0).output)
    assert config(shop, "--config", "job") == config(shop, *flags)


JOB_FILE = r'''#!/bin/sh
set -eu
# a comment
export DATA="/data/my clicks"   # after a value
EMPTY=
LR=0.25; OTHER_TOOL=$(echo "ignored")
export LR
SOUNDER_LR=$LR SOUNDER_SEED=4
SOUNDER_TRAIN="${DATA}/day#1"
  SOUNDER_TEST='$DATA "x"'\ y
SOUNDER_SUMMARY=${EMPTY:-${ABSENT:-"fall back"}}${EMPTY-unused}
SOUNDER_LOSS_LOG=~/"a\"b\c\$"${FROM_OUTSIDE:-no}
SOUNDER_HIDDEN=8,\
4
'''


@pytest.mark.parametrize("saved", [
    JOB_FILE.encode(), JOB_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
    JOB_FILE.replace("\n", "\r").encode(), JOB_FILE.rstrip().encode("utf-16"),
], ids=["plain", "windows", "cr", "utf-16"])
def test_a_job_file_means_what_it_does_to_a_shell(shop, saved):
    env = {"FROM_OUTSIDE": "yes", "HOME": "/home/user"}
    sourced = subprocess.run(["/bin/sh", "-ac", JOB_FILE + "env"], env=env, check=True, text=True,
                             capture_output=True).stdout
    expected = dict(line.removeprefix("SOUNDER_").split("=", 1)
                    for line in sourced.splitlines() if line.startswith("SOUNDER_"))
    actual = config(shop, "--config", shop.write("job", saved), env=env)
    assert len(expected) == 7 and {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("line, reason", [
    ("SOUNDER_BATCHSIZE=4", "SOUNDER_BATCHSIZE: unknown key (nearest: SOUNDER_BATCH_SIZE)"),
    ("batch_size=4", "batch_size: it would have no effect; the option's key is SOUNDER_BATCH_SIZE"),
    ("SOUNDER_DIM=wide", 'SOUNDER_DIM: "wide" is not a whole number from 1 to 4096'),
    ("SOUNDER_TRAIN=$(touch ran)", "SOUNDER_TRAIN: it needs $(...)"),
    ("A=`touch ran`; SOUNDER_TRAIN=$A", "SOUNDER_TRAIN: it needs `...`"),
    ("SOUNDER_TRAIN=$ABSENT/x", "SOUNDER_TRAIN: $ABSENT is not set"),
    ('SOUNDER_TRAIN="open', 'a closing " is missing'),
    ("touch ran", '"touch ran" is not KEY=value'),
    ("A=x;" + "A=$A$A;" * 60, "the values expand to more than"),
])
def test_a_bad_job_file(shop, line, reason):
    shop.write("job", f"# first\n{line}\n")
    shop.run("--config", "job").expect(2, f"job:2: {reason}")
    assert not (shop.folder / "ran").exists()


@pytest.mark.parametrize("command, reason", [
    ("trainer --batchsize 4 --tokenizer=x", "--batchsize (nearest: --batch-size); unknown option"),
    ("trainer --batch-size 0", '--batch-size: "0" is not a whole number from 1 to'),
    ("trainer --batch-size 1.000", "is not a whole number"),
    ("trainer --epochs -1", "is not a whole number"),
    ("trainer --lr nan", "is not a number"),
    ("trainer --lr 0,1", "write a decimal point"),
    ("trainer --model xgboost", "is not one of"),
    ("trainer --hidden 64,x", '--hidden: "x"'),
    ("trainer --hidden 65536,65536 --steps 0", "the limit is 268435456 dense weights"),
    ("trainer --shuffle=maybe", "neither true nor false"),
    ("trainer stray", '"stray" belongs to no option'),
    ("trainer", "--train is needed"),
    ("trainer --train absent", "cannot read absent: No such file"),
    ("trainer --train absent*", "no file matches absent*"),
    ("trainer --train - --epochs 2", "standard input can be read only once"),
    ("trainer --steps 0 --summary absent/s.json", "--summary: cannot write absent/s.json"),
    ("trainer --steps 0 --summary x --loss-log ./x", "would overwrite ./x, which is --summary"),
    ("trainer --config absent", "job file absent: No such file"),
    ("trainer --trainer-id 1", "needs --trainers of at least 2"),
    ("trainer --trainers 2", "give --endpoints"),
    ("pserver", "--endpoints is needed"),
    ("pserver --endpoints ::1:80", "[::1]:PORT"),
    ("pserver --endpoints localhost:0", "not from 1 to 65535"),
    ("pserver --endpoints localhost:1,localhost:1", "listed twice"),
    ("pserver --endpoints localhost:1 --server-id 1", "past the end of --endpoints"),
    ("sounder run --trainers 2", "add --pservers"),
    ("sounder synth", "--output is needed"),
    ("sounder walk", '"walk" is not a command'),
])
def test_a_bad_command(shop, command, reason):
    shop.start(*command.split()).expect(2, reason)


def test_an_unknown_variable_draws_a_warning(shop):
    trainer = shop.start("trainer", "--print-config", env={"SOUNDER_EPOCS": "2"})
    trainer.expect(0, "SOUNDER_EPOCS (nearest: SOUNDER_EPOCHS)")


def test_sounder_options_lists_every_option(shop):
    output = shop.start("sounder", "options").expect(0).output
    for key in config(shop):
        assert f"--{key.lower().replace('_', '-')}" in output


def test_the_options_page_is_current(shop):
    page = shop.start("sounder", "options").expect(0).output
    assert page == (ROOT / "docs/options.md").read_text(), "run `make docs`"
