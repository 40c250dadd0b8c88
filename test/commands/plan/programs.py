"""Programs for `plan`, and the errors of what it chose: python programs.py FUNCTION FOLDER"""

import sys
from pathlib import Path

import torch
from torch import nn

folder = Path(sys.argv[2])
torch.manual_seed(0)
SIZES = {"vocab_size": 96, "hidden_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}


def new_net():
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.Dropout(0.5), nn.Linear(64, 32))


def saved_net():
    net = new_net()
    net.load_state_dict(torch.load(folder / "net.pt"))
    return net.eval()


def load(name, **options):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder / name, **options)


def save():
    import transformers

    torch.save(new_net().state_dict(), folder / "net.pt")
    sizes = {**SIZES, "intermediate_size": 64, "initializer_range": 0.06}
    llama = transformers.LlamaConfig(**sizes, num_hidden_layers=3, tie_word_embeddings=True)
    transformers.LlamaForCausalLM(llama).save_pretrained(folder / "llama")
    mixture = transformers.MixtralConfig(**sizes, num_hidden_layers=2, num_local_experts=2)
    transformers.MixtralForCausalLM(mixture).save_pretrained(folder / "mixture")


@torch.inference_mode()
def generate():
    model = load("llama", dtype=torch.bfloat16)
    mask = torch.ones(2, 12, dtype=torch.long)
    mask[0, :4] = 0
    for _ in range(6):
        model.generate(torch.randint(3, 96, (2, 12)), attention_mask=mask, max_new_tokens=4, num_beams=2)


@torch.no_grad()
def unseen_error():
    tokens = torch.randint(3, 96, (4, 16), generator=torch.Generator().manual_seed(1))
    expected, found = (load(name)(tokens).logits.log_softmax(-1) for name in ("llama", "small"))
    print((expected.exp() * (found - expected) ** 2).sum(-1).mean().sqrt().item())


@torch.no_grad()
def experts():
    model = load("mixture")
    for _ in range(2):
        model(torch.randint(3, 96, (2, 24)))


class Frozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = saved_net().requires_grad_(False)

    @torch.inference_mode()
    def forward(self, values):
        return self.inner(values)


INPUT = torch.randn(16, 32)


def repeat():
    other, model = new_net(), Frozen()
    for _ in range(3):
        other(INPUT)
        model(INPUT.clone())


@torch.no_grad()
def repeated_error():
    from safetensors.torch import load_file

    net = saved_net()
    expected = net(INPUT)
    net.load_state_dict(load_file(folder / "net.safetensors"))
    print(((net(INPUT) - expected).norm() / (expected - expected.mean()).norm()).item())


def train():
    net = saved_net().train()
    optimizer = torch.optim.SGD(net.parameters(), lr=1.0)
    try:
        for _ in range(100):
            net(torch.randn(8, 32)).square().mean().backward()
            optimizer.step()
    finally:
        torch.save(net.state_dict(), folder / "net.pt")
    sys.exit("it came to its end")


def tuned():
    net = saved_net()
    net[2].weight.data *= 1.01
    net(INPUT)


def by_name():
    saved_net().forward(INPUT)


def raises():
    saved_net()(INPUT)
    return 1 / 0


globals()[sys.argv[1]]()
