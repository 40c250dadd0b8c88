"""Sets a CPU's answer for each recipe beside what a GPU really gives, for the same weights and inputs.

    python bench/trial_gpu.py

The weights are random, so nothing is downloaded. It also gives the time and memory that a trial measures on the GPU,
and what the trial itself costs there.
"""

import copy
import time

import torch
import transformers
from torch import nn
from trial_common import NO_SEARCH, RECIPES, allow_tf32, error_of, real_error, tried, worst_ratio

SIZES = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 6, "num_attention_heads": 8}


def tokens():
    return torch.randint(1000, (4, 128))


def llama():
    config = transformers.LlamaConfig(vocab_size=4096, num_key_value_heads=4, **SIZES)
    return transformers.LlamaForCausalLM(config), {"input_ids": tokens()}


def gpt2():
    config = transformers.GPT2Config(vocab_size=4096, n_embd=512, n_layer=6, n_head=8)
    return transformers.GPT2LMHeadModel(config), {"input_ids": tokens()}


def bert():
    return transformers.BertModel(transformers.BertConfig(**SIZES)), {"input_ids": tokens()}


def t5():
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=4096, num_layers=4))
    return model, {"input_ids": tokens(), "decoder_input_ids": tokens()}


def vit():
    return transformers.ViTModel(transformers.ViTConfig(**SIZES)), {"pixel_values": torch.randn(4, 3, 224, 224)}


def resnet():
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return transformers.ResNetModel(config), {"pixel_values": torch.randn(4, 3, 128, 128)}


def convnext():
    config = transformers.ConvNextConfig(depths=[2] * 4, layer_scale_init_value=0.5)
    return transformers.ConvNextModel(config), {"pixel_values": torch.randn(4, 3, 128, 128)}


def whisper():
    config = transformers.WhisperConfig(max_source_positions=200)
    inputs = {"input_features": torch.randn(2, 80, 400), "decoder_input_ids": tokens()[:2]}
    return transformers.WhisperForConditionalGeneration(config), inputs


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(256, 512, 2, batch_first=True)
        self.head = nn.Linear(512, 64)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


def lstm():
    return Recurrent(), {"x": torch.randn(64, 32, 256)}


ARCHITECTURES = [llama, gpt2, bert, t5, vit, resnet, convnext, whisper, lstm]


def on_gpu(inputs):
    return {name: values.cuda() for name, values in inputs.items()}


def errors_row(make):
    torch.manual_seed(0)
    model, inputs = make()
    on_cpu, _ = tried(model.eval(), inputs, limits=NO_SEARCH)
    replayed, expected = tried(model.cuda(), on_gpu(inputs), limits=NO_SEARCH)
    real = [real_error(copy.deepcopy(model), on_gpu(inputs), expected, recipe) for recipe in RECIPES]
    answers = [list(map(error_of, line["recipes"])) for line in (on_cpu, replayed)]
    cells = [f"{answer:.3%}, {error:.3%}" for answer, error in zip(answers[0], real)]
    return [make.__name__, *cells, *(f"{worst_ratio(list(zip(errors, real))):.2f}" for errors in answers)]


def seconds_of(function):
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = function()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def print_costs():
    config = transformers.LlamaConfig(hidden_size=1024, intermediate_size=4096, num_hidden_layers=12, head_dim=64)
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config)
        ids = torch.randint(1000, (8, 1024))
    inputs = {"input_ids": ids, "labels": ids}
    torch.cuda.reset_peak_memory_stats()
    plain = min(seconds_of(lambda: model(**inputs).loss.backward())[0] for _ in range(3))
    plain_peak = torch.cuda.max_memory_allocated()
    peaks = []
    for _ in range(2):
        options = {
            "limits": NO_SEARCH,
            "trains": True,
            "on_progress": lambda _: peaks.append(torch.cuda.max_memory_allocated()),
        }
        seconds, line = seconds_of(lambda: tried(model, inputs, **options)[0])
    print(f"\nTraining a Llama of {line['weights']['count'] / 1e6:.0f}M weights on 8 x 1,024 tokens.")
    print(f"A plain pass: {plain * 1000:.0f} ms, {plain_peak / 2**30:.1f} GiB.", end=" ")
    print(f"Its trial: {seconds / plain:.1f} plain passes, {max(peaks) / 2**30:.1f} GiB.\n")
    print("| Recipe | ms | GiB | Gradient error |\n|---|---|---|---|")
    for recipe in [{"id": "fp32", "cost": line["fp32"], "gradientError": 0}, *line["recipes"]]:
        cost = recipe["cost"]
        cells = [f"{cost['seconds'] * 1000:.0f}", f"{cost['peakBytes'] / 2**30:.1f}", f"{recipe['gradientError']:.2%}"]
        print(f"| {recipe['id']} | {' | '.join(cells)} |")


def main():
    transformers.logging.set_verbosity_error()
    allow_tf32(False)
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Each pair is a CPU's answer and the GPU's run.\n"
    )
    headings = ["Model", *RECIPES, "Worst ratio", "The same, tried on the GPU"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with torch.no_grad():
        for make in ARCHITECTURES:
            print(f"| {' | '.join(errors_row(make))} |", flush=True)
    print_costs()


if __name__ == "__main__":
    main()
