/** NumPy's NPY: a header and one array, or several such records one after another. */

import { cutShort, readUpTo, type Source, slice } from "../../bytes/source.js";
import { isRecord } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, quoted, shapeText } from "../../support/text.js";
import { fortranStrides, isSize, product } from "../../tensor/shape.js";
import { headOf, isNpy, NPY_MAGIC } from "../magic.js";
import { trailingBytes } from "../other-data.js";
import type { Pickled } from "../pickle/objects.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import { skip } from "../skips.js";
import { type Element, parseDescr, skipOfElement } from "./descr.js";

interface Header {
  element: Element;
  shape: number[];
  fortranOrder: boolean;
  /** Where the data starts. */
  length: number;
}

function headerText(source: Source): { text: string; length: number } {
  const { label } = source;
  const head = headOf(source);
  if (head.length >= NPY_MAGIC.length && !isNpy(head)) {
    throw new InputError(`${label} is not an NPY array: it does not start with \\x93NUMPY.`);
  }
  if (head.length < 12) throw cutShort(label, " in its header");
  const version = head[6];
  if (version < 1 || version > 3)
    throw new InputError(`${label} has NPY version ${version}. Versions 1 to 3 are known.`);
  const sizeBytes = version === 1 ? 2 : 4;
  const start = 8 + sizeBytes;
  const size = head.readUIntLE(8, sizeBytes);
  checkLimit(label, LIMITS.npyHeader, size);
  const length = start + size;
  if (length > source.size) throw cutShort(label, " in its header");
  const bytes = length <= head.length ? head : readUpTo(source, 0, length);
  return { text: bytes.toString(version === 3 ? "utf8" : "latin1", start, length), length };
}

/** Where a Python literal differs from JSON: in strings, words, tuples, trailing commas and Python 2's `3L`. */
const PYTHON_TOKEN =
  /[ub]?(?:'([^'\\]*(?:\\.[^'\\]*)*)'|"([^"\\]*(?:\\.[^"\\]*)*)")|True|False|None|[()\0]|,(?=\s*[)\]}])|(?<=\d)L/g;
const IN_JSON: Record<string, string> = { True: "true", False: "false", None: "null", "(": "[", ")": "]", "\0": " " };

/** Undefined if the text is no literal. */
function parseLiteral(text: string): unknown {
  const json = text.replace(
    PYTHON_TOKEN,
    (token, single, double) => JSON.stringify(single ?? double) ?? IN_JSON[token] ?? "",
  );
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

function readHeader(source: Source): Header {
  const damaged = (why: string): InputError => new InputError(`${source.label} has a damaged NPY header: ${why}.`);
  const { text, length } = headerText(source);
  const fields = parseLiteral(text);
  if (!isRecord(fields)) throw damaged("it is not a Python dict");
  const { descr, shape, fortran_order: fortranOrder } = fields;
  const element = parseDescr(descr);
  if (!element)
    throw damaged(typeof descr === "string" ? `the dtype ${quoted(descr)} is unknown` : "it has no valid descr");
  if (!Array.isArray(shape) || !shape.every(isSize)) throw damaged("its shape is not a tuple of sizes");
  if (typeof fortranOrder !== "boolean") throw damaged("its fortran_order is neither True nor False");
  checkLimit(source.label, LIMITS.axes, shape.length);
  return { element, shape, fortranOrder, length };
}

function dataOf(record: Source, { element, shape, length }: Header): Source {
  const needed = product(shape) * element.bytes;
  const present = record.size - length;
  if (needed <= present) return slice(record, length, needed);
  const need = `shape ${shapeText(shape)} of ${element.name} needs ${counted(needed, "byte")}`;
  throw cutShort(record.label, `: ${need}, and ${grouped(present)} follow the header`);
}

function arrayEntry(name: string, { element, shape, fortranOrder }: Header, source: Source): Entry {
  const { dtype, bigEndian } = element;
  if (!dtype) return { name, skip: skipOfElement(element, source.size) };
  const strides = fortranOrder ? fortranStrides(shape) : undefined;
  return { name, values: { dtype, shape, source, strides, bigEndian } };
}

async function* objectEntries(
  name: string,
  root: Pickled,
  source: Source,
  context: ReadContext,
): AsyncGenerator<Entry> {
  const { pickledEntries } = await import("../pickle/entries.js");
  let found = false;
  for await (const entry of pickledEntries(root, name, { source, context })) {
    found = true;
    yield entry;
  }
  if (!found && name !== "") yield { name, skip: skip("not-floating", "Python objects, without arrays") };
}

/** The entries of one NPY file, whose lone array is called `name`. Appended arrays are numbered. */
export async function* read(source: Source, context: ReadContext, name = ""): AsyncGenerator<Entry> {
  let record = source;
  for (let index = 0; ; index++) {
    const header = readHeader(record);
    const body = slice(record, header.length);
    const isPickle = header.element.isObject;
    const pickle = isPickle ? (await import("../pickle/machine.js")).unpickle(body) : undefined;
    const data = pickle ? slice(body, 0, pickle.length) : dataOf(record, header);
    const rest = slice(record, header.length + data.size);
    const more = isNpy(headOf(rest));
    const recordName = more || index > 0 ? dotted(name, index) : name;
    if (pickle) yield* objectEntries(recordName, pickle.root, data, context);
    else yield arrayEntry(recordName, header, data);
    if (!more) return yield* trailingBytes(rest, name, name === "" ? "the array" : quoted(name), context);
    record = rest;
  }
}
