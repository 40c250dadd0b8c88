"""Programs whose loop belongs to a library."""

import pytest
import torch
from tiny_llama import batch, loss_of, planted

import precision_scan


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    torch.compiler.reset()


def small_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=64, eos_token_id=None, **sizes))


def assert_complete(recording, model, steps):
    assert list(recording.steps) == steps
    for step in steps:
        names = [name for name, result in recording.results(step).items() if result["role"] == "gradients"]
        assert sorted(names) == sorted(f"{name}.grad" for name, _ in model.named_parameters())
        assert recording.steps[step]["unread"] == []


def test_trainer_with_accumulation_and_checkpointing(recording, tmp_path, device):
    from transformers import Trainer, TrainingArguments

    model = small_llama()
    arguments = TrainingArguments(
        tmp_path,
        max_steps=5,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        bf16=True,
        learning_rate=1e-3,
        warmup_steps=100,
        use_cpu=device == "cpu",
        save_strategy="no",
        report_to=[],
    )
    with precision_scan.record(recording.folder):
        Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in batch()]).train()
    assert_complete(recording, model, [1, 2, 4])
    first = recording.updates(1)[0]
    assert (first["rate"], first["judgedRate"]) == (0, pytest.approx(1e-3, rel=0.05))
    product = recording.results(4)["model.layers.1.mlp.down_proj/mm"]
    assert (product["dtype"], product["shape"], product["count"]) == ("bfloat16", [34, 32], 2 * 34 * 32)
    assert product["site"].startswith("transformers/models/llama/modeling_llama.py:")


def test_lightning_with_its_validation(recording, tmp_path, device):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = planted("healthy")

        def training_step(self, tokens):
            return loss_of(self.net, tokens)

        def validation_step(self, tokens):
            self.log("loss", loss_of(self.net, tokens))

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    task = Task()
    quiet = {"logger": False, "enable_checkpointing": False, "default_root_dir": tmp_path}
    precision = "16-mixed" if device == "cuda" else "bf16-mixed"
    trainer = lightning.Trainer(max_steps=5, precision=precision, gradient_clip_val=1, accelerator=device, **quiet)
    loader = torch.utils.data.DataLoader([batch() for _ in range(3)], batch_size=None)
    with precision_scan.record(recording.folder):
        trainer.fit(task, loader, loader)
        trainer.validate(task, loader)
    assert_complete(recording, task, [1, 2, 4])
    assert recording.results(2)["net.lm_head/mm"]["count"] == 64 * 64
    assert list(recording.evaluations) == [0, 3, 5]
    assert [len(recording.updates(step)) for step in (1, 2, 4)] == [len(list(task.parameters()))] * 3
    assert recording.steps[2]["lossScale"] == (2**16 if device == "cuda" else None)


def test_the_paths_under_fabric_are_those_of_the_state_dict(recording, device):
    from lightning import Fabric

    fabric = Fabric(accelerator=device, devices=1)
    model = planted("healthy")
    wrapped, optimizer = fabric.setup(model, torch.optim.AdamW(model.parameters()))
    with precision_scan.record(recording.folder):
        fabric.backward(loss_of(wrapped, batch().to(device)))
        optimizer.step()
    assert_complete(recording, model, [1])


def test_generate_takes_a_step_for_each_token(recording, device):
    model = small_llama().to(device, torch.bfloat16)
    prompt = batch()[:1].to(device)
    with precision_scan.record(recording.folder):
        tokens = model.generate(prompt, max_new_tokens=5, do_sample=False)
    assert torch.equal(tokens, model.generate(prompt, max_new_tokens=5, do_sample=False))
    shapes = {step: recording.results(step)["model.layers.0.mlp.up_proj/mm"]["shape"] for step in recording.steps}
    assert shapes == {1: [17, 64], 2: [1, 64], 4: [1, 64]}


class CountingCompiler:
    def __init__(self):
        self.graphs = 0
        self.runs = 0

    def __call__(self, graph, _inputs):
        self.graphs += 1

        def run(*args):
            self.runs += 1
            return graph(*args)

        return run


def compiled_loss(style, model, compiler):
    if style == "function":
        return torch.compile(lambda tokens: loss_of(model, tokens), backend=compiler, fullgraph=True)
    if style == "in place":
        model.compile(backend=compiler, fullgraph=True)
        return lambda tokens: loss_of(model, tokens)
    wrapped = torch.compile(model, backend=compiler, fullgraph=True)
    return lambda tokens: loss_of(wrapped, tokens)


@pytest.mark.parametrize("style", ["module", "in place", "function"])
def test_compiled_training_runs_eagerly_only_on_recorded_steps(recording, style):
    model = planted("healthy", layers=1)
    compiler = CountingCompiler()
    with precision_scan.record(recording.folder):
        loss = compiled_loss(style, model, compiler)
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(7):
            loss(batch()).backward()
            optimizer.step()
    assert_complete(recording, model, [1, 2, 4])
    assert "layers.0.self_attn/bmm" in recording.results(4)
    assert (compiler.graphs, compiler.runs) == (1, 4)
    assert recording.warnings == ["compiled-code-ran-eagerly"]


@pytest.mark.parametrize("style", ["module", "in place", "function"])
def test_compiled_training_goes_on_around_its_evaluations(recording, style):
    model = planted("healthy", layers=1)
    compiler = CountingCompiler()
    with precision_scan.record(recording.folder, steps=[2]):
        loss = compiled_loss(style, model, compiler)
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(1, 7):
            model.train()
            loss(batch()).backward()
            optimizer.step()
            if step % 3 == 0:
                model.eval()
                with torch.no_grad():
                    loss(batch())
    assert_complete(recording, model, [2])
    expected = ([], 2, 7) if style == "function" else ([3, 6], 1, 5)
    assert (list(recording.evaluations), compiler.graphs, compiler.runs) == expected


@pytest.mark.parametrize("style", ["module", "function"])
def test_a_model_can_be_compiled_after_its_first_steps(recording, style):
    model = planted("healthy", layers=1)
    optimizer = torch.optim.SGD(model.parameters())
    compiler = CountingCompiler()
    with precision_scan.record(recording.folder, steps=[1]):
        for loss in [lambda tokens: loss_of(model, tokens), *[compiled_loss(style, model, compiler)] * 3]:
            loss(batch()).backward()
            optimizer.step()
    assert (compiler.graphs, compiler.runs) == (1, 3)


@pytest.mark.parametrize(("style", "compiled_runs"), [("module", 4), ("in place", 4), ("function", 0)])
def test_compiled_inference_keeps_count(recording, style, compiled_runs):
    compiler = CountingCompiler()
    loss = compiled_loss(style, planted("healthy", layers=1), compiler)
    with precision_scan.record(recording.folder, steps=[2, 4, 5]), torch.no_grad():
        for _ in range(7):
            loss(batch())
    assert list(recording.steps) == [2, 4, 5]
    assert compiler.runs == compiled_runs


def test_a_compiled_step_that_includes_the_optimizer(recording):
    model = planted("healthy", layers=1)
    optimizer = torch.optim.SGD(model.parameters())
    compiler = CountingCompiler()

    @torch.compile(backend=compiler)
    def train(tokens):
        loss_of(model, tokens).backward()
        optimizer.step()

    with precision_scan.record(recording.folder):
        for _ in range(8):
            train(batch())
    assert_complete(recording, model, [1, 2, 4, 8])
    assert compiler.runs >= 4


def test_flex_attention_keeps_the_gradient_of_what_its_function_uses(recording, device):
    from torch.nn.attention.flex_attention import flex_attention

    model = torch.nn.Linear(16, 16, device=device)
    bias = torch.randn(8, device=device, requires_grad=device == "cuda")
    x = torch.randn(1, 2, 8, 16, device=device)

    def run():
        # On a CPU it has no backward pass.
        with torch.set_grad_enabled(bias.requires_grad):
            q = model(x)
            output = flex_attention(q, q, q, score_mod=lambda score, b, h, i, j: score + bias[j]).square()
        return [output, *(torch.autograd.grad(output.sum(), bias) if bias.requires_grad else ())]

    with precision_scan.record(recording.folder):
        recorded = run()
    torch.testing.assert_close(recorded, run())
    assert recording.results()["pow"]["maxAbs"] == recorded[0].max().item()


def test_cond_has_a_backward_pass(recording):
    model = torch.nn.Linear(3, 3)
    with precision_scan.record(recording.folder):
        y = model(torch.ones(3))
        torch.cond(y.exp().sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (y,)).sum().backward()
    assert torch.equal(model.bias.grad, y.cos())
    assert recording.results()["bias.grad"]["maxAbs"] == y.cos().abs().max().item()
    assert recording.warnings == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_can_trace_on_a_recorded_step(recording):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())
    x = torch.ones(2, 3)
    with precision_scan.record(recording.folder):
        expected = model(x)
        traced = torch.jit.trace(model, x)
    assert torch.equal(traced(x), expected)


@pytest.mark.skipif(torch.__version__ < "2.7", reason="FSDP2 cannot yet run on a CPU")
def test_fsdp_s_copies_are_left_out(recording, tmp_path):
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = planted("healthy")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mesh = torch.distributed.init_device_mesh("cpu", (1,))
        for part in [*model.layers, model]:
            fully_shard(part, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
        with precision_scan.record(recording.folder):
            loss_of(model, batch()).backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_complete(recording, model, [1])
    sharded = set(recording.results())
    with precision_scan.record(recording.folder):
        loss_of(planted("healthy").bfloat16(), batch()).backward()
    assert sharded == set(recording.results())
