/** The initializers and constants of an ONNX model, with the files that hold its external data. */

import type { Source } from "../../bytes/source.js";
import type { Entry, Parts, ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { dataOf, unusedExternalData } from "./data.js";
import { Graph } from "./graph.js";
import { dtypeOf, type Tensor } from "./tensors.js";
import { Wire } from "./wire.js";

const KIND = "ONNX model";

export function partsOf(source: Source): Parts | undefined {
  const { externals } = new Graph(new Wire(source, KIND));
  return externals.length > 0 ? { others: [...new Set(externals.map(({ location }) => location))] } : undefined;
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
  const isPacked = /\d/.test(typeName) && !typeName.startsWith("type");
  return unread(`${isPacked ? "packed" : "ONNX"} ${typeName}`, bytes);
}

export function* read(model: Source, context: ReadContext): Generator<Entry> {
  const wire = new Wire(model, KIND);
  const graph = new Graph(wire);
  for (const tensor of graph.tensors) {
    const { name, shape } = tensor;
    const dtype = dtypeOf(tensor);
    const passedOver = skipOf(tensor, graph, context);
    if (passedOver || !dtype || !context.wants(name)) {
      yield { name, skip: passedOver };
      continue;
    }
    const values = { dtype, shape, source: dataOf(wire, tensor, dtype, context) };
    wire.checkBytes(name, values);
    yield { name, values };
  }
  yield* unusedExternalData(graph.externals, context);
}
