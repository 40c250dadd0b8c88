#!/usr/bin/env node
const { existsSync } = require("node:fs");
const { join } = require("node:path");

const bundle = join(__dirname, "..", "dist", "cli.cjs");
// Node 22.8 and newer can keep the compiled bundle between runs.
require("node:module").enableCompileCache?.();
if (existsSync(bundle)) require(bundle).main(process);
else {
  console.error("error: precision-scan is not built yet.\n       In its checkout, run npm ci.");
  process.exitCode = 2;
}
