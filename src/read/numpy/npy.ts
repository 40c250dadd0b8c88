/** NumPy's NPY: a header and one array, or several such records one after another. */

import { cutShort, type Source, slice } from "../../bytes/source.js";
import { isRecord } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { LIMITS } from "../../support/limits.js";
import { counted, grouped, quoted, shapeText } from "../../support/text.js";
import { fortranStrides, isSize, product } from "../../tensor/shape.js";
import { headOf, isNpy, NPY_MAGIC } from "../magic.js";
import { trailingBytes } from "../other-data.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import { Walk } from "../walk.js";
import { type Element, parseDescr, skipOfElement } from "./descr.js";

interface Header {
  element: Element;
  shape: number[];
  fortranOrder: boolean;
  /** Where the data starts. */
  length: number;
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
  const walk = new Walk(source, "NPY file");
  if (!isNpy(walk.bytes(NPY_MAGIC.length))) throw walk.damaged("it does not start with \\x93NUMPY");
  const [version] = walk.bytes(2);
  if (version < 1 || version > 3)
    throw new InputError(`${source.label} has NPY version ${version}. Versions 1 to 3 are known.`);
  const size = walk.unsigned(version === 1 ? 2 : 4);
  walk.limit(LIMITS.npyHeader, size);
  walk.need(walk.position + size, "its header");
  const fields = parseLiteral(walk.bytes(size).toString(version === 3 ? "utf8" : "latin1"));
  if (!isRecord(fields)) throw walk.damaged("its header is not a Python dict");
  const { descr, shape, fortran_order: fortranOrder } = fields;
  const element = parseDescr(descr);
  if (!element)
    throw walk.damaged(typeof descr === "string" ? `the dtype ${quoted(descr)} is unknown` : "it has no valid descr");
  if (!Array.isArray(shape) || !shape.every(isSize)) throw walk.damaged("its shape is not a tuple of sizes");
  if (typeof fortranOrder !== "boolean") throw walk.damaged("its fortran_order is neither True nor False");
  walk.limit(LIMITS.axes, shape.length);
  return { element, shape, fortranOrder, length: walk.position };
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

/** The entries of one NPY file, whose lone array is called `name`. Appended arrays are numbered. */
export async function* read(source: Source, context: ReadContext, name = ""): AsyncGenerator<Entry> {
  let record = source;
  for (let index = 0; ; index++) {
    const header = readHeader(record);
    const body = slice(record, header.length);
    const objects = header.element.isObject ? (await import("../pickle/entries.js")).objectArray(body) : undefined;
    const data = objects ? slice(body, 0, objects.length) : dataOf(record, header);
    const rest = slice(record, header.length + data.size);
    const more = isNpy(headOf(rest));
    const recordName = more || index > 0 ? dotted(name, index) : name;
    if (objects) yield* objects.read(context, recordName);
    else yield arrayEntry(recordName, header, data);
    if (!more) return yield* trailingBytes(rest, name, name === "" ? "the array" : quoted(name), context);
    record = rest;
  }
}
