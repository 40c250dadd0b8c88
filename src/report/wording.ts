/** What the findings and the warnings are worded with. */

import { sumOf } from "../support/collections.js";
import { foldByName } from "../support/fold-names.js";
import { grouped, listed, printable, quoted } from "../support/text.js";
import type { Assessment } from "./assessment.js";
import type { Tensor } from "./schema.js";

/** The message, or nothing where the finding does not apply. */
export type Rule = (assessment: Assessment) => string | false | undefined;

/** Adds a warning to the report. One without a file is about the run as a whole. */
export type Warn = (code: string, message: string, file?: string) => void;

export function onRank(rank: number | undefined): string {
  return rank === undefined ? "" : ` on rank ${rank}`;
}

/** '"layers.1/bmm" at step 4 (train.py:42)' */
export function placeText({ name, step, rank, site }: Pick<Tensor, "name" | "step" | "rank" | "site">): string {
  return `${quoted(name)}${step === undefined ? "" : ` at step ${step}`}${onRank(rank)}${site ? ` (${printable(site)})` : ""}`;
}

/** A real model's names are long, and a sentence with several of them cannot be read. */
const MOST_LISTED_CHARACTERS = 100;

/** The first few names, with repeated layers and steps folded, and how many others there are. */
export function foldedList(tensors: readonly { name: string }[], most = 3): string {
  const names = [...new Set(tensors.map(({ name }) => name))];
  const shown = foldByName(names, (name) => name).slice(0, most);
  while (shown.length > 1 && sumOf(shown, ({ label }) => label.length) > MOST_LISTED_CHARACTERS) shown.pop();
  const rest = names.length - sumOf(shown, ({ items }) => items.length);
  const labels = shown.map(({ label }) => quoted(label));
  return listed(rest > 0 ? [...labels, `${grouped(rest)} more`] : labels, Infinity);
}

/** " at steps 10 and 40", or nothing for tensors without steps. */
export function atSteps(tensors: readonly { step?: number }[]): string {
  const steps = [...new Set(tensors.flatMap(({ step }) => step ?? []))].map(String);
  return steps.length === 0 ? "" : ` at ${steps.length === 1 ? "step" : "steps"} ${listed(steps, 4)}`;
}
