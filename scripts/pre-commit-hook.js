#!/usr/bin/env node
// The pre-commit hook, which builds pre-commit's clone on first use. It is not `language: node`, because that installs
// with `npm install -g git+...`, under which npm puts no build tools in place and races with itself.
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const ready = join(root, "dist", ".hook-ready");

if (!existsSync(ready)) {
  // On Windows npm is a batch file, which only a shell can start.
  const install = spawnSync("npm ci --include=dev --ignore-scripts --no-audit --no-fund", { cwd: root, shell: true });
  const build = ["scripts/build.js", "--no-library"];
  const last = install.status === 0 ? spawnSync(process.execPath, build, { cwd: root }) : install;
  if (last.status !== 0) {
    console.error(`error: cannot build precision-scan in ${root}.\n${last.error?.message ?? last.stderr}`);
    process.exit(2);
  }
  writeFileSync(ready, "");
}
await import("../bin/precision-scan.js");
