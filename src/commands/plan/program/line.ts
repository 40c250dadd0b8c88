/** The line to one process of the user's program. The other side is python/precision_scan/planning/. */

import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { InputError } from "../../../support/errors.js";
import { printable } from "../../../support/text.js";

export interface Weight {
  name: string;
  shape: number[];
  isParameter: boolean;
}

/** An outermost module, on its first call. */
export interface Offer {
  kind: "module";
  name: string;
  /** The class of the model whose `forward` the program called by name, if it did. */
  caller: string | null;
  weights: Weight[];
}

export interface Failure {
  code: string;
  detail: string | null;
  site: string | null;
}

/** The program has made its calls, and waits. */
export interface End {
  kind: "end";
  /** For each call that it kept, the number of its part. */
  calls: number[];
  /** Why some module or call could not be kept. */
  failure: Failure | null;
}

const SAVED_GRADIENTS = "Or plan from saved gradients, with --gradients and --bits or --size.";
const ONE_RANK = "Load it whole, on one rank.";

const FAILURES: Record<string, [cause: string, hint: string]> = {
  uncopyable: ["the model or an argument cannot be copied", "Call it with plain tensors."],
  offloaded: ["some weights are offloaded", ONE_RANK],
  sharded: ["the model is sharded", ONE_RANK],
  collective: ["the model talks to other ranks", ONE_RANK],
  changed: ["the program has since replaced or freed a weight", "End the program after its calls."],
  cached: ["each continues from a cache, which hides most of the error", "Call the model on a whole input too."],
  "reference-raised": ["one raises in FP32, in evaluation mode", "Try a program that only runs the model."],
  "no-output": ["one returns no floating values that could move", "Return logits or embeddings from forward."],
  "no-gradient": [
    "no gradient reaches the weights from the outputs",
    "Return logits or embeddings from forward, without detach().",
  ],
  "backward-raised": ["the backward pass failed", "Try a program that only runs the model."],
  "out-of-memory": [
    "memory ran out",
    "It takes two FP32 copies of the weights, and one call's activations: try shorter inputs.",
  ],
};

export function replayError({ code, detail, site }: Failure): InputError {
  const [cause, hint] = FAILURES[code] ?? ["something failed", "Please report it."];
  const where = [detail, site].flatMap((text) => (text ? printable(text) : []));
  const more = where.length > 0 ? ` (${where.join(", at ")})` : "";
  return new InputError(`the program's calls cannot be replayed: ${cause}${more}.\n${hint} ${SAVED_GRADIENTS}`);
}

/** The process is gone. Its exit status tells why. */
export class HungUp extends Error {}

export class Line {
  private readonly lines: AsyncIterator<string>;

  constructor(private readonly socket: Socket) {
    const reader = createInterface({ input: socket });
    this.lines = reader[Symbol.asyncIterator]();
    reader.on("error", () => {});
    socket.on("error", () => {}).on("close", () => reader.close());
  }

  async hear<Message>(): Promise<Message> {
    const { value, done } = await this.lines.next().catch(() => ({ value: "", done: true }));
    if (done) throw new HungUp();
    return JSON.parse(value);
  }

  /** The bytes may be used again once it has resolved. */
  send(bytes: Uint8Array | string): Promise<void> {
    return new Promise((resolve, reject) => {
      this.socket.write(bytes, (error) => (error ? reject(new HungUp()) : resolve()));
    });
  }

  say(message: object): Promise<void> {
    return this.send(`${JSON.stringify(message)}\n`);
  }

  /** `sendBytes` sends what follows the request. */
  async ask<Answer>(request: object, sendBytes?: () => Promise<void>): Promise<Answer> {
    await this.say(request);
    await sendBytes?.();
    const answer = await this.hear<Answer & { failure?: Failure }>();
    if (answer.failure) throw replayError(answer.failure);
    return answer;
  }

  close(): void {
    this.socket.destroy();
  }
}
