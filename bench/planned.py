"""From a Hub folder to a packed one, as the docs say, for pretrained models of several kinds.

    python bench/planned.py WORK_FOLDER [part of a model's name...]

A program runs each model on eight inputs. `plan` and `cast` make a folder within the limit, plain `from_pretrained`
loads it, and its error on other inputs is worked out here, without the product's code. It prints the table of
docs/quantised.md. Each row is kept in the folder, and is not made again.

The pictures are crops of scikit-learn's two photographs, and the speech is espeak-ng's.
"""

import io
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download

COMMAND = ["node", Path(__file__).resolve().parent.parent / "bin/precision-scan.js"]
LIMIT = 0.1
MOST_OVER_LIMIT = 1.5

PASSAGES = json.loads(Path(__file__).with_name("pretrained-texts.json").read_text())
TEXTS = {
    "program": [passage[start : start + 125] for passage in PASSAGES["gradients"] for start in (0, 125)],
    "unseen": [passage[:125] for passage in PASSAGES["held out"]],
}


def text(folder, which):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [dict(tokenizer(each, return_tensors="pt")) for each in TEXTS[which]]


def pictures(folder, which):
    from sklearn.datasets import load_sample_images

    process = transformers.AutoImageProcessor.from_pretrained(folder)
    # No pixel is in both sets.
    lefts = {"program": [0, 50, 100, 150], "unseen": [400, 400, 400]}[which]
    crops = [
        photograph[60 * at : 60 * at + 240, left : left + 240].copy()
        for at, left in enumerate(lefts)
        for photograph in load_sample_images().images
    ]
    return [dict(process(crop, return_tensors="pt")) for crop in crops]


def speech(folder, which):
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    process = transformers.AutoFeatureExtractor.from_pretrained(folder)
    inputs = []
    for each in TEXTS[which]:
        wave = subprocess.run(["espeak-ng", "--stdout"], input=each.encode(), check=True, capture_output=True).stdout
        rate, samples = wavfile.read(io.BytesIO(wave))
        sound = resample_poly(samples[: 3 * rate] / 2**15, 16000, rate).astype("float32")
        inputs.append(dict(process(sound, sampling_rate=16000, return_tensors="pt")))
    return inputs


# The class that a user would load it with, and its inputs.
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", text),
    "google/flan-t5-small": ("AutoModelForSeq2SeqLM", text),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", text),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": ("AutoModelForSequenceClassification", text),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", pictures),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", speech),
    "facebook/wav2vec2-base-960h": ("AutoModelForCTC", speech),
}


def load(name, folder, **options):
    return getattr(transformers, MODELS[name][0]).from_pretrained(folder, **options)


@torch.inference_mode()
def program(name, folder):
    """What `plan` is given: it merely runs the model."""
    model = load(name, folder)
    for inputs in MODELS[name][1](folder, "program"):
        if model.config.is_encoder_decoder:
            model.generate(**inputs, max_new_tokens=8)
        else:
            model(**inputs)


def error_of(name, found, expected):
    """The output error, as the docs define it."""
    if name == "logits":
        log_probability = expected.log_softmax(-1)
        change = found.log_softmax(-1) - log_probability
        return (log_probability.exp() * change**2).sum(-1).mean().sqrt().item()
    return ((found - expected).norm() / (expected - expected.mean()).norm()).item()


@torch.no_grad()
def unseen_error(name, source, packed):
    original, small = load(name, source, dtype=torch.float32), load(name, packed)
    errors = []
    for inputs in MODELS[name][1](source, "unseen"):
        if original.config.is_encoder_decoder:
            written = original.generate(**inputs, max_new_tokens=8, return_dict_in_generate=True)
            inputs["decoder_input_ids"] = written["sequences"][:, :-1]
        expected, found = original(**inputs), small(**inputs)
        names = [key for key, value in expected.items() if isinstance(value, torch.Tensor)]
        errors += [error_of(key, found[key].double(), expected[key].double()) for key in names]
    return max(errors)


def run(*words, program=()):
    command = [*COMMAND, *words, "--json", *program]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(name, work):
    source = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors", "*.txt", "*.model"]))
    saved, packed = work / f"{name.split('/')[1]}.json", work / name.split("/")[1]
    start = children_seconds()
    flags = ["--max-output-error", str(LIMIT), "-o", saved, "-o", saved.with_suffix(".html")]
    plan = run("plan", source, *flags, program=["--", sys.executable, __file__, "--program", name, source])
    seconds = children_seconds() - start
    shutil.rmtree(packed, ignore_errors=True)
    written = run("cast", source, "--plan", saved, "-o", f"{packed}/")
    assert plan["bytes"] == written["writtenBytes"], (plan["bytes"], written["writtenBytes"])
    run("compare", source / "model.safetensors", packed / "model.safetensors", "--check")
    unseen = unseen_error(name, source, packed)
    shutil.rmtree(packed)

    uniform = plan["program"]["uniform"]
    half = next(one for one in uniform if one["cast"] == "fp16")

    def meets_limit(one):
        if one["outputError"] is None or one["outputError"] > LIMIT:
            return False
        if one["cast"] in ("fp16", "bf16") or one["bytes"] == plan["bytes"]:
            return True
        run("cast", source, "--to", one["cast"], "-o", f"{packed}/")
        error = unseen_error(name, source, packed)
        shutil.rmtree(packed)
        return error <= MOST_OVER_LIMIT * LIMIT

    within = next(filter(meets_limit, uniform))
    error = plan["outputError"]
    cells = [
        name.split("/")[1],
        f"{half['bytes'] / 2**20:.1f}",
        f"{within['bytes'] / 2**20:.1f} ({within['cast']})",
        f"{plan['bytes'] / 2**20:.1f}",
        *(f"{share:.1%}" for share in (error["predicted"], error["measured"], unseen)),
        f"{seconds:.0f}",
    ]
    return {"cells": cells, "holds": unseen <= MOST_OVER_LIMIT * LIMIT}


def main(work, *chosen):
    work.mkdir(parents=True, exist_ok=True)
    print("| Model | FP16, MiB | Narrowest uniform cast | Plan | Predicted | Measured | Unseen | CPU seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    missed = []
    for name in MODELS:
        saved = work / f"{name.split('/')[1]}.row"
        if not saved.exists() and any(part in name for part in chosen or [""]):
            saved.write_text(json.dumps(measure(name, work)))
        if saved.exists():
            row = json.loads(saved.read_text())
            print(f"| {' | '.join(row['cells'])} |", flush=True)
            missed += [] if row["holds"] else [name]
    assert not missed, f"over {MOST_OVER_LIMIT} times the limit on unseen inputs: {missed}"


if sys.argv[1] == "--program":
    program(*sys.argv[2:])
else:
    main(Path(sys.argv[1]), *sys.argv[2:])
