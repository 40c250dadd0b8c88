/** The commands that make a plan again, and that apply it. */

import { listOf } from "../../options/common.js";
import type { Job } from "./plan.js";
import type { PlanOptions } from "./request.js";
import type { Plan } from "./schema.js";

type Flag = keyof PlanOptions;

/** The options that change a plan. Those for the layout of the input are `cast`'s too. */
const LAYOUT_FLAGS: Flag[] = ["dtype", "shape", "offset", "asStored"];
const PLAN_FLAGS: Flag[] = [
  "gradients",
  "formats",
  "rounding",
  "ftz",
  "saturate",
  "for",
  "unverified",
  "include",
  "exclude",
];

/** A plan and its page are handed on, and a program's arguments may hold a secret. */
const SECRET = /(^|[-_])(token|key|secret|password)$/i;
const HIDDEN = "...";

function wordsFor(flags: Flag[], options: PlanOptions): string[] {
  return flags.flatMap((key) => {
    const flag = `--${key.replace(/[A-Z]/, (capital) => `-${capital.toLowerCase()}`)}`;
    return [options[key] ?? []].flat().flatMap((value) => (value === true ? flag : [flag, String(value)]));
  });
}

function withoutSecrets(program: string[]): string[] {
  return program.map((word, index) => {
    const [name] = word.split("=");
    const before = program[index - 1] ?? "";
    if (name !== word && SECRET.test(name)) return `${name}=${HIDDEN}`;
    if (before.startsWith("-") && SECRET.test(before)) return HIDDEN;
    return word.replace(/(?<=:\/\/)[^/@\s]+@/, `${HIDDEN}@`);
  });
}

/** With no limit, they are for the first size that halves the damage. */
export function commandsFor({ paths, options, limit }: Job, plan: Plan): Plan["commands"] {
  const { sizes = [] } = plan;
  const size = limit ? sizes.find(({ chosen }) => chosen) : (sizes.find(({ damage }) => damage <= 0.5) ?? sizes[0]);
  const chooses = size ? [size.flag, size.value] : [limit?.flag ?? "", limit?.text ?? ""];
  const saved = listOf(options.output).find((path) => path.toLowerCase().endsWith(".json")) ?? "plan.json";
  const layout = wordsFor(LAYOUT_FLAGS, options);
  const program = options.program ? ["--", ...withoutSecrets(options.program)] : [];
  const output = plan.for ? [...wordsFor(["unverified"], options), "-o", "small/"] : ["-o", "small.safetensors"];
  return {
    plan: ["plan", ...paths, ...wordsFor(PLAN_FLAGS, options), ...layout, ...chooses, "-o", saved, ...program],
    cast: limit && paths.length === 1 ? ["cast", ...paths, ...layout, "--plan", saved, ...output] : null,
  };
}
