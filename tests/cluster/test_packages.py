"""make install and make deb, from a fresh clone."""
from harness import ROOT, real_data
from tools import call

INSTALL = """
    for folder in usr etc var; do
        mkdir $folder.up $folder.work
        mount -t overlay -o lowerdir=/$folder,upperdir=$folder.up,workdir=$folder.work \
            overlay /$folder
    done
    dpkg -i *.deb >&2
    getent passwd sounder
    "$@"
    man -w pserver
    for example in factorisation/factorise:sounder serving/score:sounder-score; do
        cc /usr/share/doc/sounder/examples/${example%:*}.c \
            $(pkg-config --cflags --libs ${example#*:})
        ./a.out 2>&1 | grep ^usage
    done
    sounder inspect --train "$PARQUET" | grep parquet
    dpkg --purge sounder-parquet >&2
    sounder inspect --train "$PARQUET" 2>&1 | grep 'install sounder-parquet'
    dpkg --purge sounder >&2
    ! test -e /usr/bin/sounder"""


def run_examples(shop, prefix, kind):
    """Builds them as docs/library.md says, and gives what they print."""
    link = {"shared": '$(pkg-config --cflags --libs $2)',
            "static": '$(pkg-config --cflags --libs --static $2 | sed "s/-l$2 /-l:lib$2.a /")'}
    search = {"LD_LIBRARY_PATH": str(prefix / "lib")} if kind == "shared" else {}
    shop.write("ratings", "".join(f"{n % 7} {n % 5} {n % 3}\n" for n in range(100)))
    printed = []
    for source, library, arguments in [("factorisation/factorise.c", "sounder", ["ratings", 9]),
                                       ("serving/score.c", "sounder-score", ["model"])]:
        call("env", f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig", "sh", "-c",
             f'eval cc -Wall -Werror \'"$1"\' {link[kind]}', "sh",
             prefix / "share/doc/sounder/examples" / source, library, cwd=shop.folder)
        with (shop.folder / "lines").open() as lines:
            printed.append(shop.start(shop.folder / "a.out", *arguments, stdin=lines, env=search
                                      ).expect(0).output)
    return printed


def test_both_installations_run_the_main_job_outside_the_checkout(shop):
    clone, prefix = shop.folder / "clone", shop.folder / "the prefix"
    call("git", "clone", ROOT, clone)
    (clone / "build").mkdir()
    call("cp", "-rL", *ROOT.glob("build/arrow-*"), clone / "build")
    parquet = real_data("formats/criteo_spark.snappy.parquet")
    call("make", "-C", clone, "install", f"PREFIX={prefix}", timeout=900)
    call("make", "-C", clone, "deb")
    call("mv", *clone.glob("build/*.deb"), shop.folder)
    clone.rename(shop.folder / "moved")
    job = ["run", "--pservers", 2, "--trainers", 2, "--train", real_data("criteo/train.tsv.gz"),
           "--test", real_data("criteo/test.tsv.gz"), "--summary", "summary.json"]
    sounder = prefix / "bin/sounder"
    shop.start(sounder, *job, "--checkpoints", "saved").expect(0)
    expected = shop.summary()
    assert expected["test"]["auc"] > 0.755
    shop.start(sounder, "run", "--train", parquet).expect(0)
    printed = call("env", f"PARQUET={parquet}", "unshare", "--mount", "--net", "sh", "-ec",
                   "ip link set lo up;" + INSTALL, "sh", "sounder", *job, cwd=shop.folder)
    assert expected["model_hash"] in printed and "pserver.1.gz" in printed
    assert not list((shop.folder / "etc.up").rglob("*.wants"))

    shop.start(sounder, "export", "--from", "saved", "--output", "model").expect(0)
    shop.start(sounder, "synth", "--examples", 20, "--output", "lines").expect(0)
    scores = shop.start(sounder, "predict", "--from", "model", "--input", "lines").expect(0).output
    printed = run_examples(shop, prefix, "shared")
    assert printed == run_examples(shop, prefix, "static") and printed[1] == scores

    page = call("man", "--warnings", "-l", prefix / "share/man/man1/trainer.1")
    assert "--batch-size N" in page and "sounder status" in page
    completion = prefix / "share/bash-completion/completions/sounder"
    for words, offered in [("--batch-s run", "--batch-size"), ("ge --mode", "geo")]:
        assert call("bash", "-c", f'. "$0"; _sounder sounder {words}; echo "${{COMPREPLY[@]}}"',
                    completion).split() == [offered]
    assert "wire protocol 1\ncheckpoint format 2" in call(prefix / "bin/pserver", "--version")
    call("make", "-C", shop.folder / "moved", "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []
