"""A job whose saves are deltas and compactions by turns, and the stages of writing one."""
import hashlib
import json

CLUSTER = ["--pservers", 2, "--trainers", 2]
IDS, STEPS, EVERY = 2000, 40, 4


def write_visits(shop, name="visits", ids=range(IDS)):
    """Each id once, in order."""
    return shop.write(name, "label,id\n" + "".join(f"{n % 3 % 2},i{n}\n" for n in ids))


def cycling_job(shop):
    """Two epochs of 20 steps. EVERY steps change a fifth of the embeddings."""
    return ["--train", write_visits(shop), "--model", "fm", "--dim", 32, "--batch-size", 100,
            "--shuffle", "false", "--split", "example", "--slices", 2, "--epochs", 2,
            "--sparse-optimizer", "adam"]


def stages(folder, prefix, number, shard):
    """For the one with that number: the part of a fault (see slow_disk.c) after its effect."""
    before, own = f"{folder}/{prefix}-{number - 1:06}", f"{folder}/{prefix}-{number:06}"
    partial = f"*{folder}/partial-*"
    return {"folder": f"mkdir {partial} 0 {before}",
            "first write": f"write {partial}/{shard} 0 {before}",
            "mid-write": f"write {partial}/{shard} 200 {before}",
            "sync": f"sync {partial}/{shard} 0 {before}",
            "manifest": f"rename {partial}/manifest.json 0 {before}",
            "sync of its folder": f"sync {partial[:-1]}{'?' * 16} 0 {before}",
            "rename": f"rename {own} 0 {before}",
            "sync of the rename": f"sync */{folder} 0 {own}",
            "pruning": f"rename {partial[:-1]}{'?' * 16} 0 {own}",
            "mid-pruning": f"unlink {partial[:-1]}00000000* 1 {own}"}


def manifests(shop, folder):
    return [json.loads(path.read_text())
            for path in sorted((shop.folder / folder).glob("[cv]*-*/manifest.json"))]


def depths(shop, folder):
    """How many older layers each checkpoint or version needs."""
    return [len(manifest.get("layers", [])) for manifest in manifests(shop, folder)]


def tool(shop, *words):
    return shop.start("sounder", *words).expect(0).output


def digest(shop, name):
    return hashlib.sha256((shop.folder / name).read_bytes()).hexdigest()


def export(shop, source):
    """Writes the file `model`, and returns its digest."""
    tool(shop, "export", "--from", source, "--output", "model")
    return digest(shop, "model")


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
