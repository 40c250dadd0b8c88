/** The initializers and constants of an ONNX model, with the files that hold its external data. */

import { release, type Source, slice } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { counted, quoted, shapeText } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import type { Member, ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { Walk } from "../walk.js";
import { Graph } from "./graph.js";
import { dtypeOf, type External, inlineData, type Tensor } from "./tensors.js";
import { Wire } from "./wire.js";

const KIND = "ONNX model";

export function externalFiles(source: Source): string[] {
  const { tensors } = new Graph(new Wire(source, KIND));
  return [...new Set(tensors.flatMap(({ external }) => external?.location ?? []))];
}

/** The caller releases the source. */
function externalData(model: Source, name: string, external: External, needed: number, context: ReadContext): Source {
  const { location, offset, length = needed } = external;
  const file = context.openSibling(location);
  if (!file) {
    throw new InputError(
      `the file ${quoted(location)}, where ${model.label} keeps ${quoted(name)}, is missing.\n` +
        "A model's external data must lie beside it, and the model be given by its path.",
    );
  }
  try {
    new Walk(file, "file").need(offset + length, quoted(name));
    return slice(file, offset, length);
  } catch (error) {
    release(file);
    throw error;
  }
}

function skipOf(tensor: Tensor, graph: Graph, context: ReadContext): Skip | undefined {
  const { typeName, sparse, external, raw, message } = tensor;
  const dtype = dtypeOf(tensor);
  const { start, end } = raw ?? message;
  const bytes = external ? external.length : end - start;
  const user = context.asStored && dtype ? undefined : graph.quantisation.userOf(tensor);
  if (user) return unread(`${typeName} codes of ${user}`, bytes);
  if (dtype && !sparse) return undefined;
  if (typeName === "string" || (sparse && /int|bool/.test(typeName))) return skip("not-floating", typeName);
  if (sparse) return unread("sparse tensor", bytes);
  return unread(/\d/.test(typeName) && !typeName.startsWith("type") ? `packed ${typeName}` : `ONNX ${typeName}`, bytes);
}

export function* onnxMembers(model: Source, context: ReadContext): Generator<Member> {
  const wire = new Wire(model, KIND);
  const graph = new Graph(wire);
  for (const tensor of graph.tensors) {
    const { name, shape, external } = tensor;
    const dtype = dtypeOf(tensor);
    const passedOver = skipOf(tensor, graph, context);
    if (passedOver || !dtype || !context.wants(name)) {
      yield { name, skip: passedOver };
      continue;
    }
    const needed = denseBytes({ dtype, shape });
    const source = external ? externalData(model, name, external, needed, context) : inlineData(wire, tensor, dtype);
    try {
      if (source.size !== needed) {
        const need = `shape ${shapeText(shape)} of ${dtype.name} needs ${counted(needed, "byte")}`;
        throw wire.damaged(`${quoted(name)} has ${counted(source.size, "byte")}, and its ${need}`);
      }
      yield { name, values: { dtype, shape, source } };
    } finally {
      release(source);
    }
  }
}
