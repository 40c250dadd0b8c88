/** The files that `-o` asks for. */

import { extname } from "node:path";
import { checkOutputs, writeWhole } from "../output/atomic.js";
import type { OutputKinds } from "../output/view.js";
import { InputError } from "../support/errors.js";
import { listed, printable } from "../support/text.js";
import { listOf, type Options } from "./common.js";

/** Checks the outputs now, so that a long scan cannot end in a typing error, and returns what writes them. */
export function prepareOutputs<Result>(
  kinds: OutputKinds<Result>,
  options: Options,
  inputs: (string | undefined)[],
): (result: Result) => Promise<void> {
  const outputs = [...new Set(listOf(options.output))].map((path) => {
    const render = kinds[`.${extname(path).slice(1).toLowerCase()}`];
    if (render) return { path, render };
    const hint = path === "-" ? "\nFor the report on stdout, use --json." : "";
    throw new InputError(
      `cannot tell what to write to ${printable(path)}: the kinds are ${listed(Object.keys(kinds), 9)}.${hint}`,
    );
  });
  checkOutputs(
    outputs.map(({ path }) => path),
    [...inputs, options.config],
  );
  return (result) =>
    writeWhole(outputs.map(({ path, render }) => ({ path, content: async (write) => write(await render(result)) })));
}
