"""Finds one architecture's row: casts a tiny model, loads it with no arguments, and compares what it computes."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tiny import auto_classes, free_parts, inputs_for, tiny_model
from transformers import AutoModelForImageTextToText

SCHEMES = {
    "int8": "int8",
    "int4": "int4:group-32",
    "fp8-e4m3": "fp8-e4m3:per-row",
    "nvfp4": "nvfp4",
    "mxfp4": "mxfp4",
    "mxfp6": "mxfp6",
    "mxfp8": "mxfp8",
}
# The library rounds these to BF16 as it unpacks them.
BLOCK_FORMATS = {"nvfp4", "mxfp4", "mxfp6", "mxfp8"}
EXPERT = re.compile(r"\.experts\.\d+\.")
IN_A_BLOCK = re.compile(r"(^|\.)\d+\.")


class Caster:
    def __init__(self):
        command = ["node", Path(__file__).with_name("caster.js")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, kind, **request):
        print(json.dumps({"kind": kind, **request}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def cast(self, *words):
        answer = self.ask("run", words=["cast", *map(str, words), "--threads", "1", "--quiet"])
        if answer["status"] != 0:
            raise ValueError(answer["text"])


def cause_of(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def tensors_in(output):
    if isinstance(output, torch.Tensor):
        return [output]
    items = output.values() if isinstance(output, dict) else output if isinstance(output, (list, tuple)) else []
    return [tensor for item in items for tensor in tensors_in(item)]


@torch.no_grad()
def outputs_of(model):
    """The first call is of a part, where `generate` or a user would make it so."""
    torch.manual_seed(0)
    inputs = inputs_for(model)
    outputs = []
    if "decoder_input_ids" in inputs:
        outputs.append(model.get_encoder()(next(iter(inputs.values()))))
    elif hasattr(model, "get_text_features") and "input_ids" in inputs:
        outputs.append(model.get_text_features(inputs["input_ids"]))
    return tensors_in([*outputs, model(**inputs)])


def key_of(tensor):
    return tensor.detach().flatten()[:16].numpy().tobytes()


class Trial:
    def __init__(self, config, caster, work):
        self.caster, self.work, self.source = caster, work, work / "source"
        torch.manual_seed(0)
        autos = auto_classes(config)
        if not autos:
            raise ValueError("no Auto class takes it")
        model = tiny_model(autos[0], config)
        outputs_of(model)
        model.save_pretrained(self.source)
        self.state = model.state_dict()
        self.stored = load_file(self.source / "model.safetensors")
        self.row = {"type": config.model_type, "parts": free_parts(config), "prefix": model.base_model_prefix}
        self.loaded, self.not_run = {}, {}
        matrices = {key_of(tensor) for tensor in self.stored.values() if tensor.ndim == 2}
        for auto in autos:
            try:
                loaded = auto.from_pretrained(self.source)
                if not any(key_of(parameter) in matrices for parameter in loaded.parameters()):
                    raise ValueError("it takes none of the checkpoint's matrices")
                outputs_of(loaded)
                self.loaded[auto] = loaded
            except Exception as error:
                if auto is autos[0]:
                    raise
                self.not_run[auto.__name__] = cause_of(error)
        self.find_layers(self.loaded[autos[0]], autos[0] is AutoModelForImageTextToText)

    def describe(self, layers):
        return dict(zip(layers, self.caster.ask("describe", layers=layers, prefix=self.row["prefix"])))

    def find_layers(self, model, has_towers):
        """Pairs the file's matrices with linear layers by their values. Engines take towers and heads only unpacked."""
        trunk = model.get_decoder() if has_towers and not model.config.is_encoder_decoder else model.base_model
        packable = {key_of(module.weight) for module in trunk.modules() if isinstance(module, torch.nn.Linear)}
        for module in trunk.modules():
            if isinstance(module, torch.nn.MultiheadAttention):
                packable.discard(key_of(module.out_proj.weight))
        loaded_names = {}
        for loaded in self.loaded.values():
            for name, module in loaded.named_modules():
                if isinstance(module, torch.nn.Linear):
                    loaded_names.setdefault(key_of(module.weight), set()).add((name, module.weight.shape))
        names = {}
        for name, tensor in self.stored.items():
            if tensor.ndim != 2 or not name.endswith(".weight") or not IN_A_BLOCK.search(name.removesuffix(".weight")):
                continue
            found = loaded_names.get(key_of(tensor), [])
            is_linear = key_of(tensor) in packable and all(shape == tensor.shape for _, shape in found)
            if EXPERT.search(name) or is_linear and tensor.shape[1] % 32 == 0:
                names[name.removesuffix(".weight")] = [loaded for loaded, _ in found]
        stored = {key_of(tensor) for tensor in self.stored.values() if tensor.ndim == 2}
        self.tied = [name for name in model.all_tied_weights_keys if name not in self.stored]
        self.tied = [name for name in self.tied if name.endswith(".weight") and key_of(self.state[name]) in stored]
        tied = [name.removesuffix(".weight") for name in self.tied]
        facts = self.describe([*names, *(name for others in names.values() for name in others), *tied])
        self.layers = {name: facts[name] for name in names if facts[name].get("kind") not in ("router", "head")}
        if not self.layers:
            raise ValueError("its blocks have no linear layer")
        renamed = {}
        for name, fact in self.layers.items():
            others = {facts[other]["template"] for other in names[name]} - {fact["template"]}
            if others:
                renamed[fact["template"]] = sorted(others | set(renamed.get(fact["template"], [])))
        self.row |= {
            "layers": sorted({fact["template"] for fact in self.layers.values()}),
            "renamed": renamed,
            "tied": sorted({facts[name]["template"] for name in tied}),
        }

    def check(self, casts, autos, source=None):
        """Raises unless each class loads the packed folder as it loads the same weights unpacked."""
        packed, plain, plan = self.work / "packed", self.work / "plain", self.work / "plan.json"
        for folder in (packed, plain):
            shutil.rmtree(folder, ignore_errors=True)
        tensors = [{"name": f"{layer}.weight", "cast": SCHEMES[scheme]} for layer, scheme in casts.items()]
        plan.write_text(json.dumps({"schemaVersion": 1, "tensors": tensors}))
        self.caster.cast(source or self.source, "--plan", plan, "--unverified", "-o", f"{packed}/")
        self.caster.cast(packed, "--to", "fp32", "-o", self.work / "values.safetensors")
        values = load_file(self.work / "values.safetensors")
        for layer, scheme in casts.items():
            name = f"{layer}.weight"
            assert not torch.equal(values[name], self.stored[name]), f"{layer} was not cast"
            if scheme in BLOCK_FORMATS:
                values[name] = values[name].bfloat16().float()
        config = json.loads((packed / "config.json").read_text())
        del config["quantization_config"]
        plain.mkdir()
        (plain / "config.json").write_text(json.dumps(config))
        save_file(values, plain / "model.safetensors")
        for auto in autos:
            compare(auto, packed, plain)

    def mixed_casts(self):
        """Each scheme in turn, and then a group that stays plain. Experts share one scheme."""
        turns = [*SCHEMES, None]
        groups = sorted({fact["fused"] for name, fact in self.layers.items() if not EXPERT.search(name)})
        casts = {
            name: "int4" if EXPERT.search(name) else turns[groups.index(fact["fused"]) % len(turns)]
            for name, fact in self.layers.items()
        }
        return {name: scheme for name, scheme in casts.items() if scheme}

    def as_pickle(self):
        """As older checkpoints are: with each tied tensor under all its names, and LayerNorm's gamma and beta."""
        folder = self.work / "pickled"
        folder.mkdir()
        shutil.copy(self.source / "config.json", folder)
        by_values = {key_of(tensor): tensor for tensor in self.stored.values() if tensor.ndim == 2}
        tensors = self.stored | {name: by_values[key_of(self.state[name])] for name in self.tied}

        def old(name):
            return name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

        torch.save({old(name): tensor for name, tensor in tensors.items()}, folder / "pytorch_model.bin")
        return folder

    def run(self):
        """Each scheme loads through the class that saved it. The first that does, and the mix, load through every class."""
        self.caster.ask("assume", row=self.row | {"schemes": [], "mixes": False})
        autos = list(self.loaded)
        schemes, failures = [], {}
        pickled = self.as_pickle()
        for scheme in SCHEMES:
            try:
                casts = dict.fromkeys(self.layers, scheme)
                if schemes:
                    self.check(casts, autos[:1])
                else:
                    self.check(casts, autos, pickled)
                schemes.append(scheme)
            except Exception as error:
                failures[scheme] = cause_of(error)
        try:
            self.check(self.mixed_casts(), autos)
        except Exception as error:
            failures["mixed"] = cause_of(error)
        row = self.row | {"schemes": schemes, "mixes": "mixed" not in failures}
        return {"row": row, "failures": failures, "classes": len(autos), "notRun": self.not_run}


def compare(auto, packed, plain):
    model, info = auto.from_pretrained(packed, output_loading_info=True)
    reference, expected_info = auto.from_pretrained(plain, output_loading_info=True)
    missing = set(expected_info["missing_keys"])
    assert set(info["missing_keys"]) == missing, (
        f"{auto.__name__} misses {sorted(set(info['missing_keys']) ^ missing)[:2]}"
    )
    expected_state = reference.state_dict()
    # A head that the checkpoint lacks is random.
    model.load_state_dict({name: expected_state[name] for name in missing}, strict=False)
    found, expected = outputs_of(model), outputs_of(reference)
    state = model.state_dict()
    for name, tensor in expected_state.items():
        assert torch.equal(state[name], tensor), f"{auto.__name__} has other values in {name}"
    assert expected and not any(tensor.isnan().any() for tensor in expected), f"{auto.__name__} gives NaN unpacked"
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
