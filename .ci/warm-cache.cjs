// Runs a small scan and saves V8's compiled form of the bundle, which then includes every function that the scan used.
const { writeFileSync } = require("node:fs");
const { Readable, Writable } = require("node:stream");
const { loadBundle } = require("../bin/bundle.js");

const { script, cachePath, exports: command } = loadBundle();
const nowhere = () => new Writable({ write: (_chunk, _encoding, done) => done() });
const scan = (...words) =>
  command.run({
    argv: ["", "", ...words],
    env: {},
    stdin: Readable.from(["[1, 1e-9]"].map(Buffer.from)),
    stdout: nowhere(),
    stderr: nowhere(),
  });

scan("fixtures/grads.npy")
  .then(() => scan("-", "--json", "--check"))
  .then(() => writeFileSync(cachePath, script.createCachedData()));
