"""From a Hub folder to a packed one, as the docs say, for pretrained models of several kinds.

    python bench/packed.py WORK_FOLDER [part of a model's name...]

Plain `from_pretrained` must give the outputs of the same weights unpacked, and the folder must be smaller than the
model's FP16 copy. It prints the table of docs/quantised.md. Each row is kept in the folder, and is not made again.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

COMMAND = ["node", Path(__file__).resolve().parent.parent / "bin/precision-scan.js"]
TEXT = json.loads(Path(__file__).with_name("pretrained-texts.json").read_text())["gradients"][0][:120]


def text(folder):
    return dict(transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt"))


def text_to_text(folder):
    inputs = text(folder)
    return inputs | {"decoder_input_ids": inputs["input_ids"]}


def image(_):
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def spectrogram(_):
    return {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": torch.tensor([[50258, 50259, 50359]])}


def waveform(_):
    return {"input_values": torch.randn(1, 8000)}


# The class that a user would load it with, its inputs, and the uniform cast.
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", text, "int8"),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", spectrogram, "int8"),
    "google/flan-t5-small": ("AutoModelForSeq2SeqLM", text_to_text, "int8"),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", text, "fp8-e4m3:per-row"),
    "google-bert/bert-base-uncased": ("AutoModelForMaskedLM", text, "int4:group-128"),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", image, "fp8-e4m3:per-row"),
    "facebook/wav2vec2-base-960h": ("AutoModelForCTC", waveform, "int8"),
}


def run(*words):
    return json.loads(subprocess.run([*COMMAND, *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def mebibytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def save_gradients(model, inputs, folder):
    """Any loss will do for what loads: this one is the outputs along a random direction."""
    output = model(**inputs)[0]
    (output * torch.randn_like(output)).sum().backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    model.save_pretrained(folder, state_dict=gradients)


def unpack(packed, result, plain):
    shutil.copytree(packed, plain)
    run("cast", packed / "model.safetensors", "--to", "fp32", "-o", plain / "model.safetensors")
    values = load_file(plain / "model.safetensors")
    # The library rounds NVFP4 to BF16 as it unpacks it.
    values |= {one["name"]: values[one["name"]].bfloat16() for one in result["tensors"] if one["cast"] == "nvfp4"}
    save_file(values, plain / "rounded")
    (plain / "rounded").replace(plain / "model.safetensors")
    config = json.loads((plain / "config.json").read_text())
    del config["quantization_config"]
    (plain / "config.json").write_text(json.dumps(config))


@torch.no_grad()
def output_of(auto, folder, inputs):
    torch.manual_seed(0)
    model = auto.from_pretrained(folder)
    if (folder / "modules.json").exists():
        from sentence_transformers import SentenceTransformer

        embedding = SentenceTransformer(str(folder)).encode([TEXT], convert_to_tensor=True)
        return [embedding, model(**inputs)[0]]
    inputs = {key: value.to(model.dtype) if value.is_floating_point() else value for key, value in inputs.items()}
    if model.config.is_encoder_decoder:
        tokens = model.generate(inputs[model.main_input_name], max_new_tokens=2)
        return [tokens, model(**inputs)[0]]
    return [model(**inputs)[0]]


def check(auto, source, inputs, scratch, *how):
    packed, plain = scratch / "packed", scratch / "plain"
    result = run("cast", source, *how, "-o", f"{packed}/")
    run("compare", source / "model.safetensors", packed / "model.safetensors", "--check")
    unpack(packed, result, plain)
    torch.testing.assert_close(output_of(auto, packed, inputs), output_of(auto, plain, inputs), rtol=0, atol=0)
    size = mebibytes(packed)
    shutil.rmtree(packed)
    shutil.rmtree(plain)
    return size, result


def measure(name, scratch):
    class_name, inputs_of, uniform = MODELS[name]
    auto = getattr(transformers, class_name)
    source = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors", "*.txt", "*.model"]))
    torch.manual_seed(0)
    inputs = inputs_of(source)
    save_gradients(auto.from_pretrained(source), inputs, scratch / "gradients")
    saved = scratch / "plan.json"
    plan = run(
        "plan", source, "--gradients", scratch / "gradients", "--bits", "6", "--for", "compressed-tensors", "-o", saved
    )
    assert not plan["warnings"], plan["warnings"]
    run("cast", source, "--to", "fp16", "-o", f"{scratch}/fp16/")
    half = mebibytes(scratch / "fp16")
    uniform_size, _ = check(auto, source, inputs, scratch, "--to", uniform)
    planned_size, result = check(auto, source, inputs, scratch, "--plan", saved)
    assert max(uniform_size, planned_size) < half
    assert plan["bytes"] == result["writtenBytes"], (plan["bytes"], result["writtenBytes"])
    casts = ", ".join(sorted({tensor["cast"] for tensor in plan["tensors"] if tensor["cast"]}))
    return f"| {name.split('/')[1]} | {half:.0f} | {uniform} | {uniform_size:.0f} | {casts} | {planned_size:.0f} |"


work = Path(sys.argv[1])
print("| Model | FP16, MiB | Uniform cast | MiB | Casts of the 6-bit plan | MiB |\n|---|--:|---|--:|---|--:|")
for name in MODELS:
    row = work / f"{name.split('/')[1]}.md"
    if not row.exists() and any(part in name for part in sys.argv[2:] or [""]):
        shutil.rmtree(work / "scratch", ignore_errors=True)
        (work / "scratch").mkdir(parents=True)
        row.write_text(measure(name, work / "scratch"))
        shutil.rmtree(work / "scratch")
    if row.exists():
        print(row.read_text(), flush=True)
