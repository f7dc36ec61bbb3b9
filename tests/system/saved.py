"""Reads and writes what jobs save."""
import json
import struct

import numpy as np


def safetensors(tensors):
    header, data = {"__metadata__": {"by": "a test"}}, b""
    for name, array in tensors.items():
        dtype = array.dtype.kind.upper() + str(8 * array.itemsize)
        header[name] = {"dtype": dtype, "shape": array.shape,
                        "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def export_metadata(path):
    data = path.read_bytes()
    return json.loads(data[8:8 + struct.unpack("<Q", data[:8])[0]])["__metadata__"]


def read_export(path):
    data = path.read_bytes()
    size, = struct.unpack("<Q", data[:8])
    header = json.loads(data[8:8 + size])
    del header["__metadata__"]
    types = {"F32": "<f4", "I64": "<i8"}
    values = data[8 + size:]
    return {name: np.frombuffer(values[slice(*entry["data_offsets"])],
                                types[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in header.items()}


def logged_steps(shop):
    path = shop.folder / "loss.tsv"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def outcome(shop):
    summary = shop.summary()
    return [summary[key] for key in ("model_hash", "examples", "steps", "rows")], shop.losses()


def undisturbed(shop, *flags):
    shop.train(*flags)
    expected = outcome(shop)
    for name in "summary.json", "loss.tsv":
        (shop.folder / name).unlink()
    return expected
