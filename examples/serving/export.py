"""An exported model: its tensors, mapped into memory, and the row of any id."""
import json
import math
import mmap
from typing import Any

import numpy as np
import numpy.typing as npt
import xxhash

Floats = npt.NDArray[np.floating[Any]]
MASK = 2**64 - 1
DTYPES = {"F32": "<f4", "I64": "<i8"}


class Refused(ValueError):
    """Input that this scorer would otherwise misread."""


def hash_text(text: str, seed: int) -> int:
    return int(xxhash.xxh3_64_intdigest(text.encode(), seed & MASK))


def mix(z: int) -> int:
    z &= MASK
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9 & MASK
    z = (z ^ z >> 27) * 0x94d049bb133111eb & MASK
    return z ^ z >> 31


def map_safetensors(path: str) -> tuple[dict[str, str], dict[str, npt.NDArray[Any]]]:
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__")
    return metadata, {name: np.frombuffer(data, DTYPES[entry["dtype"]], math.prod(entry["shape"]),
                                          start + entry["data_offsets"][0]).reshape(entry["shape"])
                      for name, entry in header.items()}


class Export:
    def __init__(self, path: str) -> None:
        try:
            metadata, self.tensors = map_safetensors(path)
        except (KeyError, ValueError) as error:
            raise Refused(f"{path} is not a whole export") from error
        if metadata.get("sounder_export") not in ("1", "2"):
            raise Refused(f"{path} is not an export of format 1 or 2")
        options = json.loads(metadata["options"])
        self.kind: str = options["--model"]
        self.seed = int(options["--seed"])
        self.embedding_scale = float(options["--embedding-scale"])
        self.metadata = metadata
        self.layout: dict[str, Any] = json.loads(metadata["columns"])
        if "inputs" in self.layout or "tables" in self.layout:
            raise Refused(f"{path} is not of a built-in model")
        if self.layout.setdefault("reading", 1) > 2:
            raise Refused(f"{path} reads its data by newer rules")

    def row(self, table: str, id: int) -> Floats:
        ids = self.tensors[f"{table}.ids"]
        signed = id - 2**64 if id >= 2**63 else id
        place = np.searchsorted(ids, signed)
        if place < len(ids) and ids[place] == signed:
            stored: Floats = self.tensors[f"{table}.rows"][place]
            return stored
        log_decay = self.metadata.get(f"log_decay.{table}", self.metadata["log_decay"])
        return self.initial_row(table, id) * math.exp(float(log_decay))

    def initial_row(self, table: str, id: int) -> Floats:
        center = 0.01 if self.kind == "ctr" else 0
        radius = self.embedding_scale if table == "embedding" else 0
        state = mix(mix(id) ^ hash_text(table, self.seed))
        draws = [mix(state + (j + 1) * 0x9e3779b97f4a7c15) >> 40
                 for j in range(self.tensors[f"{table}.rows"].shape[1])]
        return center + radius * (np.array(draws, np.float32) / 2**23 - 1)
