/** What the reader types into the filter. */
import type { Kind } from "../report/html/page-data.js";
import { data, FAILS, failsGate, NOISE, resultOf, type Tensor, tensors } from "./tensors.js";

/** The layers of a folded row's label, as in `{0-6,8}`. A label that was cut short ends them with `,…`. */
const RANGES = /\{(\d[\d,-]*…?)\}/;

function isAmong(ranges: string): (layer: number) => boolean {
  const ends = ranges
    .replace(",…", "-Infinity")
    .split(",")
    .map((range) => range.split("-").map(Number));
  return (layer) => ends.some((range) => layer >= range[0] && layer <= range[range.length - 1]);
}

/** Gives the end of the first match from a place on, or -1. `before` and `after` may anchor it. */
function finderOf(part: string, before: string, after: string): (text: string, from: number) => number {
  // Splitting at a captured pattern leaves the ranges at the odd places.
  const pieces = part.split(RANGES);
  const tests = pieces.filter((_, at) => at % 2 === 1).map(isAmong);
  const source = pieces.map((piece, at) => (at % 2 === 1 ? "(?<!\\d)(\\d+)(?!\\d)" : piece.replace(/\W/g, "\\$&")));
  const pattern = new RegExp(`${before}${source.join("")}${after}`, "g");
  return (text, from) => {
    pattern.lastIndex = from;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      const layers = match.slice(1).map(Number);
      if (tests.every((test, at) => test(layers[at]))) return pattern.lastIndex;
      pattern.lastIndex = match.index + 1;
    }
    return -1;
  };
}

/** A plain word may be anywhere in a text. One with `*` must match the whole of it. */
function matcherOf(word: string): (text: string) => boolean {
  const parts = word.split("*");
  const last = parts.length - 1;
  const finders = parts.map((part, at) =>
    finderOf(part, last > 0 && at === 0 ? "^" : "", last > 0 && at === last ? "$" : ""),
  );
  return (cased) => {
    const text = cased.toLowerCase();
    return text.includes(word) || finders.reduce((from, find) => (from < 0 ? from : find(text, from)), 0) >= 0;
  };
}

/** What the table says under a name, in any format. */
function remarksOf(kind: Kind): string {
  const { role, leftOut, noise } = kind;
  return [role, leftOut ? "left out" : "", noise ? NOISE : "", failsGate(kind) ? FAILS : ""].join(" ");
}

/**
 * A word picks by name, verdict and remark. Only one that picks nothing so is tried on files, types and lines of code:
 * otherwise "model" would pick all of model.safetensors.
 */
function picker(word: string): (tensor: Tensor) => boolean {
  const matches = matcherOf(word);
  const hasWord = (text: string): boolean => text.toLowerCase().split(" ").includes(word);
  const statuses = data.statuses.map(({ name }) => hasWord(name));
  const remarked = new Set(data.kinds.filter((kind) => hasWord(remarksOf(kind))));
  const picks = (tensor: Tensor): boolean =>
    statuses[resultOf(tensor).statusIndex] || remarked.has(tensor.kind) || matches(tensor.name);
  if (tensors.some(picks)) return picks;
  const mentions = ({ file, role, type, site = "" }: Kind): boolean =>
    [file, file.slice(file.lastIndexOf("/") + 1), role, type, site].some(matches);
  const kinds = new Set(data.kinds.filter(mentions));
  return ({ kind }) => kinds.has(kind);
}

/** Every word must hold. The page's sentences put names in quotes, which are copied with them. */
export function filtered(filter: string): Tensor[] {
  const words = filter
    .toLowerCase()
    .split(/[\s"]+/)
    .filter(Boolean);
  if (words.length === 0) return tensors;
  const pickers = words.map(picker);
  return tensors.filter((tensor) => pickers.every((picks) => picks(tensor)));
}
