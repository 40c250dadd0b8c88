/** Follows the note in which a program says how far its replays have come. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isRecipeId, RECIPES } from "../numerics/recipes.js";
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

function statusIn(scratch: string): string | undefined {
  try {
    const { module, step, recipe, stage, replays }: Progress = JSON.parse(
      readFileSync(join(scratch, "progress"), "utf8"),
    );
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
