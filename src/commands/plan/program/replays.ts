/** What is asked of the waiting program: the weights' importance, and the output error under other weights. */

import type { HeldTensor } from "../../../inputs/open-tensors.js";
import type { OutputError, Measured as Replayed } from "../../../read/recording/replay.js";
import { worstOutput } from "../../../report/trial/modules.js";
import { outputLimits } from "../../../report/trial/settings.js";
import { greatest, groupBy } from "../../../support/collections.js";
import { countOf, readPieces, type Values } from "../../../tensor/values.js";
import type { Session } from "./session.js";

/** The worst over the outputs and the calls. */
export interface Measured {
  /** Null if it broke. */
  error: number | null;
  output: string | null;
  broke: string | null;
  /** The error of each call. */
  byPart: number[][];
}

export function brokenBy(cause: string): Measured {
  return { error: null, output: null, broke: cause, byPart: [] };
}

/** Of each part. The rest of its calls are held out. */
const MOST_LEARNT_FROM = 4;
const DIRECTIONS = { inAll: 16, mostForOneCall: 8 };
const CHUNK_BYTES = 2 ** 22;
/** The progress bar allows for this many casts being measured. */
const USUAL_CASTS = 6;

/** The Thue-Morse sequence: it takes every other call on average, and is in step with no cycle of a program's. */
function isLearntFrom(place: number): boolean {
  return place.toString(2).replaceAll("0", "").length % 2 === 0;
}

export class Replays {
  /** Each with its weight in the mean over its part's calls. */
  readonly learntFrom: { call: number; share: number }[] = [];
  readonly measuredOn: number[] = [];
  readonly isHeldOut: boolean = true;
  private replayed = 0;

  constructor(
    private readonly session: Session,
    private readonly onProgress?: (done: number, total: number) => void,
  ) {
    const { calls } = session.end;
    for (const own of groupBy(calls.keys(), (call) => calls[call]).values()) {
      const learnt = own.filter((_, place) => isLearntFrom(place)).slice(0, MOST_LEARNT_FROM);
      const rest = own.filter((call) => !learnt.includes(call));
      this.learntFrom.push(...learnt.map((call) => ({ call, share: 1 / learnt.length })));
      this.measuredOn.push(...(rest.length > 0 ? rest : learnt));
      this.isHeldOut &&= rest.length > 0;
    }
  }

  private async replay<Answer>(request: object): Promise<Answer> {
    const answer = await this.session.line.ask<Answer>(request);
    const total = this.learntFrom.length + (1 + USUAL_CASTS) * this.measuredOn.length;
    this.onProgress?.(++this.replayed, Math.max(total, this.replayed + 1));
    return answer;
  }

  /** Later replays have these values in the place of each of the file's tensors. */
  async load(valuesOf: (tensor: HeldTensor) => Values): Promise<void> {
    const { line, parts } = this.session;
    const sent = [...parts.linked()].map((tensor) => {
      const values = valuesOf(tensor);
      return { index: parts.indexOf(tensor), values, size: countOf(values) * values.dtype.bytes };
    });
    const tensors = sent.map(({ index, values, size }) => [index, values.dtype.name, size]);
    await line.ask({ kind: "load", tensors }, async () => {
      for (const { values } of sent)
        for (const piece of readPieces(values, CHUNK_BYTES / values.dtype.bytes)) await line.send(piece);
    });
  }

  /** Has the root of each tensor's importance written to `path`, under its index. */
  async learn(planned: HeldTensor[], path: string): Promise<void> {
    const { line, parts } = this.session;
    const tensors = planned.map((tensor) => [parts.indexOf(tensor), countOf(tensor.values)]);
    for (const { call, share } of this.learntFrom) {
      const directions = Math.min(Math.ceil(DIRECTIONS.inAll * share), DIRECTIONS.mostForOneCall);
      await this.replay({ kind: "learn", call, share, directions, tensors });
    }
    const shapes = planned.map((tensor) => [parts.indexOf(tensor), tensor.values.shape]);
    await line.ask({ kind: "write", path, shapes });
  }

  /** Makes the outputs under the loaded weights, in FP32, the reference. */
  async expect(): Promise<void> {
    for (const call of this.measuredOn) await this.replay({ kind: "expect", call });
  }

  async measure(dtype: string): Promise<Measured> {
    const worst: OutputError[] = [];
    const byPart = this.session.parts.kept.map((): number[] => []);
    for (const call of this.measuredOn) {
      const { broke, outputs } = await this.replay<Replayed>({ kind: "measure", call, dtype });
      if (broke) return brokenBy(broke.cause === "raised" ? broke.message : `NaN or Inf in ${broke.output}`);
      const own = worstOutput(outputs, outputLimits());
      worst.push(own);
      byPart[this.session.end.calls[call]].push(own.error);
    }
    const { name, error } = greatest(worst, (output) => output.error);
    return { error, output: name, broke: null, byPart };
  }
}
