"""What recording costs on a GPU, for a Llama of 100M parameters under BF16 autocast: python bench/recorder.py"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import precision_scan  # noqa: E402
import torch  # noqa: E402
from transformers import LlamaConfig, LlamaForCausalLM  # noqa: E402

CONFIG = LlamaConfig(
    vocab_size=16384, hidden_size=768, intermediate_size=2048, num_hidden_layers=12, num_attention_heads=12
)
BATCHES = [(32, 1024), (8, 512), (1, 128)]
ROUNDS = 5
PAIRS = 30
STEPS = 20
RECORDED = [1, 2, 3]
NEVER_REACHED = 10**9
MIB = 2**20


class Training:
    def __init__(self, batch):
        torch.manual_seed(0)
        self.batch = batch
        with torch.device("cuda"):
            self.model = LlamaForCausalLM(CONFIG)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-4)

    def step(self):
        """Returns the seconds that it took."""
        start = time.perf_counter()
        tokens = torch.randint(CONFIG.vocab_size, self.batch, device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss = self.model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def run(self, steps):
        """Returns each step's seconds, and the peak of allocated memory."""
        torch.cuda.reset_peak_memory_stats()
        return [self.step() for _ in range(steps)], torch.cuda.max_memory_allocated()


def unrecorded_ratio(training, folder):
    """Short plain and watched runs take turns, because the machine's speed drifts by more than the difference."""
    ratios = []
    for pair in range(PAIRS):
        seconds = {}
        for is_watched in [False, True] if pair % 2 else [True, False]:
            with precision_scan.record(folder, steps=[NEVER_REACHED]) if is_watched else contextlib.nullcontext():
                seconds[is_watched] = min(training.run(4)[0][1:])
        ratios.append(seconds[True] / seconds[False])
    return statistics.median(ratios)


def measure(batch, folder):
    training = Training(batch)
    training.run(5)
    plain, first, recorded = [], [], []
    for _ in range(ROUNDS):
        seconds, plain_memory = training.run(5)
        plain += seconds
        with precision_scan.record(folder, steps=RECORDED):
            seconds, memory = training.run(len(RECORDED))
        first.append(seconds[0])
        recorded += seconds[1:]
    step = statistics.median(plain)
    size = (folder / "rank-0.recording.jsonl").stat().st_size / len(RECORDED)
    cells = [
        f"{batch[0]} × {batch[1]:,}",
        f"{step * 1000:.0f} ms",
        f"{statistics.median(recorded) / step:.1f}×",
        f"{unrecorded_ratio(training, folder):.3f}×",
        f"{first[0]:.1f} s",
        f"{(memory - plain_memory) / MIB:.0f} MiB",
        f"{size / 1e6:.2f} MB",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def weights_after_training(context):
    training = Training(BATCHES[1])
    with context:
        training.run(STEPS)
    return torch.nn.utils.parameters_to_vector(training.model.parameters()).detach().view(torch.int32)


def main():
    warnings.filterwarnings("ignore", "precision-scan could not record")
    with torch.device("meta"):
        parameters = LlamaForCausalLM(CONFIG).num_parameters()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {parameters / 1e6:.0f}M parameters\n")
    print("| Tokens | Plain step | Recorded | Not recorded | First recorded | Extra GPU memory | File, a step |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for batch in BATCHES:
            measure(batch, Path(folder))
        # Without this, two plain runs differ too: attention's backward pass adds in no fixed order.
        torch.use_deterministic_algorithms(True)
        plain = weights_after_training(contextlib.nullcontext())
        recorded = weights_after_training(precision_scan.record(folder))
    differing = (plain != recorded).count_nonzero().item()
    print(f"\nWeights that differ from a plain run's after {STEPS} steps: {differing}")
    sys.exit(differing > 0)


if __name__ == "__main__":
    main()
