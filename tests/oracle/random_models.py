"""Data with a column for every type of feature, and seeded random model files that read it."""
import math
import random

FEATURES = {
    "a": {"dim": 4},
    "b": {"dim": 4},
    "also_a": {"column": "b", "table": "a"},
    "fixed": {"column": "a", "dim": 4},
    "pair": {"type": "cross", "columns": ["a", "b"], "dim": 3},
    "bag": {"type": "list", "separator": "^", "table": "a"},
    "mean_bag": {"type": "list", "column": "bag", "separator": "^", "pooling": "mean", "dim": 6},
    "scored": {"type": "list", "separator": "|", "weighted": True, "table": "b"},
    "mean_scored": {"type": "list", "column": "scored", "separator": "|", "weighted": True,
                    "pooling": "mean", "dim": 1},
    "s": {"type": "sequence", "separator": "^", "length": 4, "table": "a"},
    "t": {"type": "sequence", "separator": "^", "length": 4, "dim": 4},
    "fixed_s": {"type": "sequence", "column": "s", "separator": "^", "length": 4, "table": "fixed"},
    "u": {"type": "sequence", "separator": "^", "length": 3, "table": "b"},
    "n": {"type": "number"},
    "plain": {"type": "number", "column": "n", "transform": "none"},
    "standard": {"type": "number", "column": "n", "transform": "standardize"},
    "ranged": {"type": "bucket", "column": "n", "boundaries": [-1, 0, 0.5], "dim": 4},
    "ranked": {"type": "bucket", "column": "n", "buckets": 5, "dim": 3},
    "v": {"type": "vector", "size": 4},
    "log_v": {"type": "vector", "column": "v", "size": 4, "transform": "log"},
    "standard_v": {"type": "vector", "column": "v", "size": 4, "transform": "standardize"},
    "hour": {"type": "time", "column": "at", "part": "hour", "dim": 4},
    "weekday": {"type": "time", "column": "at", "part": "weekday", "dim": 2},
    "week_hour": {"type": "time", "column": "date", "part": "hour_of_week", "dim": 2},
}
TABLES = {"fixed": {"frozen": True}}
ACTIVATIONS = ["relu", "sigmoid", "tanh", "gelu", "silu"]


def make_batch(draw, count, empty=()):
    """Any cell but the weight may be missing, and those of the columns in `empty` all are."""
    def ids(length):
        return [f"x{draw.randrange(7)}" for _ in range(length)]

    def example():
        length = 0 if "s" in empty else draw.randrange(7)
        cells = {
            "a": ids(1)[0], "b": ids(1)[0], "bag": "^".join(ids(draw.randrange(4))),
            "scored": "|".join(id + draw.choice(["", ":0.5", ":-2"]) for id in ids(3)),
            "u": "^".join(ids(draw.randrange(5))), "n": str(draw.randint(-8, 8) / 4),
            "v": " ".join(f"{draw.uniform(-2, 2):.2f}" for _ in range(4)),
            "at": str(draw.randrange(1_700_000_000, 1_800_000_000)),
            "date": f"2026-03-{draw.randint(10, 20)} {draw.randint(10, 23)}:30:00",
            "y": draw.choice("01"), "z": draw.choice("01"), "amount": f"{draw.uniform(0, 3):.2f}"}
        return {**{name: "" if name in empty or draw.random() < 0.15 else cell
                   for name, cell in cells.items()},
                "s": "^".join(ids(length)), "t": "^".join(ids(length)),
                "w": str(draw.randrange(9) / 4)}
    return [example() for _ in range(count)]


def make_batches(seed):
    """Each has another size, and the later ones find the memory that the earlier ones left."""
    draw = random.Random(seed)
    return [make_batch(draw, 19), make_batch(draw, 9, ("s", "u", "bag", "scored")),
            make_batch(draw, 7, ("s", "y")), make_batch(draw, 12)]


class RandomModel:
    """Values are drawn with replacement, so many have several readers and some have none. A value's
    rows are "" for the examples, or the name of its sequence with a + for each target."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.layers, self.heads = {}, {}
        self.shapes = {"a": ("", 4), "b": ("", 4), "also_a": ("", 4), "fixed": ("", 4),
                       "pair": ("", 3), "bag": ("", 4), "mean_bag": ("", 6), "n": ("", 1),
                       "mean_scored": ("", 1), "v": ("", 4), "s": ("s", 4), "t": ("s", 4),
                       "fixed_s": ("s", 4), "u": ("u", 4)}
        self.features = {name: FEATURES[name] for name in self.shapes}
        makers = [self.linear, self.mlp, self.mlp, self.concat, self.concat, self.elementwise,
                  self.unary, self.pairs, self.bilinear, self.pool, self.pool, self.attention,
                  self.transformer, self.mixture]
        for _ in range(self.draw.randint(2, 14)):
            self.draw.choice(makers)()
        ends = [self.logit_of(name) for name in list(self.layers) if self.draw.random() < 0.6]
        self.heads["all"] = {"input": ends or self.of_width(1), "label": "y", "type": "binary"}
        for number in range(self.draw.randrange(3)):
            self.heads[f"head{number}"] = self.head()

    def spec(self):
        return {"features": self.features, "tables": TABLES, "layers": self.layers,
                "heads": self.heads}

    def pick(self, fits=lambda rows, width: True, count=1):
        """Later values are likelier, which makes the graph deep."""
        names = [name for name, shape in self.shapes.items() if fits(*shape)]
        return self.draw.choices(names, [1 + 4 * (name in self.layers) for name in names], k=count)

    def several(self, least=1, fits=lambda rows, width: True, one_width=False):
        """Returns names that have the same rows, those rows, and their widths."""
        first, = self.pick(fits)
        rows, width = self.shapes[first]
        names = [first, *self.pick(lambda r, w: r == rows and (w == width if one_width else w < 20),
                                   self.draw.choice([least, least, 2, 3]) - 1)]
        return names, rows, [self.shapes[name][1] for name in names]

    def add(self, kind, rows, width, **settings):
        name = f"{kind}{len(self.layers)}"
        self.layers[name], self.shapes[name] = {"type": kind, **settings}, (rows, width)
        return name

    def of_width(self, width):
        """A value with a row for each example."""
        if ("", width) in self.shapes.values():
            return self.pick(lambda *shape: shape == ("", width))[0]
        return self.linear(width, lambda rows, _: not rows)

    def linear(self, units=None, fits=lambda rows, width: True):
        names, rows, _ = self.several(fits=fits)
        units = units or self.draw.choice([1, 3, 4, 8])
        return self.add("linear", rows, units, input=names, units=units,
                        bias=self.draw.random() < 0.7)

    def hidden_settings(self):
        return {"hidden": self.draw.choices([4, 5, 8], k=self.draw.randint(1, 2)),
                "activation": self.draw.choice(["relu"] * 6 + ACTIVATIONS + ["none"]),
                "dropout": self.draw.choice([0, 0, 0.25])}

    def mlp(self):
        names, rows, _ = self.several()
        settings = self.hidden_settings()
        self.add("mlp", rows, settings["hidden"][-1], input=names, **settings,
                 batch_norm=not rows and self.draw.random() < 0.3)

    def concat(self):
        names, rows, widths = self.several()
        self.add("concat", rows, sum(widths), input=names)

    def elementwise(self):
        names, rows, widths = self.several(one_width=True)
        kind = self.draw.choice(["add", "multiply"])
        if kind == "multiply" and (rows, 1) in self.shapes.values():
            names.insert(self.draw.randrange(2), self.pick(lambda *shape: shape == (rows, 1))[0])
        self.add(kind, rows, widths[0], input=names, scale=self.draw.choice([1, 1, -0.5]))

    def unary(self):
        names, rows, widths = self.several(fits=lambda _, width: width > 2)
        kind = self.draw.choice([*ACTIVATIONS, "softmax", "normalize", "layer_norm", "cross"])
        self.add(kind, rows, sum(widths), input=names,
                 **({"depth": self.draw.randint(1, 2)} if kind == "cross" else {}))

    def pairs(self):
        names, rows, _ = self.several(2, one_width=True)
        kind = self.draw.choice(["dot", "fm", "dots"])
        self.add(kind, rows, math.comb(len(names), 2) if kind == "dots" else 1,
                 input=names[:2] if kind == "dot" else names)

    def divisor(self, *widths):
        return self.draw.choice([n for n in (1, 2, 4) if all(width % n == 0 for width in widths)])

    def bilinear(self):
        names, rows, widths = self.several(2)
        self.add("bilinear", rows, 1, input=names[:2], heads=self.divisor(*widths[:2]))

    def pool(self):
        names, _, widths = self.several(fits=lambda rows, _: rows)
        self.add("pool", "", sum(widths), input=names, pooling=self.draw.choice(["sum", "mean"]))

    def attention(self):
        names, _, widths = self.several(fits=lambda rows, _: rows)
        self.add("attention", "", sum(widths), keys=names, query=list(map(self.of_width, widths)),
                 softmax=self.draw.random() < 0.5, **self.hidden_settings())

    def transformer(self):
        settings = {"depth": self.draw.randint(1, 2), "hidden": 6,
                    "dropout": self.draw.choice([0, 0.25])}
        if self.draw.random() < 0.4:
            names, _, widths = self.several(2, lambda rows, width: not rows and width > 2, True)
            self.add("transformer", "", sum(widths), input=names, heads=self.divisor(widths[0]),
                     **settings)
            return
        names, rows, widths = self.several(fits=lambda rows, width: rows and width > 2)
        if self.draw.random() < 0.5:
            settings["target"], rows = list(map(self.of_width, widths)), rows + "+"
        self.add("transformer", rows, sum(widths), input=names, heads=self.divisor(sum(widths)),
                 positions=self.draw.random() < 0.5, **settings)

    def mixture(self):
        names, rows, widths = self.several(one_width=True)
        self.add("mixture", rows, widths[0], experts=names,
                 gate=self.pick(lambda r, _: r == rows, self.draw.randint(1, 2)))

    def logit_of(self, name):
        rows, width = self.shapes[name]
        name = self.add("pool", "", width, input=name) if rows else name
        return self.add("linear", "", 1, input=name, units=1)

    def head(self):
        kind = self.draw.choice(["binary", "binary", "regression", "retrieval"])
        head = {"type": kind, "loss_weight": self.draw.choice([1, 0.5])}
        if kind == "retrieval":
            names, _, widths = self.several(fits=lambda rows, _: not rows)
            return {**head, "query": names, "item": list(map(self.of_width, widths)),
                    "id": self.draw.choice(["a", "also_a", "fixed", "pair"]),
                    "temperature": self.draw.choice([1, 2])}
        head["input"] = [self.linear(1, lambda rows, _: not rows),
                         *(self.of_width(1) for _ in range(self.draw.randrange(3)))]
        if kind == "regression":
            return {**head, "label": "amount", "transform": self.draw.choice(["none", "log"])}
        earlier = [name for name, other in self.heads.items() if other["type"] == "binary"]
        return {**head, "label": "z", "given": self.draw.choice([None, *earlier])}
