/** What remains of a JSON value once its numbers are in the store. A value with no tensor in it leaves nothing. */

import { type Skip, type SkipCode, skip, unread } from "../skips.js";

export interface Tensor {
  kind: "tensor";
  /** Where its numbers start in the store. */
  start: number;
  shape: number[];
  hasNulls: boolean;
}

export type Node = (
  | Tensor
  | { kind: "group"; children: [key: string, node: Node][] }
  | { kind: "skipped"; skip: Skip }
  /** An error, but only for someone who selects this entry. */
  | { kind: "faulty"; fault: () => string }
) & {
  /** A record's own name, which replaces its index in a list. */
  name?: string;
  /** Records are tensors of their own, never rows of a larger one. */
  record?: boolean;
};

export function unreadNode(reason: string, bytes?: number): Node {
  return { kind: "skipped", skip: unread(reason, bytes) };
}

export function skipped(reason: string, code: Exclude<SkipCode, "unread"> = "not-floating"): Node {
  return { kind: "skipped", skip: skip(code, reason) };
}
