// Builds dist/. Nothing goes to stdout, because `npx precision-scan --json` in a checkout runs this first.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);
const stamp = join(root, "dist/.built");

function toolPath(name, file) {
  return join(dirname(require.resolve(`${name}/package.json`)), file);
}

function hasTools() {
  try {
    return ["typescript", "assemblyscript", "esbuild"].every((name) => toolPath(name, ""));
  } catch {
    return false;
  }
}

function isUpToDate() {
  if (!existsSync(stamp)) return false;
  const sources = readdirSync(join(root, "src"), { recursive: true }).map((file) => join("src", file));
  const builtAt = statSync(stamp).mtimeMs;
  return [...sources, "src", "package.json", "tsconfig.json", ".ci/build.js"].every(
    (file) => statSync(join(root, file)).mtimeMs < builtAt,
  );
}

function run(name, file, args) {
  execFileSync(process.execPath, [toolPath(name, file), ...args], { cwd: root, stdio: ["ignore", 2, 2] });
}

async function build() {
  rmSync(join(root, "dist"), { recursive: true, force: true });
  run("typescript", "bin/tsc", []);
  const kernel = ["src/measure/assembly/index.ts", "--outFile", "dist/kernel.wasm", "--enable", "simd", "-O3"];
  run("assemblyscript", "bin/asc.js", [
    ...kernel,
    "--noAssert",
    "--disableWarning",
    "112",
    "--runtime",
    "stub",
    "--initialMemory",
    "12",
  ]);
  writeFileSync(stamp, "");
}

// A failing `prepare` would leave a broken entry in npx's cache. The command itself says what is missing.
const skipped = process.argv.includes("--if-possible") && !hasTools();
if (!skipped && !isUpToDate()) await build();
