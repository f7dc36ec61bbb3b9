"""Sounder's models and optimizers in float64 PyTorch and NumPy, written from docs/models.md."""
import math

import numpy as np
import torch
import torch.nn.functional as F
import xxhash

MASK = 2 ** 64 - 1


def mix(bits):
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9 & MASK
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb & MASK
    return bits ^ bits >> 31


def splitmix(seed, *path):
    for n in path:
        seed = mix(seed + (n + 1) * 0x9e3779b97f4a7c15 & MASK)
    return seed


def category_id(column, text):
    unsigned = xxhash.xxh3_64_intdigest(text, xxhash.xxh3_64_intdigest(column))
    return unsigned - (unsigned >> 63 << 64)


class Ftrl:
    """McMahan et al., "Ad Click Prediction: a View from the Trenches", algorithm 1, with the first
    proximal term centred on the starting weights."""

    def __init__(self, parameters, job, lr):
        self.param_groups = [{"params": parameters, "lr": lr}]
        self.l1, self.l2, self.beta = job["ftrl-l1"], job["ftrl-l2"], job["ftrl-beta"]
        self.state = {}
        for p in parameters:
            w = p.detach().numpy()
            self.state[p] = [-w * (self.beta / lr + self.l2) - np.sign(w) * self.l1, 0 * w]

    def step(self):
        alpha = self.param_groups[0]["lr"]
        for p, (z, n) in self.state.items():
            w, g = p.detach().numpy(), p.grad.numpy()
            z += g - (np.sqrt(n + g * g) - np.sqrt(n)) / alpha * w
            n += g * g
            w[:] = np.where(abs(z) <= self.l1, 0, -(z - np.sign(z) * self.l1)
                            / ((self.beta + np.sqrt(n)) / alpha + self.l2))


class RowwiseAdagrad:
    def __init__(self, parameters, lr):
        self.param_groups = [{"params": parameters, "lr": lr}]
        self.state = {p: [torch.zeros(len(p), 1, dtype=p.dtype)] for p in parameters}

    def step(self):
        for p, (squares,) in self.state.items():
            squares += p.grad.square().mean(1, keepdim=True)
            p.data -= self.param_groups[0]["lr"] * p.grad / (squares.sqrt() + 1e-10)


def make_optimizer(name, parameters, lr, job, lazy=False):
    return {
        "sgd": lambda: torch.optim.SGD(parameters, lr),
        "momentum": lambda: torch.optim.SGD(parameters, lr, momentum=job["momentum"]),
        "adagrad": lambda: torch.optim.Adagrad(parameters, lr),
        "rowwise-adagrad": lambda: RowwiseAdagrad(parameters, lr),
        "adam": lambda: (torch.optim.SparseAdam if lazy else torch.optim.Adam)(parameters, lr),
        "ftrl": lambda: Ftrl(parameters, job, lr),
    }[name]()


class Reference:
    def __init__(self, job, exported):
        self.job = job
        self.w = {name: torch.tensor(array.astype(float), requires_grad="running" not in name)
                  for name, array in exported.items() if not name.endswith(".ids")}
        self.tables = [w for name, w in self.w.items() if name.endswith(".rows")]
        dense = [w for name, w in self.w.items() if w.requires_grad and ".rows" not in name]
        self.lazy = job["l2-rows"] == "touched"
        self.dense = make_optimizer(job["optimizer"], dense, job["lr"], job)
        self.sparse = make_optimizer(job["sparse-optimizer"], self.tables, job["sparse-lr"], job,
                                     self.lazy)
        self.statistics = {}

    def linear(self, name, x):
        return F.linear(x, self.w[name + ".weight"], self.w[name + ".bias"])

    def normalise(self, name, x, place):
        mean, variance = (self.w[f"{name}.running_{part}"].clone() for part in ("mean", "var"))
        y = F.batch_norm(x, mean, variance, self.w[name + ".weight"], self.w[name + ".bias"],
                         training=place is not None)
        if place:
            self.statistics.setdefault(name + ".running_mean", []).append((len(x), mean))
            self.statistics.setdefault(name + ".running_var", []).append((len(x), variance))
        return y

    def drop(self, x, place, layer):
        rate = self.job["dropout"]
        if not place or not rate:
            return x
        seed = splitmix(mix(self.job["seed"]), *place, layer)
        draws = [splitmix(seed, i // 4) >> 16 * (i % 4) & 0xffff for i in range(x.numel())]
        return x * (torch.tensor(draws).view_as(x) >= round(rate * 65536)) / (1 - rate)

    def mlp(self, x, place):
        depth = self.job["hidden"].count(",") + 1
        for i in range(depth):
            x = self.linear(f"deep.{i}", x)
            if self.job["batch-norm"]:
                x = self.normalise(f"norm.{i}", x, place)
            x = self.drop(x.relu(), place, i)
        return self.linear(f"deep.{depth}", x)[:, 0]

    def interactions(self, model, rows, numbers, place):
        flat = torch.cat([rows.flatten(1), numbers], 1)
        if model == "dcn":
            x = flat
            for i in range(self.job["cross-layers"]):
                x = flat * self.linear(f"cross.{i}", x) + x
            return self.linear("head.0", x)[:, 0] + self.mlp(flat, place)
        if model == "dlrm":
            bottom = self.linear("bottom.1", self.linear("bottom.0", numbers).relu()).relu()
            vectors = torch.cat([rows, bottom[:, None]], 1)
            i, j = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
            return self.mlp(torch.cat([bottom, (vectors[:, i] * vectors[:, j]).sum(2)], 1), place)
        pairs = (rows @ rows.transpose(1, 2)).tril(-1).sum((1, 2)) if "fm" in model else 0
        return pairs + (self.mlp(flat, place) if model != "fm" else 0)

    def logits(self, index, values, numbers, place=None):
        """`place` is the epoch, the round and the slice, in training."""
        model, total = self.job["model"], 0
        if model in ("lr", "fm", "wide-deep", "deepfm"):
            total = ((self.w["first_order.rows"][index, 0] * values).sum(1)
                     + self.linear("linear", numbers)[:, 0])
        if model != "lr":
            rows = self.w["embedding.rows"][index] * values[:, :, None]
            total = total + self.interactions(model, rows, numbers, place)
        return total

    def rate_factor(self, t):
        total, schedule = self.job["steps"], self.job["lr-schedule"]
        warm = math.floor(total * self.job["warmup-proportion"])
        done = (t - warm) / (total - warm)
        return t / warm if t < warm else {
            "constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2
        }[schedule]

    def differentiate(self, t, index, values, numbers, labels, weights):
        slices, total = self.job["slices"], 0
        trained = [w for w in self.w.values() if w.requires_grad]
        sums = [torch.zeros_like(w) for w in trained]
        for k in range(slices):
            own = (torch.arange(len(labels)) + t * len(labels)) % slices == k
            logits = self.logits(index[own], values[own], numbers[own], (0, t, k))
            loss = F.binary_cross_entropy_with_logits(logits, labels[own], weights[own])
            gradients = torch.autograd.grad(loss, trained)
            norm = math.sqrt(sum(g.square().sum() for g in gradients))
            share = own.double().mean()
            for summed, g in zip(sums, gradients):
                summed += g * share * min(1, (self.job["clip-norm"] or norm) / norm)
            total += float(loss * share)
        for w, summed in zip(trained, sums):
            w.grad = summed
        return total

    def update_rows(self, index):
        """With --l2-rows touched, the other rows and their state are put back."""
        idle = torch.ones(len(self.tables[0]), dtype=torch.bool)
        idle[index.flatten()] = False
        idle &= self.lazy
        for table in self.tables:
            table.grad[idle] = 0
        before = [table.detach().clone() for table in self.tables]
        velocities = {t: self.sparse.state[t]["momentum_buffer"].clone() for t in self.tables
                      if self.job["sparse-optimizer"] == "momentum" and self.sparse.state[t]}
        for table in self.tables:
            table.data *= 1 - self.sparse.param_groups[0]["lr"] * self.job["weight-decay"]
            if isinstance(self.sparse, torch.optim.SparseAdam):
                table.grad = torch.sparse_coo_tensor((~idle).nonzero().T, table.grad[~idle],
                                                     table.shape)
        self.sparse.step()
        for table, old in zip(self.tables, before):
            table.data[idle] = old[idle]
            if table in velocities:
                self.sparse.state[table]["momentum_buffer"][idle] = velocities[table][idle]

    def step(self, t, index, *batch):
        job = self.job
        loss = self.differentiate(t, index, *batch)
        lr = self.dense.param_groups[0]["lr"] = job["lr"] * self.rate_factor(t)
        self.sparse.param_groups[0]["lr"] = job["sparse-lr"] * self.rate_factor(t)
        for name, w in self.w.items():
            if w.requires_grad:
                w.grad += job["sparse-l2" if name.endswith(".rows") else "l2"] * w.detach()
            if name.endswith(".weight") and not name.startswith("norm."):
                w.data *= 1 - lr * job["weight-decay"]
        self.dense.step()
        self.update_rows(index)
        for name, moved in self.statistics.items():
            self.w[name] = sum(n * value for n, value in moved) / len(index)
        self.statistics = {}
        return loss
