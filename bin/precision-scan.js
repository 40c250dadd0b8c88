#!/usr/bin/env node
const { main } = await import("../dist/cli/run.js");
await main(process);
