"""A model file in PyTorch, written from docs/model-files.md.

Unlike Sounder, it pads each sequence on the left and keeps a mask. It uses PyTorch's own modules
wherever there are any, and makes each when a layer first runs.
"""
import bisect
import math
import statistics
from collections import Counter
from datetime import datetime, timezone
from functools import reduce
from typing import NamedTuple, Optional

import torch
import torch.nn.functional as F
import xxhash
from torch import nn

from reference import mix, splitmix

ACTIVATIONS = {"relu": nn.ReLU(), "sigmoid": nn.Sigmoid(), "tanh": nn.Tanh(), "gelu": nn.GELU(),
               "silu": nn.SiLU(), "none": nn.Identity()}
ENCODER_NAMES = {"self_attn.in_proj_": "in.", "self_attn.out_proj.": "out."}


class Value(NamedTuple):
    x: torch.Tensor  # [examples, width] or [examples, length, width]
    mask: Optional[torch.Tensor] = None  # [examples, length]


def listed(names):
    return names if isinstance(names, list) else [names]


def id_of(table, *texts):
    unsigned = reduce(lambda seed, text: xxhash.xxh3_64_intdigest(text, seed), [table, *texts], 0)
    return unsigned - (unsigned >> 63 << 64)


def time_part(cell, part):
    time = (datetime.fromtimestamp(int(cell), timezone.utc) if cell.isdigit()
            else datetime.fromisoformat(cell))
    return {"hour": time.hour, "weekday": time.weekday(),
            "hour_of_week": 24 * time.weekday() + time.hour}[part]


def quantile_edges(numbers, buckets):
    """Each is the first value from its quantile on that is above the one before it."""
    numbers = sorted(numbers)
    starts = [i for i in range(1, len(numbers)) if numbers[i] > numbers[i - 1]]
    edges = []
    for b in range(1, buckets):
        starts = [i for i in starts if i >= b * len(numbers) // buckets]
        edges += [numbers[starts.pop(0)]] if starts else []
    return edges


class Dropout(nn.Module):
    """Sounder's masks, which count only the items that are there."""

    def __init__(self, share, seed, mask):
        super().__init__()
        self.share, self.seed, self.mask = share, seed, mask

    def forward(self, x):
        if self.seed is None or not self.share:
            return x
        there = torch.ones(x.shape, dtype=torch.bool)
        if self.mask is not None:
            there &= self.mask[..., None]
        draws = [splitmix(self.seed, i // 4) >> 16 * (i % 4) & 0xffff
                 for i in range(int(there.sum()))]
        kept = torch.zeros_like(there)
        kept[there] = torch.tensor(draws) >= round(self.share * 65536)
        return x * kept / (1 - self.share)


class FileReference:
    """`tensors` are the dense weights by name. `tables` maps a name to its ids and their rows.
    `data` is all the training examples, as dictionaries of cells."""

    def __init__(self, spec, tensors, tables, data, seed=0, dtype=torch.float64):
        self.spec, self.given, self.data, self.seed, self.dtype = spec, tensors, data, seed, dtype
        self.modules, self.tensors, self.fresh = {}, {}, {}
        self.places = {name: {id: i for i, id in enumerate(ids)}
                       for name, (ids, _) in tables.items()}
        self.tables = {name: self.tensor(rows).requires_grad_()
                       for name, (_, rows) in tables.items()}
        self.read = {name: set() for name in tables}

    def tensor(self, values):
        return torch.tensor(values, dtype=self.dtype)

    def module(self, name, make):
        if name not in self.modules:
            self.modules[name] = module = make().to(self.dtype)
            for part, tensor in [*module.named_parameters(), *module.named_buffers()]:
                for theirs, ours in ENCODER_NAMES.items():
                    part = part.replace(theirs, ours)
                if part != "num_batches_tracked":
                    self.load(f"{name}.{part}", tensor)
        return self.modules[name].train(self.place is not None)

    def load(self, name, tensor):
        given = self.tensor(self.given[name])
        assert given.shape == (tensor[0] if tensor.dim() == 3 else tensor).shape, name
        self.fresh[name], self.tensors[name] = tensor.detach().clone(), tensor
        tensor.data.copy_(given)

    # ---- Features ----

    def table_of(self, name):
        table = self.spec["features"][name].get("table", name)
        return self.table_of(table) if table != name and table in self.spec["features"] else table

    def look_up(self, table, ids):
        self.read[table].update(ids)
        places = [self.places[table][id] for id in ids]
        return F.embedding(torch.tensor(places, dtype=torch.long), self.tables[table])

    def numbers(self, feature, column, examples):
        def split(cell):
            return cell.split(feature.get("separator")) if cell else [""] * size

        def transform(x, place):
            if kind == "standardize":
                known = [float(split(e[column])[place]) for e in self.data if e[column]]
                return (x - statistics.mean(known)) / (statistics.pstdev(known) or 1)
            return math.copysign(math.log1p(abs(x)), x) if kind == "log" else x

        size = feature.get("size", 1)
        kind = feature.get("transform", "log" if feature["type"] == "number" else "none")
        return self.tensor([[transform(float(x), place) if x else 0
                             for place, x in enumerate(split(e[column]))] for e in examples])

    def ids(self, name, examples):
        feature, table = self.spec["features"][name], self.table_of(name)
        kind, column = feature.get("type", "category"), feature.get("column", name)
        if kind == "cross":
            return [id_of(table, *(e[c] for c in feature["columns"])) for e in examples]
        cells = [e[column] for e in examples]
        if kind == "time":
            cells = [cell and str(time_part(cell, feature["part"])) for cell in cells]
        if kind == "bucket":
            edges = feature.get("boundaries") or quantile_edges(
                [float(e[column]) for e in self.data if e[column]], feature["buckets"])
            cells = [cell and str(bisect.bisect_right(edges, float(cell))) for cell in cells]
        return [id_of(table, cell) for cell in cells]

    def pooled_list(self, feature, table, items):
        pairs = [item.split(":") if feature.get("weighted") and ":" in item else (item, 1)
                 for item in items]
        rows = self.look_up(table, [id_of(table, id) for id, _ in pairs])
        total = self.tensor([float(weight) for _, weight in pairs]) @ rows
        return total / max(len(items), 1) if feature.get("pooling") == "mean" else total

    def feature(self, name, feature, examples):
        kind, column = feature.get("type", "category"), feature.get("column", name)
        if kind in ("number", "vector"):
            return Value(self.numbers(feature, column, examples))
        table = self.table_of(name)
        if kind not in ("list", "sequence"):
            return Value(self.look_up(table, self.ids(name, examples)))
        lists = [[item for item in e[column].split(feature["separator"]) if item] for e in examples]
        if kind == "list":
            return Value(torch.stack([self.pooled_list(feature, table, each) for each in lists]))
        length = feature["length"]
        rows = [self.look_up(table, [id_of(table, id) for id in each[-length:]]) for each in lists]
        return Value(torch.stack([F.pad(x, (0, 0, length - len(x), 0)) for x in rows]),
                     torch.stack([torch.arange(length) >= length - len(x) for x in rows]))

    # ---- Layers ----

    def joined(self, names):
        parts = [self.values[name] for name in listed(names)]
        return Value(torch.cat([part.x for part in parts], -1), parts[0].mask)

    def linear(self, name, x, units, bias=True):
        return self.module(name, lambda: nn.Linear(x.shape[-1], units, bias))(x)

    def dropout(self, layer, mask):
        self.masks += 1
        seed = self.place and splitmix(mix(self.seed), *self.place, self.masks - 1)
        return Dropout(layer.get("dropout", 0), seed, mask)

    def mlp(self, name, layer, x, mask):
        for i, units in enumerate(listed(layer["hidden"])):
            x = self.linear(f"{name}.{i}", x, units)
            if layer.get("batch_norm"):
                x = self.module(f"{name}.norm.{i}", lambda: nn.BatchNorm1d(units))(x)
            x = self.dropout(layer, mask)(ACTIVATIONS[layer.get("activation", "relu")](x))
        return x

    def attention(self, name, layer):
        keys, mask = self.joined(layer["keys"])
        query = self.joined(layer["query"]).x[:, None].expand_as(keys)
        compared = torch.cat([query, keys, query - keys, query * keys], 2)
        scores = self.linear(f"{name}.out", self.mlp(name, layer, compared, mask), 1)[..., 0]
        if layer.get("softmax"):
            scores = scores.masked_fill(~mask, -1e30).softmax(1)
        return Value(((scores * mask)[..., None] * keys).sum(1))

    def encode(self, name, layer, x, mask):
        """PyTorch gives NaN for an example with no items, so that one attends to its padding."""
        width = x.shape[2]
        for i in range(layer.get("depth", 1)):
            block = self.module(f"{name}.{i}", lambda: nn.TransformerEncoderLayer(
                width, layer.get("heads", 1), layer.get("hidden", 4 * width), 0, batch_first=True))
            block.dropout1, block.dropout, block.dropout2 = (self.dropout(layer, mask)
                                                             for _ in range(3))
            x = block(x, src_key_padding_mask=~mask & mask.any(1, keepdim=True))
        return x

    def transformer(self, name, layer):
        x, mask = self.joined(layer["input"])
        if mask is None:
            x = x.view(len(x), len(layer["input"]), -1)
            everything = torch.ones(x.shape[:2], dtype=torch.bool)
            return Value(self.encode(name, layer, x, everything).flatten(1))
        if "target" in layer:
            x = torch.cat([x, self.joined(layer["target"]).x[:, None]], 1)
            mask = F.pad(mask, (0, 1), value=True)
        if layer.get("positions", True):
            distances = torch.eye(x.shape[1], dtype=self.dtype).flip(0)
            x = x + self.linear(f"{name}.positions", distances, x.shape[2], False)
        return Value(self.encode(name, layer, x, mask), mask)

    def mixture(self, name, layer):
        gate, mask = self.joined(layer["gate"])
        experts = torch.stack([self.values[each].x for each in listed(layer["experts"])], -1)
        shares = self.linear(f"{name}.gate", gate, experts.shape[-1]).softmax(-1)
        return Value((experts * shares[..., None, :]).sum(-1), mask)

    def pool(self, name, layer):
        x, mask = self.joined(layer["input"])
        counts = mask.sum(1, keepdim=True).clamp(min=1) if layer.get("pooling") == "mean" else 1
        return Value((x * mask[..., None]).sum(1) / counts)

    def bilinear(self, name, x, y, heads):
        parts = zip(x.chunk(heads, -1), y.chunk(heads, -1))
        return sum(self.module(f"{name}.{h}", lambda: nn.Bilinear(
            a.shape[-1], b.shape[-1], 1, False))(a, b) for h, (a, b) in enumerate(parts))

    def cross(self, name, first, depth):
        x = first
        for i in range(depth):
            x = first * self.linear(f"{name}.{i}", x, x.shape[-1]) + x
        return x

    def layer(self, name, layer):
        kind = layer["type"]
        if kind in ("attention", "transformer", "mixture", "pool"):
            return getattr(self, kind)(name, layer)
        x, mask = self.joined(layer["input"])
        parts = [self.values[each].x for each in listed(layer["input"])]

        def dots():
            pairs = [a * b for i, a in enumerate(parts) for b in parts[:i]]
            return torch.stack(pairs, -2).sum(-1)

        return Value({
            "linear": lambda: ACTIVATIONS[layer.get("activation", "none")](
                self.linear(name, x, layer["units"], layer.get("bias", True))),
            "mlp": lambda: self.mlp(name, layer, x, mask),
            "concat": lambda: x,
            "add": lambda: sum(parts) * layer.get("scale", 1),
            "multiply": lambda: math.prod(parts) * layer.get("scale", 1),
            "softmax": lambda: x.softmax(-1),
            "normalize": lambda: F.normalize(x, dim=-1),
            "layer_norm": lambda: self.module(name, lambda: nn.LayerNorm(x.shape[-1]))(x),
            "dot": dots,
            "dots": dots,
            "fm": lambda: dots().sum(-1, keepdim=True),
            "cross": lambda: self.cross(name, x, layer.get("depth", 1)),
            "bilinear": lambda: self.bilinear(name, *parts, layer.get("heads", 1)),
        }.get(kind, lambda: ACTIVATIONS[kind](x))(), mask)

    # ---- Heads ----

    def retrieval(self, name, head, examples):
        """The table NAME.frequency adds up each item's share of every batch, this one included."""
        ids = self.ids(head["id"], examples)
        counts, table = Counter(ids), f"{name}.frequency"
        shares = self.tensor([counts[id] / len(ids) for id in ids])
        earlier = self.look_up(table, ids)[:, 0]
        self.counting = self.counting - earlier.mean()
        scores = (self.joined(head["query"]).x @ self.joined(head["item"]).x.T
                  / head.get("temperature", 1))
        repeats = torch.tensor([[a == b for a in ids] for b in ids]).fill_diagonal_(False)
        corrected = scores - (earlier.detach().abs() + shares).log()
        return scores.diagonal(), F.cross_entropy(
            corrected.masked_fill(repeats, -math.inf), torch.arange(len(ids)), reduction="none")

    def supervised(self, head, examples):
        x = sum(self.values[each].x for each in listed(head["input"]))[:, 0]
        cells = [e[head["label"]] for e in examples]
        y = self.tensor([float(cell or 0) for cell in cells])
        known = self.tensor([bool(cell) for cell in cells])
        if head.get("type") == "regression":
            y = y.log1p() if head.get("transform") == "log" else y
            return x, F.mse_loss(x, y, reduction="none") * known
        if head.get("given"):
            x = (x.sigmoid() * self.outputs[head["given"]].sigmoid()).logit()
        return x, F.binary_cross_entropy_with_logits(x, y, known, reduction="none")

    def run(self, examples, place=None, weight=None):
        """Sets `values` and `outputs`, and returns the mean loss. In training, `place` is the
        epoch, the round and the slice. The gradient of `counting` is a retrieval head's counts."""
        self.place, self.masks, self.outputs, self.counting, losses = place, 0, {}, 0, 0
        self.values = {name: self.feature(name, feature, examples)
                       for name, feature in self.spec["features"].items()}
        for name, layer in self.spec.get("layers", {}).items():
            self.values[name] = self.layer(name, layer)
        for name, head in self.spec["heads"].items():
            self.outputs[name], terms = (
                self.retrieval(name, head, examples) if head.get("type") == "retrieval"
                else self.supervised(head, examples))
            losses = losses + head.get("loss_weight", 1) * terms
        return (losses * self.tensor([float(e[weight]) if weight else 1 for e in examples])).mean()

    def differentiate(self, examples, place, weight=None):
        """Returns the loss, and the gradient of each parameter and each table that is trained."""
        loss = self.run(examples, place, weight)
        settings = self.spec.get("tables", {})
        trained = {name: tensor for name, tensor in self.tensors.items() if tensor.requires_grad}
        trained.update({f"{name}.rows": rows for name, rows in self.tables.items()
                        if not settings.get(name, {}).get("frozen")})
        everything = sum(0 * tensor.sum() for tensor in trained.values())
        gradients = trained and torch.autograd.grad(loss + self.counting + everything,
                                                    list(trained.values()))
        return float(loss), dict(zip(trained, gradients))
