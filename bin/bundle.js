// Loads the bundled command. Compiling it takes longer than scanning a small file, so the build saves V8's compiled
// form beside it. V8 passes over one that another version of Node made, and compiles as usual.
const { existsSync, readFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

const bundlePath = join(__dirname, "..", "dist", "cli.cjs");
const cachePath = `${bundlePath}.cache`;

function loadBundle() {
  if (!existsSync(bundlePath)) return undefined;
  const script = new Script(`(function (module, require, __filename) {${readFileSync(bundlePath, "latin1")}\n})`, {
    filename: bundlePath,
    cachedData: existsSync(cachePath) ? readFileSync(cachePath) : undefined,
  });
  const bundle = { script, cachePath, exports: {} };
  script.runInThisContext()(bundle, require, bundlePath);
  return bundle;
}

module.exports = { loadBundle };
