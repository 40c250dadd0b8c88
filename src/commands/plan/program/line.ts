/** The line to one process of the user's program. The other side is python/precision_scan/planning/. */

import type { Socket } from "node:net";
import { createInterface } from "node:readline";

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

  close(): void {
    this.socket.destroy();
  }
}
