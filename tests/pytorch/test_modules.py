"""sounder.torch in one process, against torch.nn's modules and torch.optim."""
import copy
import os
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import sounder
from sounder.torch import Embedding, EmbeddingBag, Trainer

IDS, DIM = 12, 3
SGD = {"optimizer": "sgd", "sparse_optimizer": "sgd", "lr": 0.5}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rows(module):
    """The embeddings of the ids below IDS."""
    with torch.no_grad():
        ids = torch.arange(IDS)
        return module(ids[:, None] if isinstance(module, EmbeddingBag) else ids)


def twin_of(module):
    if isinstance(module, Embedding):
        return nn.Embedding.from_pretrained(rows(module), False, module.padding_idx)
    return nn.EmbeddingBag.from_pretrained(
        rows(module), False, mode=module.mode, padding_idx=module.padding_idx,
        include_last_offset=module.include_last_offset)


def step_both(trainer, ours, theirs, loss_of, examples=7):
    """One step of SGD on each, after which the weights differ by the rate times the gradient."""
    losses = [loss_of(ours), loss_of(theirs)]
    assert_close(*losses)
    for loss in losses:
        loss.backward()
    trainer.step(losses[0], examples)
    torch.optim.SGD(theirs.parameters(), SGD["lr"]).step()
    theirs.zero_grad()


@pytest.mark.parametrize("padding_idx", [None, 4])
@pytest.mark.parametrize("shape", [(), (0,), (30,), (5, 4), (2, 3, 4)])
def test_embedding_has_pytorchs_values_and_gradients(shape, padding_idx):
    ours = Embedding("item", DIM, scale=1, padding_idx=padding_idx)
    with Trainer(ours, **SGD) as trainer:
        theirs = twin_of(ours)
        for kind in torch.int64, torch.int32, torch.int64:
            ids, target = torch.randint(IDS, shape, dtype=kind), torch.randn(*shape, DIM)
            step_both(trainer, ours, theirs, lambda module: (module(ids) * target).sin().sum())
            assert_close(rows(ours), theirs.weight)


@pytest.mark.parametrize("padding_idx", [None, 4])
@pytest.mark.parametrize("layout", ["2-D", "offsets", "last offset"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted"])
def test_embedding_bag_has_pytorchs_values_and_gradients(mode, layout, padding_idx):
    ours = EmbeddingBag("tags", DIM, mode=mode.replace("weighted", "sum"), scale=1,
                        padding_idx=padding_idx, include_last_offset=layout == "last offset")
    offsets = {"2-D": None, "offsets": torch.tensor([0, 3, 3, 10]),
               "last offset": torch.tensor([0, 3, 3, 10, 20])}[layout]
    with Trainer(ours, **SGD) as trainer:
        theirs = twin_of(ours)
        for _ in range(3):
            ids = torch.randint(IDS, (4, 5) if offsets is None else (20,))
            target, weights = torch.randn(4, DIM), torch.randn(ids.shape)
            own = {module: weights.clone().requires_grad_() for module in (ours, theirs)
                   if mode == "weighted"}
            step_both(trainer, ours, theirs,
                      lambda module: (module(ids, offsets, own.get(module)) * target).sin().sum())
            assert_close(rows(ours), theirs.weight)
            if own:
                assert_close(own[ours].grad, own[theirs].grad)


def test_a_batch_of_empty_bags_gives_zeros():
    bag = EmbeddingBag("tags", DIM)
    with Trainer(bag) as trainer:
        pooled = bag(torch.zeros(0, dtype=torch.int64), torch.tensor([0, 0]))
        assert_close(pooled, torch.zeros(2, DIM))
        pooled.sum().backward()
        trainer.step(0, 2)


class Towers(nn.Module):
    """It uses `item` three times in a step, once through another module."""

    def __init__(self):
        super().__init__()
        self.user, self.item = Embedding("user", DIM, scale=1), Embedding("item", DIM, scale=1)
        self.history = EmbeddingBag("item", DIM, scale=1)
        self.layers = nn.Sequential(nn.Linear(DIM, 5), nn.LayerNorm(5), nn.Linear(5, DIM))
        self.local = nn.Embedding(IDS, DIM, sparse=True)
        self.temperature = nn.Parameter(torch.tensor(0.3))
        self.frozen = nn.Parameter(torch.ones(DIM), requires_grad=False)
        self.unused = nn.Parameter(torch.randn(2, 3, 4))

    def forward(self, ids):
        query = self.layers(self.user(ids[0]) + self.history(ids[3:].T) + self.local(ids[0]))
        margin = (query + self.frozen) * (self.item(ids[1]) - self.item(ids[2]))
        return nn.functional.softplus(margin.sum(1) * self.temperature).mean()


def test_shared_tables_and_dense_parameters_train_as_in_pytorch():
    ours = Towers()
    theirs = copy.deepcopy(ours)
    with Trainer(ours, **SGD) as trainer:
        for name in "user", "item", "history":
            setattr(theirs, name, twin_of(getattr(ours, name)))
        theirs.history.weight = theirs.item.weight
        for _ in range(10):
            ids = torch.randint(IDS, (6, 9))
            step_both(trainer, ours, theirs, lambda model: model(ids), examples=9)
        assert_close(rows(ours.user), theirs.user.weight)
        assert_close(rows(ours.item), theirs.item.weight)
    assert_close(ours.state_dict(), {name: theirs.state_dict()[name] for name in ours.state_dict()})


def test_only_backward_passes_since_the_last_step_count():
    item = Embedding("item", DIM)
    with Trainer(item, **SGD) as trainer:
        before = rows(item)
        item(torch.tensor([0])).sum().backward()
        trainer.zero_grad()
        item(torch.tensor([1]))
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                assert not item(torch.tensor([2])).requires_grad
        loss = item.eval()(torch.tensor([3])).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        trainer.step(loss, 1)
        before[3] -= 2 * SGD["lr"]
        assert_close(rows(item), before)


def test_every_64_bit_id_has_its_own_embedding():
    item = Embedding("item", 1, scale=0)
    ids = torch.tensor([-2**63, -1, 0, 2**32, 2**63 - 1])
    with Trainer(item, **SGD) as trainer:
        (item(ids)[:, 0] * torch.arange(5)).sum().backward()
        trainer.step(0, 1)
        assert item(ids)[:, 0].tolist() == [0, -0.5, -1, -1.5, -2]


def train_towers(batches, **options):
    model, numbers = Towers(), []
    with Trainer(model, **options) as trainer:
        for number in trainer.batches(batches):
            loss = model(torch.randint(IDS, (6, 9), generator=torch.manual_seed(number)))
            loss.backward()
            trainer.step(loss, 9)
            numbers.append(number)
        return numbers, {**model.state_dict(), "item": rows(model.item)}


def test_a_resumed_job_goes_on_from_its_checkpoint_and_not_from_the_modules(tmp_path):
    _, expected = train_towers(7, slices=2)
    torch.manual_seed(0)
    assert train_towers(4, slices=2, checkpoints=tmp_path)[0] == [0, 1, 2, 3]
    numbers, resumed = train_towers(7, slices=2, checkpoints=tmp_path)
    assert numbers == [4, 5, 6]
    assert_close(resumed, expected, rtol=0, atol=0)
    _, loaded = train_towers(0, init_params=tmp_path)
    assert_close(loaded, expected, rtol=0, atol=0)


def test_a_model_of_many_messages_starts_as_it_was_initialised():
    model = nn.Sequential(Embedding("item", 600), nn.Linear(600, 500))
    initial = copy.deepcopy(model.state_dict())
    with Trainer(model):
        assert_close(model.state_dict(), initial, rtol=0, atol=0)


def test_mistakes_are_named_and_the_job_goes_on():
    item, one = Embedding("item", DIM), torch.tensor([1])
    for model, options, message in [
            (nn.Linear(1, 1), {}, "has no sounder.torch.Embedding"),
            (nn.Sequential(item, Embedding("item", DIM + 1)), {}, "share the table item"),
            (item, {"learning_rat": 1}, "unknown option --learning-rat")]:
        with pytest.raises(sounder.InvalidError, match=message):
            Trainer(model, **options)
    broken = nn.Sequential(item, nn.Linear(1, 1))
    nn.init.constant_(broken[1].bias, float("nan"))
    with pytest.raises(sounder.InvalidError, match="1.bias starts with a value that is not finite"):
        Trainer(broken)

    with Trainer(item, **SGD) as trainer:
        before = rows(item)
        with pytest.raises(TypeError, match="ids are integers"):
            item(one.float())
        with pytest.raises(sounder.InvalidError, match="another Trainer"):
            Trainer(item)
        with pytest.raises(sounder.InvalidError, match=r"call loss.backward\(\)"):
            trainer.step(item(one).sum(), 1)
        with pytest.raises(sounder.InvalidError, match="not connected"):
            pickle.loads(pickle.dumps(item))(one)
        (item(one) * float("inf")).sum().backward()
        with pytest.raises(sounder.InvalidError, match="finite"):
            trainer.step(1, 1)
        item(one).sum().backward()
        trainer.step(1, 1)
        before[1] -= SGD["lr"]
        assert_close(rows(item), before)
    with pytest.raises(sounder.InvalidError, match="not connected"):
        item(one)


def test_a_forked_process_is_refused():
    item = Embedding("item", DIM)
    with Trainer(item):
        if (child := os.fork()) == 0:
            try:
                item(torch.tensor([1]))
            except sounder.InvalidError:
                os._exit(7)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_step_is_on_the_mean_over_the_slices_examples_and_a_batch_may_be_skipped():
    item = Embedding("item", 1, scale=0)
    with Trainer(item, slices=3, **SGD) as trainer:
        assert (trainer.own_slices, trainer.first_step) == (range(3), 0)
        for ids in [0], [], [0, 1, 1]:
            if ids:
                item(torch.tensor(ids)).mean().backward()
            trainer.step(0, len(ids))
        assert rows(item)[:3, 0].tolist() == [-0.25, -0.25, 0]
