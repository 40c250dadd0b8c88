"""-Inf is a mask if it was put there, and an overflow if arithmetic made it."""

import math

import pytest
import torch
import torch.nn.functional as F
from test_results import Calls

import precision_scan

LOWEST = torch.finfo(torch.float16).min

# Each takes four values of 300 and the flags [1, 1, 1, 0].
OVERFLOWS = {
    "a product": lambda x, keep: x * -x,
    "a large factor": lambda x, keep: x * -1e6,
    "a sum of large values": lambda x, keep: (x * -200) + (x * -200),
    "in place": lambda x, keep: torch.zeros_like(x).sub_(x, alpha=1000),
    "a cast": lambda x, keep: (x.float() * -1e4).half(),
    "what follows from one": lambda x, keep: (x * -x).clone() + 1,
    "the log of what underflowed": lambda x, keep: (-x).exp().log(),
}
MASKS = {
    "filled": lambda x, keep: x.masked_fill(keep == 0, -math.inf).log_softmax(0) * 2,
    "chosen": lambda x, keep: torch.where(keep == 0, -math.inf, x),
    "assigned": lambda x, keep: x.clone().index_put_((keep == 0,), torch.tensor(-math.inf).to(x)) + 1,
    "padded": lambda x, keep: F.pad(x[:3], (0, 1), value=-math.inf),
    "the lowest value, pushed over": lambda x, keep: (1 - keep) * LOWEST - x,
    "narrowed": lambda x, keep: ((1 - keep.float()) * torch.finfo(torch.float32).min).half(),
    "the log of flags": lambda x, keep: x + keep.log(),
}


def last_result(recording, function, *operands):
    with precision_scan.record(recording.folder):
        returned = Calls(function)(*operands)
    *_, result = recording.results().values()
    return result["masked"], result["inf"], returned.isneginf().sum().item()


def operands(device):
    return torch.full((4,), 300.0, device=device).half(), torch.tensor([1, 1, 1, 0], device=device).half()


@pytest.mark.parametrize("case", OVERFLOWS)
def test_an_overflow(recording, case, device):
    assert last_result(recording, OVERFLOWS[case], *operands(device)) == (0, 4, 4)


@pytest.mark.parametrize("case", MASKS)
def test_a_mask(recording, case, device):
    assert last_result(recording, MASKS[case], *operands(device)) == (1, 0, 1)
    assert not any(result["inf"] for result in recording.results().values())


def test_a_mask_made_before_the_step_of_which_each_use_takes_a_part(recording, device):
    def function(x, causal):
        x + causal[3]
        return x + causal[2]

    causal = torch.full((4, 4), -math.inf, device=device).triu(1).half()
    assert last_result(recording, function, operands(device)[0], causal) == (1, 0, 1)
