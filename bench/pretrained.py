"""What a plan is worth on a pretrained model: gradients, `plan`, `cast`, and then transformers on other text.

    python bench/pretrained.py WORK_FOLDER [part of the names of the rows to make]

It prints the divergences in docs/quantised.md. Each step keeps its result in the folder, and is not done again.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = ["node", Path(__file__).resolve().parent.parent / "bin/precision-scan.js"]
TEXTS = json.loads(Path(__file__).with_name("pretrained-texts.json").read_text())
work = Path(sys.argv[1])
work.mkdir(exist_ok=True)
source = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors", "merges.txt"])
tokenizer = AutoTokenizer.from_pretrained(source)


def run(*words):
    return json.loads(subprocess.run([*COMMAND, *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def log_probabilities(model):
    """In float32, so that the divergence is the weights' and not BF16 arithmetic's."""
    with torch.no_grad():
        model(torch.zeros(1, 1, dtype=torch.long))  # The first call unpacks the weights.
        torch.nn.Module.float(model)  # Transformers refuses its own .float() for a model that was quantised.
        return torch.cat([model(**tokenizer(text, return_tensors="pt")).logits[0].log_softmax(-1) for text in TEXTS["held out"]])


def prepare():
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    batch = tokenizer(TEXTS["gradients"], return_tensors="pt", padding=True)
    batch["labels"] = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    model(**batch).loss.backward()
    torch.save({n: p.grad for n, p in model.named_parameters() if p.grad is not None}, work / "gradients.pt")
    # With every gradient 1, a tensor's damage is its plain squared error.
    torch.save({n: torch.ones_like(p, dtype=torch.float8_e4m3fn) for n, p in model.named_parameters()}, work / "ones.pt")
    reference = log_probabilities(model)
    torch.save(reference, work / "reference.pt")
    print(f"{batch.attention_mask.sum()} tokens for the gradients, and {len(reference)} held out", flush=True)


def measure(folder, to=None, weighting=None, bits=None):
    shutil.rmtree(folder, ignore_errors=True)
    row = {}
    if to:
        result = run("cast", source, "--to", to, "-o", f"{folder}/")
    else:
        path = work / f"plan-{Path(weighting).stem}-{bits}.json"
        plan = run("plan", source, "--gradients", work / weighting, "--bits", bits, "--for", "compressed-tensors", "-o", path)
        row["damage"] = plan["damage"]
        result = run("cast", source, "--plan", path, "-o", f"{folder}/")
    cast = [tensor for tensor in result["tensors"] if tensor["cast"]]
    row["bits"] = 8 * sum(tensor["writtenBytes"] for tensor in cast) / sum(torch.Size(tensor["shape"]).numel() for tensor in cast)
    row["MiB"] = result["writtenBytes"] / 2**20
    reference = torch.load(work / "reference.pt")
    found = log_probabilities(AutoModelForCausalLM.from_pretrained(folder))
    row["divergence"] = (reference.exp() * (reference - found)).sum(-1).mean().item()
    row["agreement"] = (reference.argmax(-1) == found.argmax(-1)).float().mean().item()
    shutil.rmtree(folder)
    return row


ROWS = {
    "All NVFP4": {"to": "nvfp4"},
    "5 bits, by plain error": {"weighting": "ones.pt", "bits": "5"},
    "5 bits, by gradients": {"weighting": "gradients.pt", "bits": "5"},
    "6 bits, by plain error": {"weighting": "ones.pt", "bits": "6"},
    "6 bits, by gradients": {"weighting": "gradients.pt", "bits": "6"},
    "All FP8, per row": {"to": "fp8-e4m3:per-row"},
}

if not (work / "reference.pt").exists():
    prepare()
print("| Linear layers | Bits | Size | KL divergence | Same top token |\n|---|--:|--:|--:|--:|")
for name, how in ROWS.items():
    saved = work / f"{name}.json"
    if not saved.exists() and "".join(sys.argv[2:]) in name:
        saved.write_text(json.dumps(measure(work / name, **how)))
    if saved.exists():
        row = json.loads(saved.read_text())
        print(f"| {name} | {row['bits']:.2f} | {row['MiB']:.0f} MiB | {row['divergence']:.3f} | {row['agreement']:.0%} |", flush=True)
