/** Which other files go with a model. A written folder is made for publishing, so a file goes only if it is known. */

import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, posix, relative, resolve, sep } from "node:path";
import { statOf } from "../../../bytes/files.js";
import { parsePythonJson } from "../../../bytes/json-document.js";
import { namesIn } from "../../../inputs/files/walk.js";
import type { Skipped } from "../../../inputs/inputs.js";
import { CONFIG_FILES, WEIGHT_FILES } from "../../../model/files.js";
import {
  HUB_BLOBS,
  MODULE_FILES,
  OWN_FILES,
  OWN_FOLDERS,
  PICKLED_WEIGHTS,
  SETTINGS,
} from "../../../model/own-files.js";
import { readText } from "../../../output/checkpoint/model.js";
import { isRecord } from "../../../support/collections.js";
import { byCodePoint, printable } from "../../../support/text.js";
import { filesNamedByCode, filesOfClasses } from "./remote-code.js";

/** These describe the weights that are being replaced. */
const REWRITTEN = Object.values(CONFIG_FILES);

/** By the link's own target, since a blob may itself be a link into a store that several models share. */
function isHubLink(path: string): boolean {
  const home = realpathSync(dirname(path));
  if (realpathSync(path) === join(home, basename(path))) return false;
  return HUB_BLOBS.test(dirname(resolve(home, readlinkSync(path))));
}

/** Gathers the model's files, by their paths within its folder. */
class OwnFiles {
  readonly files = new Set<string>();
  /** What would have gone with the model, and why it cannot. */
  readonly obstacles = new Map<string, string>();
  private readonly modules = new Set<string>();
  private readonly root: string;

  constructor(path: string) {
    this.root = realpathSync(path);
    this.addMatching(".", OWN_FILES);
    for (const { text: name } of namesIn(this.root)) {
      const patterns = OWN_FOLDERS.find(([folder]) => folder.test(name))?.[1];
      if (patterns && this.reaches(name, "folder")) this.addMatching(name, patterns);
    }
    const modules = this.jsonOf("modules.json");
    for (const module of Array.isArray(modules) ? modules : []) {
      if (!isRecord(module)) continue;
      this.addAll(filesOfClasses(module.type));
      if (typeof module.path === "string") this.addModule(module.path);
    }
  }

  /** Whether the name leads to a file or folder that is the model's to take. */
  private reaches(name: string, kind: "file" | "folder"): boolean {
    const path = join(this.root, name);
    if (!existsSync(path)) return false;
    const parent = posix.dirname(name);
    if (parent !== "." && !this.reaches(parent, "folder")) return false;
    const isInside = `${realpathSync(path)}${sep}`.startsWith(join(this.root, sep));
    if (!isInside && !isHubLink(path)) {
      this.obstacles.set(name, "a link that leaves the folder");
      return false;
    }
    return (kind === "file" ? statOf(path)?.isFile() : statOf(path)?.isDirectory()) ?? false;
  }

  private jsonOf(name: string): unknown {
    const path = join(this.root, name);
    return this.files.has(name) ? parsePythonJson(readText(path), printable(path)) : undefined;
  }

  private add(name: string): void {
    if (this.files.has(name) || !isWithin(name) || !this.reaches(name, "file")) return;
    this.files.add(name);
    if (name.endsWith(".py")) this.addAll(filesNamedByCode(name, readText(join(this.root, name))));
    if (!SETTINGS.test(name)) return;
    const settings = this.jsonOf(name);
    if (isRecord(settings)) this.addAll(filesOfClasses([settings.auto_map, settings.custom_pipelines]));
  }

  private addAll(names: string[]): void {
    for (const name of names) this.add(posix.normalize(name));
  }

  private addMatching(folder: string, patterns: RegExp[]): void {
    const names = namesIn(join(this.root, folder)).filter(({ text }) => patterns.some((pattern) => pattern.test(text)));
    this.addAll(names.map(({ text }) => posix.join(folder, text)));
  }

  private addModule(path: string): void {
    const folder = posix.join(path, ".").replace(/\/$/, "");
    if (folder === "." || !isWithin(folder) || !this.reaches(folder, "folder")) return;
    const real = realpathSync(join(this.root, folder));
    if (real === this.root || this.modules.has(real)) return;
    this.modules.add(real);
    this.addMatching(folder, MODULE_FILES);
    if (!this.files.has(`${folder}/${WEIGHT_FILES.safetensors}`)) this.addMatching(folder, [PICKLED_WEIGHTS]);
    // A router has modules of its own. Older ones list them in the config.
    const router = this.jsonOf(`${folder}/router_config.json`) ?? this.jsonOf(`${folder}/${CONFIG_FILES.model}`);
    if (!isRecord(router) || !isRecord(router.types)) return;
    for (const route of Object.keys(router.types)) this.addModule(`${folder}/${route}`);
  }
}

/** Of a normalised path that a file of the model gives. */
function isWithin(name: string): boolean {
  return !posix.isAbsolute(name) && !name.includes("\\") && !name.split("/").some((part) => part.startsWith("."));
}

/** The files to copy, as paths within the folder, and all that stays behind. A folder that stays whole is named once. */
export function otherFiles(root: string, weightFiles: string[]): { copied: string[]; left: Skipped[] } {
  const { files, obstacles } = new OwnFiles(root);
  const weights = weightFiles.map((path) => relative(root, path).replaceAll(sep, "/"));
  const replaced = new Set([...REWRITTEN, ...weights]);
  const taken = [...files, ...replaced];

  function leftIn(folder: string): Skipped[] {
    return namesIn(join(root, folder)).flatMap(({ text }) => {
      const name = posix.join(folder, text);
      const file = join(root, name);
      if (taken.includes(name)) return [];
      if (taken.some((path) => path.startsWith(`${name}/`))) return leftIn(name);
      const stats = statOf(file);
      const reason = obstacles.get(name) ?? (stats ? "no part of the model" : "a broken link");
      return { file, name: stats?.isDirectory() ? `${name}/` : name, reason };
    });
  }

  // What the model will miss comes first, since the terminal names only a few.
  const isMissed = ({ name }: Skipped): boolean => obstacles.has(name.replace(/\/$/, ""));
  const left = leftIn(".").sort((a, b) => Number(isMissed(b)) - Number(isMissed(a)));
  return { copied: [...files].filter((name) => !replaced.has(name)).sort(byCodePoint), left };
}
