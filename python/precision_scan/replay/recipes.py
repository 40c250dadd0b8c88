"""The ways in which a model can be run."""

from dataclasses import dataclass
from typing import Literal

import torch


@dataclass(frozen=True, slots=True)
class Recipe:
    id: str
    style: Literal["fp32", "tf32", "autocast", "whole"]
    dtype: torch.dtype = torch.float32
    has_fp8_products: bool = False

    @property
    def stored_dtype(self) -> torch.dtype:
        """That of the weights and the inputs."""
        return self.dtype if self.style == "whole" else torch.float32


FP32 = Recipe("fp32", "fp32")
RECIPES = {
    recipe.id: recipe
    for recipe in (
        Recipe("tf32", "tf32"),
        Recipe("fp16:autocast", "autocast", torch.float16),
        Recipe("fp16:whole", "whole", torch.float16),
        Recipe("bf16:autocast", "autocast", torch.bfloat16),
        Recipe("bf16:whole", "whole", torch.bfloat16),
        Recipe("fp8", "autocast", torch.bfloat16, has_fp8_products=True),
    )
}
