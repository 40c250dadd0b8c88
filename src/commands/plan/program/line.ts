/** The line to one process of the user's program. The other side is python/precision_scan/planning/. */

import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Unread } from "../../../read/recording/replay.js";
import { type Reasons, unreadReason } from "../../../report/trial/wording.js";
import { InputError } from "../../../support/errors.js";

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

/** The program has made its calls, and waits. */
export interface End {
  kind: "end";
  /** For each call that it kept, the number of its part. */
  calls: number[];
  /** Why some module or call could not be kept. */
  failure: Unread | null;
}

/** Those that a trial does not meet, or meets in another way. */
const REASONS: Reasons = {
  uncopyable: ["the model or an argument cannot be copied", "call it with plain tensors"],
  changed: ["the program has since replaced or freed a weight", "end the program after its calls"],
  cached: ["each call continues from a cache, which hides most of the error", "call the model on a whole input too"],
  "reference-raised": ["a call raises in FP32, in evaluation mode", "try a program that only runs the model"],
  "no-output": ["a call returns no floating values that could move", "return logits or embeddings from forward"],
  "no-gradient": ["no gradient reaches the weights", "return logits or embeddings from forward, without detach()"],
  "backward-raised": ["the backward pass failed", "try a program that only runs the model"],
  "out-of-memory": ["memory ran out for two FP32 copies of the weights and one call", "try shorter inputs"],
};

export function replayError(failure: Unread): InputError {
  return new InputError(
    `the program's model cannot be replayed: ${unreadReason(failure, REASONS)}.\nOr plan from saved gradients, with --gradients and --bits or --size.`,
  );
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
    const answer = await this.hear<Answer & { failure?: Unread }>();
    if (answer.failure) throw replayError(answer.failure);
    return answer;
  }

  close(): void {
    this.socket.destroy();
  }
}
