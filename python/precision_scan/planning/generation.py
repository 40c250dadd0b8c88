"""A cache holds what the original weights made of the text, so a replay of one step would miss most of the error."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .parts import Arguments

_CACHES = ("past_key_values", "cache_params")
_MOST_NEW_TOKENS = 256
"""The logits of every token are held at once, which `generate` itself never does."""


def continues_a_cache(kwargs: Mapping[str, Any]) -> bool:
    return any(_is_filled(kwargs.get(name)) for name in _CACHES)


def _is_filled(cache: Any) -> bool:
    if hasattr(cache, "get_seq_length"):
        try:
            return bool(cache.get_seq_length() > 0)
        except ValueError:
            # A cache with no attention layers has no length.
            return bool(cache.has_previous_state())
    return isinstance(cache, tuple | list) and len(cache) > 0


def inputs_of_generate(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Tensor] | None:
    """What `generate` hands to the model. None if the text that it writes could not be put in one call with that."""
    accepted = inspect.signature(model.forward).parameters
    inputs = {name: value for name, value in kwargs.items() if isinstance(value, Tensor) and name in accepted}
    first = args[0] if args else kwargs.get("inputs")
    if isinstance(first, Tensor):
        inputs[model.main_input_name] = first
    if model.config.is_encoder_decoder:
        return inputs if inputs.keys() & {model.main_input_name, "inputs_embeds"} else None
    return inputs if "input_ids" in inputs and "inputs_embeds" not in inputs else None


def as_one_call(model: Any, inputs: dict[str, Tensor], generated: Any) -> Arguments | None:
    """The call that gives the logits of the prompt and of all that was written, with no cache."""
    sequences = getattr(generated, "sequences", generated)
    if not isinstance(sequences, Tensor) or sequences.dim() != 2:
        return None
    rows = len(inputs.get("input_ids", next(iter(inputs.values()))))
    sequences = sequences[:: max(len(sequences) // rows, 1)]
    prefix = "decoder_" if model.config.is_encoder_decoder else ""
    prompt = inputs.get(f"{prefix}input_ids", sequences[:, :1])
    length = prompt.size(1)
    # The last token was never an input.
    tokens = sequences[:, : max(length, min(sequences.size(1) - 1, length + _MOST_NEW_TOKENS))]
    new = tokens[:, length:]
    ends = model.generation_config.eos_token_id
    has_ended = torch.isin(new, torch.tensor([] if ends is None else ends).to(new)).cumsum(1) > 0
    prompt_mask = inputs.get(f"{prefix}attention_mask", torch.ones_like(prompt)).to(new.device)
    mask = torch.cat([prompt_mask, (~has_ended).to(prompt_mask)], 1)

    call: dict[str, Any] = {**inputs, "use_cache": False}
    if not prefix:
        call.pop("position_ids", None)
        for name in [name for name in call if name.endswith("token_type_ids")]:
            call[name] = torch.cat([call[name], torch.zeros_like(new).to(call[name])], 1)
        if not prompt_mask.all() and "position_ids" in inspect.signature(model.forward).parameters:
            call["position_ids"] = (mask.long().cumsum(1) - 1).clamp(min=0)
    return (), {**call, f"{prefix}input_ids": tokens, f"{prefix}attention_mask": mask}
