/** The files that `-o` asks for. */

import { extname } from "node:path";
import type { OutputKinds } from "../../render/outputs.js";
import { InputError } from "../../support/errors.js";
import { listed, printable } from "../../support/text.js";
import { checkOutputs, writeWhole } from "../../write/atomic.js";
import { type JudgingOptions, listOf } from "./common.js";

/** Checks the outputs now, so that a long scan cannot end in a typing error, and returns what writes them. */
export function prepareOutputs<Result>(
  kinds: OutputKinds<Result>,
  options: Pick<JudgingOptions, "output" | "config">,
  inputs: (string | undefined)[],
): (result: Result) => Promise<void> {
  const outputs = [...new Set(listOf(options.output))].map((path) => {
    const load = kinds.get(extname(path).toLowerCase());
    if (load) return { path, load };
    const hint = path === "-" ? "\nFor the report on stdout, use --json." : "";
    throw new InputError(
      `cannot tell what to write to ${printable(path)}: the kinds are ${listed([...kinds.keys()], 9)}.${hint}`,
    );
  });
  checkOutputs(
    outputs.map(({ path }) => path),
    [...inputs, options.config],
  );
  return (result) =>
    writeWhole(outputs.map(({ path, load }) => ({ path, content: async (write) => write((await load())(result)) })));
}
