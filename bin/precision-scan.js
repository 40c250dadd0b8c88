#!/usr/bin/env node
const { existsSync } = require("node:fs");
const { join } = require("node:path");

const words = process.argv.slice(2);
// No command's name has a dot or a slash in it, and only the help tells of the other commands.
const onlyScans = /^(?!-).*[./]/.test(words[0] ?? "") && !words.some((word) => /^-[a-z]*h|^--help/i.test(word));
const bundle = join(__dirname, "..", "dist", onlyScans ? "scan.cjs" : "cli.cjs");
// Node 22.8 and newer can keep the compiled bundle between runs.
require("node:module").enableCompileCache?.();
if (existsSync(bundle)) require(bundle).main(process);
else {
  console.error("error: precision-scan is not built yet.\n       In its checkout, run npm ci.");
  process.exitCode = 2;
}
