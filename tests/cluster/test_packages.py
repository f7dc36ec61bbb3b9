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
    dpkg --purge sounder >&2
    ! test -e /usr/bin/sounder"""


def test_both_installations_run_the_main_job_outside_the_checkout(shop):
    clone, prefix = shop.folder / "clone", shop.folder / "the prefix"
    call("git", "clone", ROOT, clone)
    call("make", "-C", clone, "install", f"PREFIX={prefix}", timeout=900)
    call("make", "-C", clone, "deb")
    call("mv", *clone.glob("build/*.deb"), shop.folder)
    clone.rename(shop.folder / "moved")
    job = ["run", "--pservers", 2, "--trainers", 2, "--train", real_data("criteo/train.tsv.gz"),
           "--test", real_data("criteo/test.tsv.gz"), "--summary", "summary.json"]
    shop.start(prefix / "bin/sounder", *job).expect(0)
    expected = shop.summary()
    assert expected["test"]["auc"] > 0.755
    printed = call("unshare", "--mount", "--net", "sh", "-ec", "ip link set lo up;" + INSTALL, "sh",
                   "sounder", *job, cwd=shop.folder)
    assert expected["model_hash"] in printed and "pserver.1.gz" in printed
    assert not list((shop.folder / "etc.up").rglob("*.wants"))

    page = call("man", "--warnings", "-l", prefix / "share/man/man1/trainer.1")
    assert "--batch-size N" in page and "sounder status" in page
    completion = prefix / "share/bash-completion/completions/sounder"
    for words, offered in [("--batch-s run", "--batch-size"), ("ge --mode", "geo")]:
        assert call("bash", "-c", f'. "$0"; _sounder sounder {words}; echo "${{COMPREPLY[@]}}"',
                    completion).split() == [offered]
    assert "wire protocol 1\ncheckpoint format 1" in call(prefix / "bin/pserver", "--version")
    call("make", "-C", shop.folder / "moved", "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []
