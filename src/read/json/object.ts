/** Decides what a JSON object is: a `{ shape, data }` record, or a group of named entries. */

import { isSettingKey, isShapeKey, isVocabularyKey, mayHoldBase64Tensor } from "../../model/settings.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, shapeText } from "../../support/text.js";
import { isSize, product } from "../../tensor/shape.js";
import { Indexed } from "./list.js";
import { type Node, type NumberStore, skipped, type Tensor, unreadNode } from "./nodes.js";

const INDEX_KEY = /^(0|[1-9]\d{0,14})$/;
const SHAPE_KEYS = ["shape", "dims", "Shape", "dimensions"];
const DATA_KEYS = ["data", "values", "cpuData", "floatData", "float_data", "doubleData", "double_data"];
const TYPE_KEYS = ["dtype", "datatype", "type"];
const DESCRIBING_KEYS = new Set(["name", ...TYPE_KEYS, "dataType", "data_type"]);
const INTEGER_TYPE = /^(torch\.)?(u?int\d+(array)?|long|bool|buffer)$/i;
/** A list of shapes or settings has no more numbers than this. */
const MOST_SHAPE_NUMBERS = 1024;

/** Tensors in forms that we do not decode. These are ONNX's, json-numpy's and Plotly's. */
const BASE64_KEYS = ["rawData", "raw_data", "__numpy__", "bdata"];
/** ONNX keeps 16-bit and 8-bit floats here, as bit patterns. */
const PATTERN_KEYS = ["int32Data", "int32_data"];
const INTEGER_KEYS = ["int64Data", "int64_data"];
const MANIFEST_KEY = "weightsManifest";
export const ENCODED_KEYS = new Set([...BASE64_KEYS, ...PATTERN_KEYS, ...INTEGER_KEYS, MANIFEST_KEY]);
/** ONNX's integer, string and boolean types, by number and by name. */
const ONNX_NOT_FLOATING = /^([2-9]|1[23]|2[12]|U?INT\d+|STRING|BOOL)$/;

/** A string, a number, a boolean or null. */
export interface Scalar {
  /** Text that spells a number is that number. */
  value: number | string | boolean | null;
  text?: string;
  /** What it takes in the file. */
  bytes: number;
  isBase64: boolean;
}

/** One size may be left open, as -1 or null. */
function reshaped(tensor: Tensor, declared: number[]): Node {
  const count = product(tensor.shape);
  const open = declared.findIndex((size) => !isSize(size));
  const shape = open < 0 ? declared : declared.with(open, count / product(declared.with(open, 1)));
  if (shape.every(isSize) && product(shape) === count) return { ...tensor, shape };
  const needs = open < 0 ? `needs ${grouped(product(shape))}` : "cannot hold them";
  const fault = (): string => `has ${counted(count, "value")}, and its shape ${shapeText(declared)} ${needs}.`;
  return { kind: "faulty", fault };
}

function firstOf<T>(keys: string[], values: Map<string, T>): T | undefined {
  return keys.map((key) => values.get(key)).find((value) => value !== undefined);
}

export class Fields {
  private readonly children: [key: string, node: Node][] = [];
  private readonly shapes = new Map<string, number[]>();
  private readonly texts = new Map<string, string>();
  private readonly encoded: [key: string, bytes: number][] = [];
  private indexed?: Indexed;
  /** A number or a short text under a data key. It is a tensor only if the other fields describe one. */
  private loneValue?: number;
  private shortData?: [key: string, bytes: number];

  constructor(
    private readonly store: NumberStore,
    private readonly label: string,
  ) {}

  addEncoded(key: string, bytes: number): void {
    checkLimit(this.label, LIMITS.tensors, this.encoded.push([key, bytes]));
  }

  /** Its numbers are those in the store from `start` on. */
  addContainer(key: string, node: Node | undefined, isList: boolean, start: number): void {
    const count = this.store.length - start;
    const isShape = isShapeKey(key);
    const mayDescribe = isList && (isShape || isSettingKey(key)) && count <= MOST_SHAPE_NUMBERS;
    const numbers = mayDescribe ? [...this.store.read(start, count)] : undefined;
    const describes = numbers?.every((number) => Number.isInteger(number) || Number.isNaN(number));
    if (numbers && describes && isShape) this.shapes.set(key, numbers);
    else if (node) {
      const isVocabulary = isVocabularyKey(key) && node.kind === "group";
      const child = describes || isVocabulary ? skipped("setting", "bookkeeping") : node;
      checkLimit(this.label, LIMITS.tensors, this.children.push([key, child]));
    }
  }

  addScalar(key: string, { value, text, bytes, isBase64 }: Scalar): void {
    if ((value === null || typeof value === "number") && INDEX_KEY.test(key)) {
      this.indexed ??= new Indexed(this.store, this.label);
      this.indexed.add(Number(key), value);
    } else if (typeof value === "number" && DATA_KEYS.includes(key)) this.loneValue = value;
    else if (DESCRIBING_KEYS.has(key)) {
      if (text !== undefined || key !== "name") this.texts.set(key, text ?? String(value));
    } else if (isBase64) {
      if (mayHoldBase64Tensor(key)) this.addEncoded(key, bytes);
    } else if (text !== undefined && DATA_KEYS.includes(key)) this.shortData = [key, bytes];
  }

  private nodeOfEncoded(key: string, bytes: number, isIntegers: boolean): Node {
    if (key === MANIFEST_KEY) return unreadNode("TensorFlow.js manifest: scan its .bin files with --dtype");
    const onnxType = firstOf(["dataType", "data_type"], this.texts) ?? "";
    if (INTEGER_KEYS.includes(key) || ONNX_NOT_FLOATING.test(onnxType) || isIntegers) return skipped("integers");
    return unreadNode(PATTERN_KEYS.includes(key) ? "bit patterns" : "base64 data", bytes);
  }

  finish(): Node | undefined {
    const { store, children, texts, encoded, indexed, loneValue, shortData } = this;
    const shape = firstOf(SHAPE_KEYS, this.shapes);
    const name = texts.get("name");
    const type = firstOf(TYPE_KEYS, texts) ?? "";
    const isIntegers = INTEGER_TYPE.test(type);
    if (indexed) children.push(["", indexed.finish()]);
    if (shape && loneValue !== undefined) {
      children.push(["data", { kind: "tensor", start: store.length, shape: [], hasNulls: false }]);
      store.push(loneValue);
    } else if (shortData && (shape || texts.has("dtype"))) encoded.push(shortData);
    for (const [key, bytes] of encoded) children.push([key, this.nodeOfEncoded(key, bytes, isIntegers)]);

    const index = children.findIndex(([key, node]) => DATA_KEYS.includes(key) && node.kind === "tensor");
    const isRecord = index >= 0 && (shape || name !== undefined || isIntegers);
    if (isRecord) {
      checkLimit(this.label, LIMITS.axes, shape?.length ?? 0);
      const tensor = children[index][1] as Tensor;
      const shaped = shape ? reshaped(tensor, shape) : tensor;
      children[index] = ["", isIntegers ? skipped(type) : shaped];
    }
    if (children.length === 0) return undefined;
    const node: Node = children.length === 1 && children[0][0] === "" ? children[0][1] : { kind: "group", children };
    return isRecord ? { ...node, name, record: true } : node;
  }
}
