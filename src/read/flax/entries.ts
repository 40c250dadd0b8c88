/** The arrays in a tree that `flax.serialization` wrote. */

import { bytesOf, type Source, slice } from "../../bytes/source.js";
import { CODES_IN } from "../../model/quantised.js";
import { LIMITS } from "../../support/limits.js";
import { clipped, quoted } from "../../support/text.js";
import type { Chunk } from "../../tensor/chunked.js";
import { type Dtype, FLOAT64, findDtype } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { trailingBytes } from "../other-data.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { type Token, Tokens } from "./tokens.js";

/** Flax's types of extension. */
const NDARRAY = 1;
const PYTHON_COMPLEX = 2;
const NUMPY_SCALAR = 3;
/** MessagePack holds at most 4 GiB in one value, so Flax cuts an array of over 1 GiB into flat chunks. */
const CHUNKED_MARK = "__msgpack_chunked_array__";
const BYTE_TYPE = /^u?int8$/;
const BATCH_LENGTH = 4096;

interface StoredArray {
  typeName: string;
  shape: number[];
  source: Source;
}

function skipOfType(typeName: string, bytes: number): Skip {
  if (/^(str|bytes|datetime|timedelta)/.test(typeName)) return skip("not-floating", clipped(typeName));
  return unread(BYTE_TYPE.test(typeName) ? `${typeName} codes` : clipped(typeName), bytes);
}

class Tree extends Tokens {
  constructor(
    source: Source,
    private readonly context: ReadContext,
  ) {
    super(source, "Flax checkpoint");
  }

  private shape(name: string, kind: "list" | "map"): number[] {
    const axes = this.lengthOf(kind, `the shape of ${quoted(name)}`);
    this.limit(LIMITS.axes, axes);
    const shape = Array.from({ length: axes }, () => {
      if (kind === "map") this.key();
      const size = this.next();
      return size.kind === "integer" ? size.value : -1;
    });
    this.checkShape(name, shape);
    return shape;
  }

  private array(name: string, token: Token): StoredArray {
    const notAnArray = (): Error => this.damaged(`${quoted(name)} is not a shape, a type and data`);
    if (token.kind !== "extension") throw notAnArray();
    const end = this.position + token.length;
    this.need(end, quoted(name));
    if (this.lengthOf("list", `the shape of ${quoted(name)}`) !== 3) throw notAnArray();
    const shape = this.shape(name, "list");
    const typeName = this.name(this.lengthOf("text", `the type of ${quoted(name)}`));
    const bytes = this.lengthOf("bytes", `the data of ${quoted(name)}`);
    if (this.position + bytes !== end) throw notAnArray();
    const source = this.span(bytes);
    const dtype = findDtype("name", typeName);
    if (dtype) this.checkBytes(name, { dtype, shape, source });
    return { typeName, shape, source };
  }

  /** Undefined for an array that is not read. */
  private dtypeOf(name: string, typeName: string, shape: number[]): Dtype | undefined {
    const isCodes = BYTE_TYPE.test(typeName) && shape.length > 1 && CODES_IN.flax.test(name) && !this.context.asStored;
    return isCodes ? undefined : findDtype("name", typeName);
  }

  private plainArray(name: string, token: Token): Entry {
    const { typeName, shape, source } = this.array(name, token);
    const dtype = this.dtypeOf(name, typeName, shape);
    return dtype ? { name, values: { dtype, shape, source } } : { name, skip: skipOfType(typeName, source.size) };
  }

  private chunkedArray(name: string): Entry {
    const { position } = this;
    const mismatch = (): Error => this.damaged(`the chunks of ${quoted(name)} do not make up its shape`);
    if (this.next().kind !== "flag" || this.key() !== "shape") throw mismatch();
    const shape = this.shape(name, "map");
    if (this.key() !== "chunks") throw mismatch();
    const count = this.lengthOf("map", `the chunks of ${quoted(name)}`);
    this.limit(LIMITS.tensors, count);
    const byKey = new Map(Array.from({ length: count }, () => [this.key(), this.array(name, this.next())]));
    const typeName = byKey.get("0")?.typeName ?? "";
    const dtype = this.dtypeOf(name, typeName, shape);
    const chunks: Chunk[] = [];
    let filled = 0;
    for (let index = 0; index < count; index++) {
      const piece = byKey.get(String(index));
      if (piece?.typeName !== typeName) throw mismatch();
      const length = product(piece.shape);
      if (dtype) chunks.push({ offsets: [filled], values: { dtype, shape: [length], source: piece.source } });
      filled += length;
    }
    if (count === 0 || filled !== product(shape)) throw mismatch();
    if (!dtype) return { name, skip: skipOfType(typeName, this.position - position) };
    return { name, values: { encoding: "chunked", dtype, shape, grid: [filled], chunks } };
  }

  /** Whether the next tokens are all numbers, with a float among them. */
  private holdsFloats(length: number): boolean {
    const { position } = this;
    let numbers = 0;
    let hasFloat = false;
    for (; numbers < length; numbers++) {
      const { kind } = this.next();
      if (kind === "float") hasFloat = true;
      else if (kind !== "integer") break;
    }
    this.position = position;
    return hasFloat && numbers === length;
  }

  private *list(name: string, length: number, depth: number): Generator<Entry> {
    if (!this.holdsFloats(length)) {
      for (let index = 0; index < length; index++) yield* this.entries(dotted(name, index), depth + 1);
      return;
    }
    const number = (): number => (this.next() as { value: number }).value;
    const spool = this.context.held.scratch(this.source.label);
    for (let done = 0; done < length; done += BATCH_LENGTH)
      spool.append(bytesOf(Float64Array.from({ length: Math.min(length - done, BATCH_LENGTH) }, number)));
    yield { name, values: { dtype: FLOAT64, shape: [length], source: spool.source() } };
  }

  private *map(name: string, length: number, depth: number): Generator<Entry> {
    for (let index = 0; index < length; index++) {
      const key = this.key();
      if (key === CHUNKED_MARK && index === 0 && length === 3) return yield this.chunkedArray(name);
      yield* this.entries(dotted(name, key), depth + 1);
    }
  }

  *entries(name: string, depth: number): Generator<Entry> {
    this.limit(LIMITS.nesting, depth);
    const token = this.next();
    if ("value" in token) {
      if (token.value !== null) this.context.note?.(name, token.value);
    } else if (token.kind === "map") yield* this.map(name, token.length, depth);
    else if (token.kind === "list") yield* this.list(name, token.length, depth);
    else if (token.kind === "extension" && (token.type === NDARRAY || token.type === NUMPY_SCALAR))
      yield this.plainArray(name, token);
    else {
      this.span(token.length, quoted(name));
      const isScalar = token.kind === "text" || (token.kind === "extension" && token.type === PYTHON_COMPLEX);
      if (!isScalar) yield { name, skip: unread("bytes of an unknown type", token.length) };
    }
  }
}

export function* read(source: Source, context: ReadContext): Generator<Entry> {
  const tree = new Tree(source, context);
  yield* tree.entries("", 0);
  yield* trailingBytes(slice(source, tree.position), "", "the tree", context);
}
