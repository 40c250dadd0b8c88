/** The files that a model's own Python code is made of. The code is only read, much as transformers reads it. */

import { posix } from "node:path";
import { isRecord } from "../../../support/collections.js";

const RELATIVE_IMPORT = /^[ \t]*from[ \t]+(\.+)([\w.]*)[ \t]+import[ \t]*(\([^)]*|.*)/gm;
const VOCABULARY_TABLE = /vocab_files_names\b[^=\n]*=\s*\{([^}]*)/gi;

/** Where Python looks for a module, and for the packages that it lies in. */
function filesOfModule(folder: string, module: string): string[] {
  const parts = module.split(".");
  const packages = parts.map((_, index) => posix.join(folder, ...parts.slice(0, index + 1), "__init__.py"));
  return [posix.join(folder, `${parts.join("/")}.py`), ...packages];
}

/** For each `module.Class` in a config's value. One that is written `owner/repo--module.Class` lies elsewhere. */
export function filesOfClasses(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(filesOfClasses);
  if (isRecord(value)) return Object.values(value).flatMap(filesOfClasses);
  const module = typeof value === "string" && /^([\w.]+)\.\w+$/.exec(value)?.[1];
  return module ? filesOfModule(".", module) : [];
}

/** The files that it may import, and a tokenizer's vocabulary. Not all of them exist. */
export function filesNamedByCode(name: string, code: string): string[] {
  const imported = [...code.matchAll(RELATIVE_IMPORT)].flatMap(([, dots, module, names]) => {
    const folder = posix.join(posix.dirname(name), "../".repeat(dots.length - 1));
    // What is imported from a package may be a module too.
    const entries = names.replace(/#.*|\bas\s+\w+/g, "").match(/\w+/g) ?? [];
    const modules = module ? [module, ...entries.map((entry) => `${module}.${entry}`)] : entries;
    return modules.flatMap((each) => filesOfModule(folder, each));
  });
  const vocabularies = [...code.matchAll(VOCABULARY_TABLE)].flatMap(([, table]) =>
    [...table.matchAll(/:\s*["']([^"']+)["']/g)].map(([, file]) => file),
  );
  return [...imported, ...vocabularies];
}
