/** Which of the modules that a process calls are parts of the model in the file. */

import type { Filter } from "../../../inputs/filter.js";
import type { HeldTensor } from "../../../inputs/open-tensors.js";
import { isSameName } from "../../../model/wrappers.js";
import { byFrequency } from "../../../support/collections.js";
import { InputError, type Warning } from "../../../support/errors.js";
import { counted, listed, listedNames, quoted } from "../../../support/text.js";
import { product } from "../../../tensor/shape.js";
import { countOf } from "../../../tensor/values.js";
import type { Scope } from "../scope.js";
import type { End, Line, Offer, Weight } from "./line.js";
import { type Fingerprints, holdsSeveral, type Pairing } from "./pairing.js";

type Module = Offer & Pairing;

/** Each is measured on its own outputs, which says little of a model that is called in many pieces. */
const MOST_PARTS = 3;
const OTHER_WEIGHTS =
  "Plan the file that the program loads. If it changes those weights on purpose, save the changed model and plan that.";

export class Parts {
  readonly kept: Module[] = [];
  private readonly numbers = new Map<string, number>();
  /** Each with the tensors that it has other values for. */
  private readonly passedOver: (Module & { differing: HeldTensor[] })[] = [];
  private readonly indexes: Map<HeldTensor, number>;

  constructor(
    private readonly scope: Scope,
    private readonly filter: Filter,
    private readonly fingerprints: Fingerprints,
  ) {
    this.indexes = new Map(scope.tensors.map((tensor, index) => [tensor, index]));
  }

  /** Answers a process's offers until its program has ended. */
  async listen(line: Line): Promise<End> {
    for (;;) {
      const message = await line.hear<Offer | End>();
      if (message.kind === "end") return message;
      const pairing = await this.fingerprints.pair(message.weights, line);
      const links = pairing.links.map(({ weight, tensor }) => [
        weight.of.name,
        weight.start,
        this.indexOf(tensor.of),
        tensor.start,
        tensor.count,
      ]);
      await line.say({ kind: "keep", part: this.partFor({ ...message, ...pairing }, String(links)), links });
    }
  }

  /** What the program calls a tensor by. */
  indexOf(tensor: HeldTensor): number {
    return this.indexes.get(tensor) ?? -1;
  }

  /** A model that is loaded twice is one part. A fine-tuned copy, which shares only some weights, is none. */
  private partFor(module: Module, links: string): number | null {
    const differing = this.scope.tensors.filter(
      (tensor) =>
        !module.found.has(tensor) &&
        this.filter.selects(tensor.name) &&
        module.foreign.some(
          ({ name, shape }) => product(shape) === countOf(tensor.values) && isSameName(name, tensor.name),
        ),
    );
    if (differing.length > 0 || module.links.every(({ tensor }) => this.scope.kept.has(tensor.of))) {
      this.passedOver.push({ ...module, differing });
      return null;
    }
    const key = `${module.name} ${links}`;
    if (!this.numbers.has(key)) this.numbers.set(key, this.kept.push(module) - 1);
    return this.numbers.get(key) ?? null;
  }

  /** The tensors that stand in for some weight in a replay. */
  linked(): Set<HeldTensor> {
    return new Set(this.kept.flatMap(({ links }) => links.map(({ tensor }) => tensor.of)));
  }

  private foreignMatrices(): Weight[] {
    return this.kept.flatMap(({ foreign }) => foreign).filter(({ shape }) => shape.length > 1);
  }

  refuseOtherWeights(): void {
    const found = new Set(this.kept.flatMap((module) => [...module.found]));
    const foreign = this.foreignMatrices();
    const couldBe = ({ values }: HeldTensor): boolean =>
      foreign.some(({ shape }) => product(shape) === countOf(values) || holdsSeveral(shape, values.shape));
    // Another model of the same kind may well have a layer of the same name that the file's own never loads.
    const related = this.passedOver.filter(
      ({ links }) =>
        this.kept.length === 0 || links.some(({ tensor }) => !found.has(tensor.of) && !this.scope.kept.has(tensor.of)),
    );
    const candidates = [...related.flatMap(({ differing }) => differing), ...this.scope.planned().filter(couldBe)];
    const differing = [...new Set(candidates)].filter((tensor) => !found.has(tensor));
    if (differing.length > 0) {
      throw new InputError(
        `the program's model has other values than the file for ${counted(differing.length, "tensor")}: ${listedNames(differing)}.\n${OTHER_WEIGHTS}`,
      );
    }
    if (this.kept.length > 0) return;
    const names = [...new Set(this.passedOver.map(({ name }) => quoted(name)))];
    const weights = this.passedOver.flatMap((module) => module.foreign);
    const has = weights.length > 0 ? `, with the parameters ${listedNames(weights)}` : "";
    throw new InputError(
      `no module that the program calls has the values of ${listedNames(this.scope.planned())}. It calls ${listed(names)}${has}.\n${OTHER_WEIGHTS}`,
    );
  }

  refusePieces(): void {
    const [[caller, times] = []] = byFrequency(this.kept.flatMap((module) => module.caller ?? []));
    if (caller && times && times > 1) {
      throw new InputError(
        `the program calls the forward method of ${quoted(caller)} by name, so only its layers can be replayed, and not the model.\n` +
          "Call the model itself: model(x) in place of model.forward(x).",
      );
    }
    if (this.kept.length <= MOST_PARTS) return;
    const names = [...new Set(this.kept.map(({ name }) => quoted(name)))];
    throw new InputError(
      `the program calls the model in ${this.kept.length} pieces (${listed(names)}), and their errors do not tell that of the whole.\n` +
        "Call it as one module, whose forward returns the outputs that matter.",
    );
  }

  warnings(): Warning[] {
    const foreign = this.foreignMatrices();
    const message = `the program's model has weights that are not in the file, and were replayed as it holds them: ${listedNames(foreign)}.`;
    return foreign.length > 0 ? [{ file: null, code: "not-in-file", message }] : [];
  }
}
