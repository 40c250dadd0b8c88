#!/usr/bin/env node
const bundle = require("./bundle.js").loadBundle();
if (bundle) bundle.exports.main(process);
else {
  console.error("error: precision-scan is not built yet.\n       In its checkout, run npm ci.");
  process.exitCode = 2;
}
