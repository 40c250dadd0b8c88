/**
 * Globs on paths, in which only `*`, `?`, `[]`, `{}` and `**` are special. The libraries for this pass in silence over
 * a folder that they cannot read, and a gate would then pass on the rest.
 */

import { lstatSync, realpathSync } from "node:fs";
import nativePaths, { type PlatformPath, posix } from "node:path";
import { isNeverTensors } from "../../model/files.js";
import { InputError } from "../../support/errors.js";
import { globMatcher, type Matcher } from "../../support/name-globs.js";
import { byCodePoint, printable } from "../../support/text.js";
import { checkUtf8, type Name, nameAt, namesIn, statIfThere } from "./walk.js";

const ANY_DEPTH = "**";
/** Braces with a comma and no other choice inside them. */
const CHOICE = /(?<!\\)\{((?:[^{}]|\{[^{},]*\})*,(?:[^{}]|\{[^{},]*\})*)\}/;

/** A literal name, `**`, or a test of names. */
type Step = { name: string } | typeof ANY_DEPTH | Matcher;

function withoutChoices(glob: string): string[] {
  const choice = CHOICE.exec(glob);
  if (!choice) return [glob];
  const before = glob.slice(0, choice.index);
  const after = glob.slice(choice.index + choice[0].length);
  return choice[1].split(",").flatMap((option) => withoutChoices(before + option + after));
}

/** The root is literal: a drive, a share or `/`. It is empty for a relative glob. */
export function splitGlob(glob: string, { parse, sep }: PlatformPath = nativePaths): { root: string; parts: string[] } {
  const { root } = parse(glob);
  // `**.npy` is often typed for `**/*.npy`.
  const rest = glob
    .slice(root.length)
    .replaceAll(sep, "/")
    .replace(/^\*\*(?=\.\w+$)/, "**/*");
  const parts = posix.normalize(rest).split("/");
  return { root: root.replaceAll(sep, "/"), parts: parts.filter((part) => part !== "" && part !== ".") };
}

async function stepOf(part: string): Promise<Step> {
  if (part === ANY_DEPTH) return ANY_DEPTH;
  if (!/[*?[{]/.test(part)) return { name: part.replace(/\\(.)/g, "$1") };
  // What picomatch would take for a group or a quotation goes into a class of its own.
  const escaped = part.replace(/\\.|\[(!?)(\]?[^\]]*)\]|([()|"+])/g, (token, negation, entries, special) => {
    if (special) return `[${special}]`;
    return negation ? `[^${entries}]` : token;
  });
  const matches = await globMatcher(escaped);
  return (name) => name === part || (name.startsWith(".") === part.startsWith(".") && matches(name));
}

function leadsToFolder({ path, bytes }: Name): boolean {
  const stats = statIfThere(bytes);
  if (stats || isNeverTensors(path)) return stats?.isDirectory() ?? false;
  // It may have led to a folder of matches.
  throw new InputError(`cannot read ${printable(path)}: it is a broken link.\nMend or remove it.`);
}

function search(root: string, steps: Step[]): string[] {
  const matches: string[] = [];
  const visited = new Set<string>();
  // `**` goes into folders itself, and would otherwise give each file again for every folder above it.
  const wantsOnlyFiles = steps.includes(ANY_DEPTH);

  function reach(name: Name, depth: number): void {
    if (depth < steps.length && !leadsToFolder(name)) return;
    checkUtf8(name);
    if (depth < steps.length) enter(`${name.path}/`, depth);
    else if (!wantsOnlyFiles || (statIfThere(name.path)?.isFile() ?? true)) matches.push(name.path);
  }

  function enter(prefix: string, depth: number): void {
    const step = steps[depth];
    if (typeof step === "object") {
      if (statIfThere(prefix + step.name, lstatSync)) reach(nameAt(prefix, Buffer.from(step.name)), depth + 1);
      return;
    }
    const folder = prefix || ".";
    const names = namesIn(folder, prefix);
    if (step !== ANY_DEPTH) {
      for (const name of names) if (step(name.text)) reach(name, depth + 1);
      return;
    }
    const visit = `${depth}:${realpathSync.native(folder)}`;
    if (visited.has(visit)) return;
    visited.add(visit);
    enter(prefix, depth + 1);
    for (const name of names) if (!name.text.startsWith(".")) reach(name, depth);
  }

  if (steps.length > 0 && statIfThere(root || ".")) enter(root, 0);
  return matches;
}

/** In code point order, with forward slashes. A match that is a dangling link is given, so that opening it says so. */
export async function expandGlob(glob: string): Promise<string[]> {
  const matches = new Set<string>();
  for (const choice of withoutChoices(nativePaths.sep === "/" ? glob : glob.replaceAll("\\", "/"))) {
    const { root, parts } = splitGlob(choice);
    if (parts.at(-1) === ANY_DEPTH) parts.push("*");
    for (const match of search(root, await Promise.all(parts.map(stepOf)))) matches.add(match);
  }
  return [...matches].sort(byCodePoint);
}
