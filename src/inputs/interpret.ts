/** Which entries are scanned, and as what. */

import { isRandomState, isStepCounter, isTrainerState } from "../model/bookkeeping.js";
import type { Entry, ReadContext } from "../read/reader.js";
import { skip, unread } from "../read/skips.js";
import { InputError } from "../support/errors.js";
import { counted, quoted } from "../support/text.js";
import { BFLOAT16, elementBytes, isFloating, isInteger } from "../tensor/dtypes.js";
import { product } from "../tensor/shape.js";
import { sourcesOf, storedBytes, type Values } from "../tensor/values.js";

function bookkeepingOf(name: string, { dtype, shape }: Values, fileName: string): string | undefined {
  if (isInteger(dtype) && isRandomState(name, fileName)) return "random state";
  if (product(shape) !== 1) return undefined;
  if (isStepCounter(name)) return "step counter";
  return isTrainerState(name, fileName) ? "trainer's state" : undefined;
}

/** `lone` says that the entry is all that its file holds. */
export function interpret(entry: Entry, lone: boolean, context: ReadContext): Entry {
  const { name, values } = entry;
  if (!values || entry.skip) return entry;
  const stored = values.dtype;
  const { dtype } = context;
  const bookkeeping = bookkeepingOf(name, values, context.fileName);
  if (bookkeeping && !lone) return { ...entry, skip: skip("bookkeeping", bookkeeping) };
  if (isFloating(stored)) return entry;
  if (stored.kind !== "bool" && dtype && elementBytes(dtype) === stored.bytes)
    return { ...entry, values: { ...values, dtype } };

  const subject = lone ? sourcesOf(values)[0].label : quoted(name);
  if (dtype && lone) {
    throw new InputError(
      `--dtype ${dtype.name} takes ${counted(elementBytes(dtype), "byte")} a value, and ${subject} holds ${stored.name}, ` +
        `which takes ${stored.bytes}.`,
    );
  }
  if (stored.kind === "void" && stored.bytes === 2) {
    context.warn(
      "void-as-bfloat16",
      "2-byte void values are read as bfloat16, which the file cannot confirm. If they are something else, pass --dtype.",
    );
    return { ...entry, values: { ...values, dtype: BFLOAT16 } };
  }
  if (stored.kind === "void") {
    const { bytes } = stored;
    if (!lone || bytes > 1)
      return { ...entry, skip: unread(`${bytes}-byte void, which needs --dtype`, storedBytes(values)) };
    throw new InputError(
      `${subject} holds 1-byte void values (V1), and does not say of which type.\nPass --dtype, such as --dtype float8_e4m3fn.`,
    );
  }
  if (!lone || !isInteger(stored)) return { ...entry, skip: skip("not-floating", stored.name) };
  if (stored.kind === "unsigned" && stored.bytes <= 2) {
    context.warn(
      "integers-by-value",
      `${stored.name} is scanned by value. If these are the bits of a float type, pass --dtype.`,
    );
  }
  return entry;
}
