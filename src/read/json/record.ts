/** Decides what a JSON object is: a `{ shape, data }` record, or a group of named entries. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, shapeText } from "../../support/text.js";
import { isSize, product } from "../../tensor/shape.js";
import type { Indexed } from "./indexed.js";
import { type Node, skipped, type Tensor } from "./nodes.js";

const SHAPE_KEYS = ["shape", "dims", "Shape", "dimensions"];
const DATA_KEYS = ["data", "values", "cpuData", "floatData", "float_data", "doubleData", "double_data"];
const TYPE_KEYS = ["dtype", "datatype", "type"];
export const DESCRIBING_KEYS = new Set(["name", ...TYPE_KEYS, "dataType", "data_type"]);
const INTEGER_TYPE = /^(torch\.)?(u?int\d+(array)?|long|bool|buffer)$/i;

/** A value that may be a tensor in a form that we do not decode. */
export interface Encoded {
  key: string;
  /** What it takes in the file. */
  bytes: number;
}

export interface Fields {
  children: [key: string, node: Node][];
  shapes: Map<string, number[]>;
  texts: Map<string, string>;
  encoded: Encoded[];
  indexed?: Indexed;
  /** A number or a short text under a data key. It is a tensor only if the other fields describe one. */
  loneValue?: number;
  shortData?: Encoded;
}

/** One size may be left open, as -1 or null. */
function reshaped(tensor: Tensor, declared: number[]): Node {
  const count = product(tensor.shape);
  const open = declared.findIndex((size) => !isSize(size));
  const shape = open < 0 ? declared : declared.with(open, count / product(declared.with(open, 1)));
  if (shape.every(isSize) && product(shape) === count) return { ...tensor, shape };
  const needs = open < 0 ? `needs ${grouped(product(shape))}` : "cannot hold them";
  return {
    kind: "faulty",
    fault: () => `has ${counted(count, "value")}, and its shape ${shapeText(declared)} ${needs}.`,
  };
}

function firstOf<T>(keys: string[], values: Map<string, T>): T | undefined {
  return keys.map((key) => values.get(key)).find((value) => value !== undefined);
}

export function isDataKey(key: string): boolean {
  return DATA_KEYS.includes(key);
}

export function declaredShape({ shapes }: Fields): number[] | undefined {
  return firstOf(SHAPE_KEYS, shapes);
}

export function declaresIntegers({ texts }: Fields): boolean {
  return INTEGER_TYPE.test(firstOf(TYPE_KEYS, texts) ?? "");
}

export function finishObject(fields: Fields, label: string): Node | undefined {
  const { children, texts } = fields;
  const shape = declaredShape(fields);
  const name = texts.get("name");
  const type = firstOf(TYPE_KEYS, texts);
  const index = children.findIndex(([key, node]) => isDataKey(key) && node.kind === "tensor");
  const integers = type !== undefined && declaresIntegers(fields);
  if (index >= 0 && (shape || name !== undefined || integers)) {
    checkLimit(label, LIMITS.axes, shape?.length ?? 0);
    const tensor = children[index][1] as Tensor;
    const shaped = shape ? reshaped(tensor, shape) : tensor;
    children[index] = ["", integers ? skipped(type) : shaped];
    return { ...(children.length === 1 ? children[0][1] : { kind: "group", children }), name, record: true };
  }
  if (children.length === 1 && children[0][0] === "") return children[0][1];
  return children.length > 0 ? { kind: "group", children } : undefined;
}
