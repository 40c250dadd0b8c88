/** The names of tensors that bring none, or none of their own. */
import { basename } from "node:path";
import { STDIN } from "../bytes/files.js";

/** The `file` of a tensor that was handed over in memory. */
export const IN_MEMORY = "<memory>";

/** What a file's lone array is called. */
export function stemOf(path: string): string {
  if (path === STDIN) return "stdin";
  const name = basename(path).replace(/\.gz$/i, "");
  return name.replace(/(.)\.[^.]*$/, "$1");
}

export function isLoneArray({ file, name }: { file: string; name: string }): boolean {
  return file === IN_MEMORY || name === stemOf(file);
}

/** Gives each name back, with #2, #3 and so on after one that has come before. */
export function distinctNames(): (name: string) => string {
  const seen = new Set<string>();
  const repeats = new Map<string, number>();
  return (wanted) => {
    let name = wanted;
    while (seen.size === seen.add(name).size) {
      const times = (repeats.get(name) ?? 1) + 1;
      repeats.set(name, times);
      name = `${name}#${times}`;
    }
    return name;
  };
}
