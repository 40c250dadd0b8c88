/** What a trial's figures and names are worded with. */

import { RECIPES, type RecipeId, recipesNamed } from "../../numerics/recipes.js";
import type { Unread } from "../../read/recording/replay.js";
import { clipped, grouped, listed, printable } from "../../support/text.js";
import type { Fix } from "./schema.js";

const LONGEST_NAME = 80;
const LONGEST_EXCEPTION = 200;

/** An error as a percentage, which may be far over 100%. */
export function errorText(share: number, digits = 2): string {
  if (share > 0 && share < 0.00001) return "<0.001%";
  if (share >= 1000) return ">100,000%";
  const hundredths = share * 100;
  if (share >= 1) return `${grouped(Math.round(hundredths))}%`;
  return `${Number(hundredths.toPrecision(digits))}%`;
}

/** "10.04%, over the limit of 10%" */
export function overLimitText(found: number, allowed: number): string {
  const limit = errorText(allowed, 6);
  const digits = [2, 3, 4, 5].find((tried) => Number((found * 100).toPrecision(tried)) > allowed * 100);
  return `${errorText(found, digits ?? 6)}, over the limit of ${limit}`;
}

/** A name or a site from the user's program. */
export function nameText(name: string): string {
  return printable(clipped(name, LONGEST_NAME));
}

export function exceptionText(message: string): string {
  return printable(clipped(message.split("\n")[0], LONGEST_EXCEPTION));
}

/** "TF32 and FP16", where both of FP16's recipes are among them. */
export function recipeLabels(ids: readonly RecipeId[]): string[] {
  const labels = ids.map((id) => {
    const { format, style, label } = RECIPES[id];
    const hasAll = style !== "fp8" && recipesNamed(format).every((other) => ids.includes(other));
    return hasAll ? format.toUpperCase() : label;
  });
  return [...new Set(labels)];
}

/** "lm_head and the input timestep" */
export function keptText({ modules, inputs, lines }: Pick<Fix, "modules" | "inputs" | "lines">, most = 3): string {
  const parts = [...modules.map((name) => name || "the whole module"), ...lines].map(nameText);
  if (inputs.length > 0)
    parts.push(`the ${inputs.length === 1 ? "input" : "inputs"} ${inputs.map(nameText).join(", ")}`);
  return listed(parts, most);
}

/** Why a call cannot be replayed, and a way on. */
export type Reasons = Record<string, [cause: string, hint?: string]>;

const REASONS: Reasons = {
  uncopyable: ["the module or an argument cannot be copied"],
  offloaded: ["its weights are offloaded", "load the model onto one device"],
  sharded: ["its weights are sharded", "try the model in one process"],
  collective: ["its forward pass talks to other ranks", "try the model in one process"],
  "by-name": ["it is one layer of a forward that is called by name", "write model(x) or self(x), without .forward"],
  "reference-raised": ["the call raises in FP32"],
  "narrow-reference": ["its own code asks for a 16-bit product, so there is no FP32 reference"],
  "not-repeatable": ["a replay in the program's own precision gave other outputs than the program's"],
  "no-output": ["it returns nothing finite to compare"],
  "out-of-memory": ["a replay ran out of memory", "try a smaller batch"],
  failed: ["a fault in precision-scan", "please report it"],
};

export function unreadReason({ code, detail, site }: Unread, more?: Reasons): string {
  const reasons = { ...REASONS, ...more };
  const [cause, hint] = Object.hasOwn(reasons, code) ? reasons[code] : [nameText(code)];
  const what = detail ? `: ${exceptionText(detail)}` : "";
  const where = site ? `, at ${nameText(site)}` : "";
  return `${cause}${what}${where}${hint ? `; ${hint}` : ""}`;
}
