/** The tensors in a JSON or JSON Lines file. */

import { type Source, slice } from "../../bytes/source.js";
import { asUtf8 } from "../../bytes/text.js";
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";
import { FLOAT64 } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import type { Node } from "./nodes.js";
import { NumberStore } from "./number-store.js";
import { Parser } from "./parser.js";
import { Scanner } from "./scanner.js";

function* leavesOf(node: Node, name: string): Generator<[string, Exclude<Node, { kind: "group" }>]> {
  if (node.kind !== "group") yield [name, node];
  else for (const [key, child] of node.children) yield* leavesOf(child, key === "" ? name : dotted(name, key));
}

function* entriesOf(root: Node, numbers: Source, context: ReadContext): Generator<Entry> {
  for (const [name, node] of leavesOf(root, root.name ?? "")) {
    if (node.kind === "skipped") yield { name, skip: node.skip };
    else if (!context.wants(name)) yield { name };
    else if (node.kind === "faulty") {
      if (name === "") throw new InputError(`${numbers.label} ${node.fault()}`);
      throw new InputError(
        `${quoted(name)} in ${numbers.label} ${node.fault()}\nIf it is no tensor, leave it out with --exclude.`,
      );
    } else {
      const { start, shape, hasNulls } = node;
      if (hasNulls)
        context.warn(
          "null-as-nan",
          "null among numbers is read as NaN. JSON writers put it for NaN and for Inf alike.",
        );
      const source = slice(numbers, start * FLOAT64.bytes, product(shape) * FLOAT64.bytes);
      yield { name, values: { dtype: FLOAT64, shape, source } };
    }
  }
}

export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const { label } = source;
  const text = context.held.adopt(await asUtf8(source, context));
  const store = new NumberStore(label);
  try {
    const scanner = new Scanner(text, (bytes) => context.advance(text, bytes));
    const root = new Parser(scanner, store, label).document(/\.(jsonl|ndjson)(\.gz)?$/i.test(label));
    if (scanner.tooLarge)
      context.warn("number-too-large", `${quoted(scanner.tooLarge)} is too large for float64, and is read as Inf.`);
    if (root) yield* entriesOf(root, store.source(), context);
  } finally {
    store.discard();
  }
}
