/** The temporary folder in which the Python side notes how far a program has come. */

import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { isRecipeId, RECIPES } from "../numerics/recipes.js";
import { attempt } from "../support/errors.js";
import { counted, printable } from "../support/text.js";

/** Often, so that the line is gone before the program prints again. */
const EVERY_MS = 50;
const STAGES = { reference: "", replay: "", blame: ", looking for the source", fix: ", looking for a fix" };

interface Progress {
  module: string;
  step: number;
  recipe: string | null;
  stage: keyof typeof STAGES;
  replays: number;
}

/** The folder is this user's alone. */
export async function withScratch<T>(use: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = attempt("make a temporary folder", () => resolve(mkdtempSync(join(tmpdir(), "precision-scan-"))));
  return use(scratch).finally(() => rmSync(scratch, { recursive: true, force: true }));
}

export function noteIn(scratch: string, name: "python" | "torch" | "steps" | "lost" | "progress"): string | undefined {
  const path = join(scratch, name);
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

/** Undefined if the program came as far as importing PyTorch. */
export function whyNotEntered(scratch: string): string | undefined {
  if (noteIn(scratch, "torch") !== undefined) return undefined;
  if (noteIn(scratch, "python") !== undefined) {
    return "it did not import PyTorch.\nIs PyTorch installed for that Python? Activate its environment, or give its full path.";
  }
  return "it started no Python that the recorder could enter.\nThat takes Python 3.10 or later, on this machine, with PYTHONPATH left in effect (no -E, -I or -S).";
}

function statusIn(scratch: string): string | undefined {
  try {
    const { module, step, recipe, stage, replays }: Progress = JSON.parse(noteIn(scratch, "progress") ?? "");
    const label = recipe && isRecipeId(recipe) ? RECIPES[recipe].label : "FP32";
    return printable(`Step ${step}, ${label}${STAGES[stage]}: ${counted(replays, "replay")} of ${module}`);
  } catch {
    // The note is there only while a call is being tried.
    return undefined;
  }
}

/** `show` is given each change, and undefined when there is nothing to show. Gives what stops it. */
export function followProgress(scratch: string, show: (status: string | undefined) => void): () => void {
  let shown: string | undefined;
  const update = (status: string | undefined): void => {
    if (status !== shown) show(status);
    shown = status;
  };
  const timer = setInterval(() => update(statusIn(scratch)), EVERY_MS);
  return () => {
    clearInterval(timer);
    update(undefined);
  };
}
