"""Small models, each with one fault of precision. The line that is to blame ends in `# fault`."""

import inspect
import os

import torch
import torch.nn.functional as F
from torch import nn


class Calendar(nn.Module):
    """Told the day of the year, which BF16 cannot count beyond 256."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.Linear(24, 48), nn.Tanh(), nn.Linear(48, 8))

    def forward(self, weather, day):
        weeks = day.float().unsqueeze(1) / torch.arange(1, 9, device=day.device)
        return self.mix(torch.cat([weather, torch.cos(weeks).to(weather.dtype)], 1))

    @staticmethod
    def inputs():
        return torch.randn(32, 16) / 4, 257 + 108 * torch.rand(32)


class Gate(nn.Module):
    """Its results crowd just below 1."""

    def __init__(self):
        super().__init__()
        self.score = nn.Linear(20, 6)

    def forward(self, x):
        opening = self.score(x) / 2 + 4
        return opening.tanh()  # fault

    @staticmethod
    def inputs():
        return (torch.randn(30, 20),)


class Map(nn.Module):
    """The places are close together, and far from the origin."""

    def forward(self, places):
        return torch.cdist(places[:40], places[40:])  # fault

    @staticmethod
    def inputs():
        return (torch.rand(80, 2) + torch.tensor([52.0, 13.0]),)


class Direction(nn.Module):
    """A body at rest has no direction, and the epsilon that should cover that is 0 in FP16."""

    def __init__(self):
        super().__init__()
        self.turn = nn.Linear(6, 6, bias=False)

    def forward(self, velocity):
        return F.normalize(self.turn(velocity))  # fault

    @staticmethod
    def inputs():
        return (torch.cat([torch.randn(7, 6), torch.zeros(1, 6)]),)


class Waves(nn.Module):
    """Its angles reach hundreds of radians."""

    def __init__(self):
        super().__init__()
        self.register_buffer("pitch", 120 * torch.randn(2, 24))
        self.hidden = nn.Linear(24, 96)
        self.out = nn.Linear(96, 3)

    def forward(self, position):
        angles = position @ self.pitch  # fault
        return self.out(self.hidden(angles.sin()).relu())

    @staticmethod
    def inputs():
        return (torch.rand(128, 2),)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(32)
        self.up = nn.Linear(32, 96)
        self.down = nn.Linear(96, 32)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x))))


class Offset(nn.Module):
    """As in GPT-2, all logits lie far from zero, and the head is the embedding."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 32)
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.norm = nn.LayerNorm(32)
        self.head = nn.Linear(32, 50, bias=False)
        self.head.weight = self.embed.weight
        with torch.no_grad():
            self.embed.weight.mul_(0.3)[:, 0] = 1
            self.norm.weight[0], self.norm.bias[0] = 0, -120

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return {"logits": self.head(self.norm(x))}

    @staticmethod
    def inputs():
        return (torch.randint(50, (4, 24)),)


class Borrower(Offset):
    """Its own code multiplies by the embedding."""

    def __init__(self):
        super().__init__()
        del self.head
        self.embed.weight.data = self.embed.weight.data.bfloat16().float()
        self.norm.weight.data /= 4

    def forward(self, tokens):
        x = self.norm(self.blocks[0](self.embed(tokens)))
        return {"logits": x @ self.embed.weight.T}  # fault


class Loud(nn.Module):
    """As in T5, the blocks' results overflow FP16."""

    def __init__(self):
        super().__init__()
        self.start = nn.Linear(32, 256)
        self.squeeze = nn.Linear(256, 32)
        self.blocks = nn.Sequential(*(Block() for _ in range(3)))
        self.norm = nn.LayerNorm(32)
        with torch.no_grad():
            self.blocks[1].up.weight *= 100
            self.blocks[1].down.weight *= 4000

    def forward(self, x):
        return self.norm(self.blocks(self.squeeze(self.start(x))))

    @staticmethod
    def inputs():
        return (torch.randn(16, 32),)


def built(kind, device="cpu"):
    torch.manual_seed(0)
    return kind().to(device), tuple(x.to(device) for x in kind.inputs())


def faulty_line(kind):
    lines, first = inspect.getsourcelines(kind)
    number = first + next(at for at, line in enumerate(lines) if line.endswith("# fault\n"))
    return f"{os.path.basename(__file__)}:{number}"
