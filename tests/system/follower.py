"""Follows a --publish folder as a server would, by docs/checkpoint-format.md alone."""
import json
import struct
from collections import defaultdict

import numpy as np

from saved import read_export

COUNTERS, DENSE, ROWS, END, REMOVALS = 1, 2, 3, 4, 7


def key_of_id(ids):
    bits = ids.astype(np.uint64)
    for shift, factor in (30, 0xbf58476d1ce4e5b9), (27, 0x94d049bb133111eb):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def blocks(path):
    data, at, kind = memoryview(path.read_bytes()), 0, None
    while kind != END:
        kind, table, place, count, values, _ = struct.unpack_from("<6I", data, at)
        size = {COUNTERS: 24 + 8 * (8 + count), DENSE: 4 * count * values, END: 0,
                ROWS: count * (8 + 4 * values), REMOVALS: 8 * count}[kind]
        yield kind, table, place, count, data[at + 24:at + 24 + size]
        at += 24 + size + 8
    assert at == len(data)


def by_key(keys, rows):
    order = np.argsort(keys)
    assert (keys[order][1:] != keys[order][:-1]).all(), "a key has two rows"
    return keys[order], rows[order]


class Model:
    """Weights as their bits. Each table is its sorted keys and their rows."""

    def __init__(self, dense=None, tables=None):
        self.dense, self.tables = dense, tables or {}

    def __eq__(self, other):
        return self.contents() == other.contents()

    def __repr__(self):
        return f"Model({ {table: len(keys) for table, (keys, _) in self.tables.items()} })"

    def contents(self):
        return self.dense.tobytes(), {table: (keys.tobytes(), rows.tobytes())
                                      for table, (keys, rows) in self.tables.items() if len(keys)}

    def after(self, paths):
        """The model with one layer's files applied."""
        dense, gone, added = {}, defaultdict(list), defaultdict(list)
        stored = defaultdict(set)  # by table and partition
        for path in paths:
            for kind, table, place, count, payload in blocks(path):
                if kind == DENSE:
                    dense[place] = payload
                if kind in (ROWS, REMOVALS):
                    gone[table].append(np.frombuffer(payload, "<u8", count))
                if kind == REMOVALS:
                    assert stored[table, place].isdisjoint(gone[table][-1].tolist()), (
                        "a removal comes after its key's row")
                if kind == ROWS:
                    stored[table, place].update(gone[table][-1].tolist())
                    rows = np.frombuffer(payload[8 * count:], "<u4").reshape(count, -1)
                    added[table].append((gone[table][-1], rows))
        tables = dict(self.tables)
        for table, keys in gone.items():
            if table in tables:
                stays = ~np.isin(tables[table][0], np.concatenate(keys))
                added[table].append(tuple(part[stays] for part in tables[table]))
            if added[table]:
                tables[table] = by_key(*map(np.concatenate, zip(*added[table])))
        return Model(np.frombuffer(b"".join(dense[place] for place in range(len(dense))), "<u4"),
                     tables)


def exported_model(path):
    tensors = read_export(path)
    names = [name[:-len(".ids")] for name in tensors if name.endswith(".ids")]
    tables = {table: by_key(key_of_id(tensors.pop(f"{name}.ids")),
                            tensors.pop(f"{name}.rows").view("<u4"))
              for table, name in enumerate(names)}
    return Model(np.frombuffer(b"".join(tensor.tobytes() for tensor in tensors.values()), "<u4"),
                 tables)


class Follower:
    def __init__(self, folder):
        self.folder = folder
        self.model, self.manifest = None, {"id": None, "number": 0}
        self.deltas = self.starts = 0

    def path(self, number):
        return self.folder / f"version-{number:06}"

    def read_manifest(self, number):
        return json.loads((self.path(number) / "manifest.json").read_text())

    def files(self, number, suffix=""):
        return [self.path(number) / f"shard-{shard}{suffix}"
                for shard in range(self.read_manifest(number)["shards"])]

    def read_afresh(self, manifest):
        base = manifest["number"] - len(manifest["layers"])
        model = Model().after(self.files(base))
        for number in range(base + 1, manifest["number"] + 1):
            model = model.after(self.files(number, ".delta"))
        return model

    def take(self, number):
        manifest = self.read_manifest(number)
        if manifest["parent"] == self.manifest["id"]:
            model = self.model.after(self.files(number, ".delta"))
            assert manifest["layers"] or model == self.read_afresh(manifest), (
                f"the deltas up to version {number} do not add up to its base")
            self.deltas += 1
        else:
            model = self.read_afresh(manifest)
            self.starts += 1
        self.model, self.manifest = model, manifest

    def follow(self):
        """Takes each new version that has not been pruned, and yields its step and its model."""
        for number in sorted(int(path.name[-6:]) for path in self.folder.glob("version-*")):
            if number > self.manifest["number"]:
                try:
                    self.take(number)
                except FileNotFoundError:
                    assert not self.path(number).exists(), f"version {number} is not whole"
                else:
                    yield self.manifest["steps"], self.model

    def catch_up(self):
        for _ in self.follow():
            pass
        return self.model
