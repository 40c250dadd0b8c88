/** Which steps to record. */
import { InputError } from "../support/errors.js";
import { quoted } from "../support/text.js";

export type StepRange = [first: number, last: number];

/** With neither `steps` nor `every`, the recorder takes steps 1, 2, 4, 8 and so on. */
export interface Schedule {
  steps?: StepRange[];
  every?: number;
  /** Ends the program after the last of `steps`. */
  stop?: boolean;
}

export function parseSteps(text: string): StepRange[] {
  return text.split(",").map((part) => {
    const [, from, to = from] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part) ?? [];
    const first = Number(from);
    const last = Number(to);
    if (first >= 1 && first <= last && Number.isSafeInteger(last)) return [first, last];
    throw new InputError(
      `--steps has ${quoted(part)}, which is not a step or a rising range.\nSteps count from 1: --steps 1,10,100-102`,
    );
  });
}
