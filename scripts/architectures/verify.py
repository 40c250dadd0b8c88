"""Makes the table of architectures that `cast -o folder/` packs, from real loads in transformers.

    python scripts/architectures/verify.py WORK_FOLDER [model_type...]   # tries them, or all, and writes the table
    python scripts/architectures/verify.py --check model_type...         # fails if the table says otherwise

Run `npm run build` first. Each result is kept in the folder and is not found again, so a run may be stopped and resumed.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

TABLE = Path(__file__).resolve().parents[2] / "src/output/checkpoint/verified.ts"
CPU_SECONDS = 60
HEADER = """// Made by scripts/architectures/verify.py, with {versions}. Do not edit.
import type {{ Architecture }} from "./table-row.js";

// biome-ignore format: one line for each
export const ARCHITECTURES: Architecture[] = [
"""


class TooSlow(BaseException):
    """Not an Exception, which would count against the scheme that was being tried."""


def stop(*_):
    raise TooSlow(f"it took over {CPU_SECONDS} s")


def try_type(model_type, caster):
    from tiny import VARIANTS, tiny_config
    from trial import Trial, cause_of

    results = []
    for variant in [{}, *VARIANTS.get(model_type, [])]:
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        try:
            with tempfile.TemporaryDirectory() as work:
                results.append(Trial(tiny_config(model_type, variant), caster, Path(work)).run())
        except (Exception, TooSlow) as error:
            results.append({"notBuilt": cause_of(error)})
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return results


def rows_of(results):
    """Forms with the same parts become one row, which has the layers of each and the schemes of all."""
    if "row" not in results[0]:
        return []
    by_parts = {}
    for row in (result["row"] for result in results if "row" in result):
        first = by_parts.setdefault(json.dumps(row["parts"]), dict(row))
        first["layers"] = sorted({*first["layers"], *row["layers"]})
        first["renamed"] = first["renamed"] | row["renamed"]
        first["schemes"] = [scheme for scheme in first["schemes"] if scheme in row["schemes"]]
        first["mixes"] = first["mixes"] and row["mixes"]
    rows = [{key: value for key, value in row.items() if value not in ({}, [])} for row in by_parts.values()]
    return [row for row in rows if "schemes" in row] if "schemes" in rows[0] else []


def committed_rows():
    return [json.loads(line.strip().rstrip(",")) for line in TABLE.read_text().splitlines() if line.startswith("  {")]


def write_table(work):
    from importlib.metadata import version

    tried = {path.stem: rows_of(json.loads(path.read_text())) for path in work.glob("*.json")}
    rows = [row for row in committed_rows() if row["type"] not in tried] + [
        row for own in tried.values() for row in own
    ]
    rows.sort(key=lambda row: row["type"])
    versions = " and ".join(f"{name} {version(name)}" for name in ["transformers", "compressed-tensors"])
    lines = "".join(f"  {json.dumps(row, separators=(',', ':'))},\n" for row in rows)
    TABLE.write_text(f"{HEADER.format(versions=versions)}{lines}];\n")
    types = {row["type"]: row for row in reversed(rows)}.values()
    counts = Counter(scheme for row in types for scheme in row["schemes"] + ["mixed"] * row["mixes"])
    print(f"{len(types)} model types:", ", ".join(f"{count} in {scheme}" for scheme, count in counts.items()))


def trials(types):
    os.environ |= {"TQDM_DISABLE": "1", "HF_DEACTIVATE_ASYNC_LOAD": "1", "HF_HUB_OFFLINE": "1"}
    warnings.simplefilter("ignore")
    import torch
    import transformers
    from trial import Caster

    torch.set_num_threads(1)
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    signal.signal(signal.SIGVTALRM, stop)
    caster = Caster()
    for model_type in types:
        results = try_type(model_type, caster)
        print(model_type, *(result.get("notBuilt") or result["failures"] or "loads" for result in results), flush=True)
        yield model_type, results


def check(types):
    committed = committed_rows()
    wrong = [
        name for name, results in trials(types) if rows_of(results) != [row for row in committed if row["type"] == name]
    ]
    if wrong:
        sys.exit(f"{TABLE.name} disagrees with what loads for {', '.join(wrong)}. Make their rows again.")


def all_types():
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

    return list(CONFIG_MAPPING_NAMES)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--check", action="store_true")
parser.add_argument("words", nargs="+")
arguments = parser.parse_args()
if arguments.check:
    check(arguments.words)
else:
    work = Path(arguments.words[0])
    work.mkdir(exist_ok=True)
    left = [name for name in arguments.words[1:] or all_types() if not (work / f"{name}.json").exists()]
    for name, results in trials(left) if left else []:
        (work / f"{name}.json").write_text(json.dumps(results))
    write_table(work)
