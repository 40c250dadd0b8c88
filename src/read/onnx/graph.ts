/** Finds the tensors of an ONNX model: in its graph, in the subgraphs of nodes, and in its functions. */

import { LIMITS } from "../../support/limits.js";
import { type Node, Quantisation } from "./quantisation.js";
import { type External, readTensor, type Tensor, typeNameOf } from "./tensors.js";
import type { Extent, Wire } from "./wire.js";

/** The fields that we use, of each message in onnx.proto. */
const MODEL = { version: 1, graph: 7, operatorSets: 8, training: 20, functions: 25 };
const TRAINING = { initialization: 1, algorithm: 2 };
const FUNCTION = { node: 7 };
const GRAPH = { node: 1, initializer: 5, sparseInitializer: 15 };
const NODE = { input: 1, output: 2, type: 4, attribute: 5, domain: 7 };
const ATTRIBUTE = { name: 1, float: 2, int: 3, floats: 7 };
/** An attribute has one field for a single one of these, and another for a list. */
const HOLDS = { tensors: [5, 10], graphs: [6, 11], sparseTensors: [22, 23] };
const SPARSE = { values: 1, indices: 2 };

/** From this IR version on, a model must name its operator sets. They are written after the graph. */
const OPERATOR_SETS_FROM = 3;

/** Its nodes, such as LinearClassifier and TreeEnsemble, keep their weights in lists of floats. */
const CLASSICAL_DOMAIN = "ai.onnx.ml";

export class Graph {
  readonly tensors: Tensor[] = [];
  /** Of every tensor, also of those that are only settings or indices. */
  readonly externals: External[] = [];
  readonly quantisation = new Quantisation();
  private edges = 0;

  constructor(private readonly wire: Wire) {
    let hasGraph = false;
    let hasOperatorSets = false;
    let version = 0;
    for (const field of wire.fields({ start: 0, end: wire.source.size })) {
      hasGraph ||= field.number === MODEL.graph;
      hasOperatorSets ||= field.number === MODEL.operatorSets;
      if (field.number === MODEL.version) version = wire.integer(field);
      else if (field.number === MODEL.graph) this.readGraph(field, 1);
      else if (field.number === MODEL.training)
        for (const graph of wire.fieldsNumbered(field, TRAINING.initialization, TRAINING.algorithm))
          this.readGraph(graph, 1);
      else if (field.number === MODEL.functions)
        for (const node of wire.fieldsNumbered(field, FUNCTION.node)) this.readNode(node, 1);
    }
    if (!hasGraph) throw wire.damaged("it has no graph, so it may be cut short");
    if (!hasOperatorSets && version >= OPERATOR_SETS_FROM)
      throw wire.damaged("no opset_import follows its graph, so it may be cut short");
  }

  private tensorAt(message: Extent): Tensor {
    const tensor = readTensor(this.wire, message);
    if (!tensor.external) return tensor;
    this.wire.kept(tensor.external.location);
    this.wire.limit(LIMITS.tensors, this.externals.push(tensor.external));
    return tensor;
  }

  private add(tensor: Tensor, name = tensor.name): void {
    this.wire.limit(LIMITS.tensors, this.tensors.push({ ...tensor, name: this.wire.kept(name) }));
  }

  private addSparse(message: Extent, name?: string): void {
    for (const field of this.wire.fields(message)) {
      if (field.number === SPARSE.values) this.add({ ...this.tensorAt(field), sparse: true }, name);
      else if (field.number === SPARSE.indices) this.tensorAt(field);
    }
  }

  private readGraph(message: Extent, depth: number): void {
    this.wire.limit(LIMITS.nesting, depth);
    for (const field of this.wire.fields(message)) {
      if (field.number === GRAPH.node) this.readNode(field, depth);
      else if (field.number === GRAPH.initializer) this.add(this.tensorAt(field));
      else if (field.number === GRAPH.sparseInitializer) this.addSparse(field);
    }
  }

  private readNode(message: Extent, depth: number): void {
    const { wire } = this;
    const node: Node = { type: "", domain: "", inputs: [], outputs: [] };
    for (const field of wire.fields(message)) {
      if (field.number === NODE.input || field.number === NODE.output) {
        wire.limit(LIMITS.graphEdges, ++this.edges);
        (field.number === NODE.input ? node.inputs : node.outputs).push(wire.kept(wire.text(field)));
      } else if (field.number === NODE.type) node.type = wire.text(field);
      else if (field.number === NODE.domain) node.domain = wire.text(field);
    }
    // What an attribute means depends on the node's type and domain, which may come after it.
    for (const field of wire.fieldsNumbered(message, NODE.attribute)) this.readAttribute(field, node, depth);
    this.quantisation.see(node);
  }

  private readAttribute(message: Extent, node: Node, depth: number): void {
    const { wire } = this;
    const isConstant = node.type === "Constant";
    const output = node.outputs[0] ?? node.type;
    let name = output;
    let floatBytes = 0;
    const addFloats = (shape: number[], floatsField: number): void =>
      this.add({ name, typeName: "float32", shape, message, floatsField });
    for (const field of wire.fields(message)) {
      const { number } = field;
      if (number === ATTRIBUTE.name && !isConstant) name = `${output}.${wire.text(field)}`;
      else if (HOLDS.graphs.includes(number)) this.readGraph(field, depth + 1);
      else if (HOLDS.sparseTensors.includes(number)) this.addSparse(field, name);
      else if (number === ATTRIBUTE.floats) floatBytes += field.end - field.start;
      else if (number === ATTRIBUTE.int && node.type === "Cast" && name.endsWith(".to"))
        node.castsTo = typeNameOf(wire.integer(field));
      else if (number === ATTRIBUTE.float && isConstant) addFloats([], number);
      else if (HOLDS.tensors.includes(number)) {
        const tensor = this.tensorAt(field);
        // The one value that ConstantOfShape repeats is a setting, as the epsilon of a LayerNormalization is.
        if (node.type !== "ConstantOfShape") this.add(tensor, name);
      }
    }
    const isData = isConstant || node.domain === CLASSICAL_DOMAIN;
    if (isData && floatBytes > 0) addFloats([Math.ceil(floatBytes / 4)], ATTRIBUTE.floats);
  }
}
