"""Sets what a BF16 recording of a pretrained model predicts beside what FP16 then does.

It downloads the models from Hugging Face, and needs the command to be built. A folder as its argument keeps the
recordings.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))
import precision_scan  # noqa: E402

PROMPT = "translate English to German: The river rose overnight, and by morning the old bridge was under water."
ANSWER = "Der Fluss stieg über Nacht, und am Morgen stand die alte Brücke unter Wasser."
T5_MODELS = ["google/flan-t5-base", "google-t5/t5-small"]


def t5(name, dtype, wide_wo):
    """Transformers keeps each `wo` in FP32 when it loads T5 as FP16, but not as BF16, so both get it here."""
    model = transformers.T5ForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    for path, parameter in model.named_parameters():
        if not (wide_wo and ".wo." in path):
            parameter.data = parameter.data.to(dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return model, dict(tokenizer(PROMPT, text_target=ANSWER, return_tensors="pt"))


def gpt2(name, dtype):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model, dict(transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt"))


def whisper(name, dtype):
    processor = transformers.AutoProcessor.from_pretrained(name)
    seconds = torch.arange(3 * 16000) / 16000
    sweep = 0.5 * torch.sin(2 * torch.pi * (100 + 600 * seconds) * seconds)
    features = processor(sweep.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    tokens = processor.tokenizer(ANSWER, return_tensors="pt").input_ids
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=dtype)
    return model, {"input_features": features.to(dtype), "decoder_input_ids": tokens}


CASES = [
    *((name, note, t5, [wide]) for name in T5_MODELS for note, wide in [("", False), (", `wo` in FP32", True)]),
    ("openai-community/gpt2", "", gpt2, []),
    ("openai/whisper-tiny", "", whisper, []),
]


def log_probabilities(model, inputs):
    with torch.no_grad():
        return model.eval()(**inputs).logits.float().log_softmax(-1)


def prediction(folder):
    """The largest value that was judged, and the gate's verdict."""
    command = ["node", ROOT / "bin/precision-scan.js", folder, "-f", "fp16", "--check", "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    violations = report["gate"]["violations"]
    verdict = f"Fails at `{violations[0]['name']}`" if violations else "Passes"
    return f"{report['advice']['steps'][0]['maxAbs']:,.0f}", verdict


def main(scratch):
    print("| Model | Largest value judged | `-f fp16 --check` on BF16 | Real FP16 | Real BF16 |")
    print("|---|---|---|---|---|")
    for number, (name, note, load, options) in enumerate(CASES):
        folder = scratch / str(number)
        exact = log_probabilities(*load(name, torch.float32, *options))
        fp16 = log_probabilities(*load(name, torch.float16, *options))
        model, inputs = load(name, torch.bfloat16, *options)
        with precision_scan.record(folder):
            bf16 = log_probabilities(model, inputs)
        divergences = [f"{(exact.exp() * (exact - narrow)).sum(-1).mean():.1e}" for narrow in (fp16, bf16)]
        print(f"| `{name}`{note} | {' | '.join([*prediction(folder), *divergences])} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
