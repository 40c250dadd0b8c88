/** What the reader types into the filter. */
import type { Kind, PageData } from "../report/html/page-data.js";
import type { Tensor } from "./tensors.js";

/** A plain word may be anywhere in a text. One with `*` must match the whole of it. */
function matcherOf(word: string): (text: string) => boolean {
  const [start, ...middle] = word.split("*");
  const end = middle.pop();
  if (end === undefined) return (text) => text.toLowerCase().includes(word);
  return (cased) => {
    const text = cased.toLowerCase();
    let at = start.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return text.startsWith(start) && text.endsWith(end) && at <= text.length - end.length;
  };
}

/**
 * A word picks by name, role and verdict. Only one that picks nothing so is tried on files, types and lines of code:
 * otherwise "model" would pick all of model.safetensors.
 */
function picker(word: string, tensors: Tensor[], data: PageData): (tensor: Tensor) => boolean {
  const matches = matcherOf(word);
  const statuses = data.statuses.map(({ name }) => name.toLowerCase().split(" ").includes(word));
  const picks = ({ name, kind, result }: Tensor): boolean =>
    matches(name) || kind.role === word || statuses[result.status];
  if (tensors.some(picks)) return picks;
  const mentions = ({ file, role, type, site = "" }: Kind): boolean =>
    [file, file.slice(file.lastIndexOf("/") + 1), role, type, site].some(matches);
  const kinds = new Set(data.kinds.filter(mentions));
  return ({ kind }) => kinds.has(kind);
}

/** Every word must hold. */
export function filtered(tensors: Tensor[], filter: string, data: PageData): Tensor[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return tensors;
  const pickers = words.map((word) => picker(word, tensors, data));
  return tensors.filter((tensor) => pickers.every((picks) => picks(tensor)));
}
