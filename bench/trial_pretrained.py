"""Sets the errors that `trial` gives for pretrained models beside those of real runs, and measures what it costs.

    python bench/trial_pretrained.py [MODEL...]

It downloads the models from Hugging Face. The real runs are plain PyTorch on the CPU, and each fix is
pasted onto a fresh copy of the model. Costs are CPU seconds over those of a plain call.
"""

import copy
import sys
import time
from collections import Counter

import torch
import transformers
from trial_common import DTYPES, RECIPES, describe_fix, error_of, real_error, tried, worst_ratio

TEXT = (
    "The river rose overnight, and by morning the old bridge was under water. People from both villages came down to "
    "look, and nobody could say how the children would get to school. The miller offered his boat, which had lain in "
    "a shed since his father's time, but it sank at the first push. By noon a rope had been thrown across, and a "
    "basket went back and forth with bread, letters and one very angry cat. The engineer from the county arrived on "
    "the third day. She walked along the bank, measured something with a stick, and said that the bridge would hold "
    "for another hundred years if only they would stop driving tractors over it."
)
WHISPER_POSITIONS = 100
"""Two seconds in place of thirty: real FP16 is very slow on many CPUs."""
ANSWER = "Der Fluss stieg über Nacht, und am Morgen stand die alte Brücke unter Wasser."


def text(name):
    return dict(transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt"))


def translation(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(f"translate English to German: {TEXT}", text_target=ANSWER, return_tensors="pt"))


def picture(_):
    """Blotches at several scales, as a photograph has."""
    scales = [torch.randn(1, 3, size, size) for size in (4, 14, 56)]
    blurred = [torch.nn.functional.interpolate(each, size=224, mode="bicubic") for each in scales]
    return {"pixel_values": blurred[0] + blurred[1] / 2 + blurred[2] / 4}


def babble():
    """Two seconds of vowels: the harmonics of a voice, shaped by two formants that move with each syllable."""

    def wander(low, high):
        points = low + (high - low) * torch.rand(1, 1, 14)
        return torch.nn.functional.interpolate(points, size=32000, mode="linear")[0]

    harmonics = torch.arange(1, 30)[:, None] * wander(100, 150)
    formants = [wander(280, 800), wander(900, 2400)]
    weights = sum(1 / (1 + ((harmonics - formant) / 90) ** 2) for formant in formants)
    voice = (weights * torch.sin(2 * torch.pi * harmonics.cumsum(1) / 16000)).sum(0) * wander(0, 1)[0] ** 2
    return voice / voice.std() + 0.01 * torch.randn(32000)


def spectrogram(name):
    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(babble().numpy(), sampling_rate=16000, return_tensors="pt").input_features
    features = features[..., : 2 * WHISPER_POSITIONS]
    return {"input_features": features, "decoder_input_ids": processor.tokenizer(ANSWER, return_tensors="pt").input_ids}


def shorten_window(whisper):
    whisper.config.max_source_positions = WHISPER_POSITIONS
    positions = whisper.model.encoder.embed_positions.weight[:WHISPER_POSITIONS]
    whisper.model.encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions)


MODELS = {
    "openai-community/gpt2": ("AutoModelForCausalLM", text),
    "google/flan-t5-small": ("AutoModelForSeq2SeqLM", translation),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", text),
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", text),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": ("AutoModel", text),
    "microsoft/resnet-50": ("AutoModelForImageClassification", picture),
    "facebook/dinov2-small": ("AutoModel", picture),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", spectrogram),
    "facebook/wav2vec2-base-960h": ("AutoModelForCTC", lambda _: {"input_values": babble()[None]}),
}


def plain_seconds(model, inputs):
    times = []
    for _ in range(3):
        start = time.process_time()
        model(**inputs)
        times.append(time.process_time() - start)
    return sorted(times)[1]


def timed_trial(model, inputs):
    """Also gives the seconds of the plain replays, under None, and those of each recipe's search."""
    marks = []

    def mark(progress):
        marks.append((progress.recipe if progress.stage in ("blame", "fix") else None, time.process_time()))

    line, expected = tried(model, inputs, on_progress=mark)
    seconds = Counter()
    for (part, start), (_, end) in zip(marks, [*marks[1:], (None, time.process_time())]):
        seconds[part] += end - start
    return line, expected, seconds


def quick_copy(model):
    """A CPU's 16-bit products are many times quicker with GPT-2's weights laid out as a Linear's are."""
    made = copy.deepcopy(model)
    for layer in made.modules():
        if isinstance(layer, transformers.pytorch_utils.Conv1D):
            layer.weight.data = layer.weight.data.T.contiguous().T
    return made


def percent(error):
    return "NaN" if error is None else f"{error:.2%}"


def row(name):
    auto_class, make_inputs = MODELS[name]
    torch.manual_seed(0)
    model = getattr(transformers, auto_class).from_pretrained(name, dtype=torch.float32).eval()
    inputs = make_inputs(name)
    if "input_features" in inputs:
        shorten_window(model)
    plain = plain_seconds(model, inputs)
    line, expected, seconds = timed_trial(model, inputs)
    cells, fixes, pairs = [], [], []
    for recipe in line["recipes"]:
        cells.append(percent(error_of(recipe)))
        if recipe["id"] != "tf32":
            real = real_error(quick_copy(model), inputs, expected, recipe["id"])
            cells[-1] += f", {percent(real)}"
            pairs.append((error_of(recipe), real))
        if recipe["fix"] and recipe["id"].partition(":")[0] in DTYPES:
            real = real_error(quick_copy(model), inputs, expected, code=recipe["fix"]["code"])
            fixes.append(
                f"{recipe['id']}: {describe_fix(recipe['fix'])}: {error_of(recipe['fix']):.2%}, {percent(real)}"
            )
            pairs.append((error_of(recipe["fix"]), real))
    search = max((seconds[recipe] for recipe in RECIPES), default=0)
    costs = [
        f"{seconds[None] / plain - 1:.1f}",
        f"{search / plain:.0f}",
        str(line["replays"]),
        f"{seconds.total():.0f}",
    ]
    return [f"`{name}`", *cells, f"{worst_ratio(pairs):.2f}", "; ".join(fixes), *costs]


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    headings = ["Model", *RECIPES, "Worst ratio", "Fixes", "Recipes' cost", "Longest search", "Replays", "CPU seconds"]
    print("Each pair is the replay's error and then the real run's.\n")
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    with torch.no_grad():
        for name in names:
            print(f"| {' | '.join(row(name))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
