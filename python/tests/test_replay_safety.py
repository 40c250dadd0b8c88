"""A program goes on as if there had been no replays, and a call that cannot be replayed says why."""

import functools
import itertools
import logging
import os
import random
import sys
import threading
import weakref

import numpy
import pytest
import torch
from faulty_models import Waves, built
from replaying import assert_close, error_of, really_run, relative_error, tried
from torch import nn
from torch.utils.checkpoint import checkpoint

from precision_scan.replay import search

SEEN = []
CALLS = torch.zeros(())
GAIN = torch.ones((), requires_grad=True)
GENERATOR = torch.Generator()
DICE = numpy.random.default_rng()


class Tally:
    __slots__ = ("count",)


class Stateful(nn.Module):
    def __init__(self, log):
        super().__init__()
        self.table = nn.Embedding(10, 8, max_norm=1)
        self.linear = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))
        self.norm = nn.BatchNorm1d(8)
        self.codes = nn.Parameter(torch.ones(8), requires_grad=False)
        self.hidden = torch.zeros(4, 8)
        self.history = []
        self.ticks = itertools.count()
        self.tally = Tally()
        self.tally.count = 0
        self.lock = threading.Lock()
        self.log = log
        self.noise = torch.Generator().manual_seed(1)
        self.linear.register_forward_hook(lambda _, args, output: SEEN.append(output))
        self.once = self.norm.register_forward_hook(lambda *_: self.once.remove() or self.history.append("once"))

    def forward(self, tokens, cache):
        with self.lock:
            self.tally.count += 1
        CALLS.add_(1)
        self.codes.mul_(0.9)
        SEEN.append(torch.tensor(DICE.random()))
        self.log.write("called\n")
        x = self.norm(self.linear(self.table(tokens))) * self.codes.clone() * GAIN + next(self.ticks) + CALLS
        x = x + random.random() + numpy.random.rand() + torch.rand(()) + torch.rand((), generator=self.noise)
        self.hidden = self.hidden + x + torch.rand((), generator=GENERATOR)
        self.history.append(len(cache["seen"]))
        cache["seen"].append(x.detach())
        cache["sum"] += x.detach()
        return self.hidden


def test_a_model_with_state_of_its_own_goes_on_as_if_nothing_had_happened(tmp_path):
    def run(call):
        for seed in (torch.manual_seed, random.seed, numpy.random.seed, GENERATOR.manual_seed):
            seed(0)
        SEEN.clear()
        DICE.bit_generator.state = numpy.random.PCG64(0).state
        CALLS.zero_()
        GAIN.grad = None
        with (tmp_path / "log").open("w") as log:
            model = Stateful(log)
            cache = {"seen": [], "sum": torch.zeros(4, 8)}
            sum(call(model, torch.arange(4), cache).square().sum() for _ in range(2)).backward()
        gradients = [each.grad for each in (GAIN, *model.parameters()) if each.requires_grad]
        tensors = [model.state_dict(), gradients, model.hidden, cache, list(SEEN), CALLS.clone(), torch.rand(1)]
        return tensors, [model.history, model.tally.count, (tmp_path / "log").read_text(), random.random()]

    def with_replays(*args):
        line = tried(*args, trains=True)
        assert line["unread"] is None and line["floor"] == 0
        assert line["bf16:autocast"]["gradientError"] > 0
        return line["returned"]

    plain, replayed = run(lambda model, *args: model(*args)), run(with_replays)
    torch.testing.assert_close(replayed[0], plain[0], rtol=0, atol=0)
    assert replayed[1] == plain[1]


def test_running_statistics_that_are_parameters_move_once():
    def statistics(call):
        norm = nn.BatchNorm1d(4)
        norm.running_mean = nn.Parameter(torch.zeros(4), requires_grad=False)
        norm.running_var = nn.Parameter(torch.ones(4), requires_grad=False)
        call(norm, torch.arange(32.0).view(8, 4))
        return norm.state_dict()

    torch.testing.assert_close(statistics(tried), statistics(nn.Module.__call__), rtol=0, atol=0)


def test_any_method_may_keep_things_in_a_global():
    class Base(nn.Linear):
        @torch.no_grad()
        def note(self, x):
            SEEN.append(x)

        @staticmethod
        def count():
            SEEN.append(torch.tensor(len(SEEN)))

    class Collector(Base):
        def forward(self, x):
            self.note(x)
            self.count()
            return super().forward(x)

    def seen(call):
        SEEN.clear()
        call(Collector(4, 4), torch.ones(4))
        return list(SEEN)

    torch.testing.assert_close(seen(tried), seen(nn.Module.__call__))


@functools.lru_cache
def waves(length):
    return (torch.arange(float(length))[:, None] @ torch.linspace(0.1, 1, 8)[None]).sin()


@functools.lru_cache
def projection(width):
    return torch.randn(width, width)


def test_a_cache_of_random_values_is_the_program_s():
    x = torch.randn(4, 8)
    expected = x @ projection(8)
    line = tried(lambda x: x @ projection(8).to(x), x, recipes=["bf16:whole"])
    real = x.bfloat16() @ projection(8).bfloat16()
    assert_close(error_of(line["bf16:whole"]), relative_error(real, expected))


THIS_MODULE = sys.modules[__name__]


@pytest.mark.parametrize("reached", ["by name", "through its module", "through the class"])
def test_each_replay_fills_a_cache_of_its_own(reached):
    class Positions(nn.Linear):
        table = staticmethod(waves)

        def forward(self, x):
            table = {"by name": waves, "through its module": THIS_MODULE.waves, "through the class": self.table}
            return super().forward(x + table[reached](len(x)))

    model, x = Positions(8, 8), torch.randn(1024, 8) / 10
    waves.cache_clear()
    line = tried(model, x, recipes=["bf16:autocast"])
    after_trial = waves.cache_info()
    waves.cache_clear()
    real = really_run(model, "bf16:autocast", x)
    assert after_trial == waves.cache_info()
    assert_close(error_of(line["bf16:autocast"]), relative_error(real, line["returned"]))


def test_what_forward_prints_comes_once(capsys, caplog):
    class Chatty(nn.Linear):
        def forward(self, x):
            print("printed")
            logging.getLogger("chatty").warning("logged")
            return super().forward(x)

    tried(Chatty(4, 4), torch.ones(4))
    assert capsys.readouterr().out == "printed\n"
    assert len(caplog.records) == 2


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_the_switches_are_put_back(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        line = tried(nn.Linear(64, 64), torch.randn(64, 64))
        assert torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision("highest")
    assert 1e-4 < error_of(line["tf32"]) < 1e-3
    assert (
        torch.backends.cudnn.allow_tf32 and torch.backends.mkldnn.enabled and torch.backends.mha.get_fastpath_enabled()
    )


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="PyTorch 2.9 brought it")
def test_the_newer_switch_of_tf32_is_put_back():
    torch.backends.cuda.matmul.fp32_precision = "none"
    with torch.backends.flags(fp32_precision="tf32"):
        line = tried(nn.Linear(64, 64), torch.randn(64, 64))
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == "none"
    assert 1e-4 < error_of(line["tf32"]) < 1e-3


def test_another_thread_keeps_its_autocast():
    class Shared(nn.Linear):
        seen = []

        def forward(self, x):
            worker = threading.Thread(target=self.work)
            worker.start()
            worker.join()
            return super().forward(x)

        def work(self):
            with torch.autocast("cpu", torch.bfloat16):
                self.seen.append((torch.ones(2, 2) @ torch.ones(2, 2)).dtype)

    tried(Shared(4, 4), torch.ones(4))
    assert set(Shared.seen) == {torch.bfloat16}


def test_a_call_inside_a_checkpoint_keeps_its_backward_pass():
    model, x = nn.Linear(4, 4), torch.ones(4, requires_grad=True)
    calls = iter([lambda: tried(model, x, trains=True)["returned"], lambda: model(x)])
    checkpoint(lambda _: next(calls)().sin(), x, use_reentrant=False).sum().backward()
    assert torch.equal(model.bias.grad, model(x).cos())


def test_a_model_may_take_derivatives_of_its_own():
    class Slope(nn.Linear):
        def forward(self, x):
            return torch.func.grad(lambda x: nn.Linear.forward(self, x).sin().sum())(x)

    assert 0 < error_of(tried(Slope(16, 16), torch.randn(4, 16))["bf16:whole"]) < 0.01


def test_a_module_that_is_reached_through_its_class_is_copied_too():
    class Borrower(nn.Module):
        norms = (nn.BatchNorm1d(4),)

        def forward(self, x):
            return self.norms[0](x)

    line = tried(Borrower(), torch.randn(8, 4))
    assert error_of(line["bf16:whole"]) > 0
    assert Borrower.norms[0].num_batches_tracked == 1


def test_an_object_with_a_finaliser_is_not_finalised():
    class Connection:
        def __del__(self):
            SEEN.append("closed")

    SEEN.clear()
    model = nn.Linear(4, 4)
    model.connection = Connection()
    tried(model, torch.ones(4))
    assert SEEN == []


def test_no_copy_of_a_weight_outlives_its_replay():
    class Watched(nn.Linear):
        copies = []

        def forward(self, x):
            if self.weight.dtype is not torch.float32:
                assert all(earlier() is None for earlier in self.copies)
                self.copies.append(weakref.ref(self.weight.untyped_storage()))
            return super().forward(x)

    line = tried(Watched(4, 4), torch.ones(4), trains=True)
    assert [recipe["broke"] for recipe in line["recipes"]] == [None] * 5
    assert len(Watched.copies) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_replayed_on_a_copy():
    model = torch.jit.script(nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32)))
    line = tried(model, torch.randn(16, 32), recipes=["tf32", "bf16:whole"])
    assert 1e-4 < error_of(line["tf32"]) < 1e-3 < error_of(line["bf16:whole"]) < 1e-2
    assert model.state_dict()["1.num_batches_tracked"] == 1


def unread(function, *args):
    class Model(nn.Linear):
        def forward(self, *args):
            return function(super().forward(torch.ones(4)), *args)

    line = tried(Model(4, 4), *args)
    assert (line["recipes"], line["outputs"]) == ([], [])
    return line["unread"], line["returned"]


def test_a_generator_is_left_for_the_program():
    why, returned = unread(lambda x, items: x * 0 + next(items), (item for item in [7, 8]))
    assert (why["code"], why["detail"]) == ("uncopyable", "generator")
    assert returned.tolist() == [7] * 4


def test_a_product_that_the_code_narrows_is_no_reference():
    why, _ = unread(lambda x: x.bfloat16() @ x.bfloat16())
    assert (why["code"], why["detail"]) == ("narrow-reference", "dot")
    assert "test_replay_safety.py:" in why["site"]


def test_a_call_that_gives_another_result_each_time_is_unread():
    why, _ = unread(lambda x: x * int.from_bytes(os.urandom(1), "big") + torch.tensor(list(os.urandom(4))))
    assert (why["code"], why["detail"]) == ("not-repeatable", "output")


@pytest.mark.parametrize("result", [None, torch.tensor(float("nan"))])
def test_a_call_with_nothing_to_compare_is_unread(result):
    assert unread(lambda _: result)[0]["code"] == "no-output"


def test_running_out_of_memory_is_not_a_broken_recipe():
    why, _ = unread(lambda x: x if x.dtype is torch.float32 else torch.empty(1 << 50))
    assert why["code"] == "out-of-memory"


def test_a_fault_of_ours_in_the_search_passes_nothing(monkeypatch):
    monkeypatch.setattr(search.Search, "run", lambda _: 1 / 0)
    model, inputs = built(Waves)
    assert tried(model, *inputs, recipes=["tf32"])["unread"]["code"] == "failed"
    assert error_of(tried(model, *inputs, recipes=["bf16:whole"])["bf16:whole"]) > 0.1


def test_code_that_exits_on_nan_only_breaks_the_recipe():
    class Careful(nn.Module):
        def forward(self, x):
            if not (x * 1000).isfinite().all():
                raise SystemExit(1)
            return x

    assert tried(Careful(), torch.full([4], 100.0))["fp16:whole"]["broke"]["message"] == "SystemExit: 1"
