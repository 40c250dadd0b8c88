// Builds dist/. Nothing goes to stdout, because `npx precision-scan --json` in a checkout runs this first.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);
const BUILT_WITH = [
  "package.json",
  "package-lock.json",
  "tsconfig.json",
  "scripts/build.js",
  "scripts/bundle.js",
  "scripts/both-widths.js",
];
const KERNELS = [
  {
    folder: "src/measure/simd/assembly",
    output: "kernel.wasm",
    pages: 326,
    fixed: true,
    transform: "./scripts/both-widths.js",
  },
  { folder: "src/measure/paired/assembly", uses: "src/measure", output: "pairs.wasm", pages: 110, fixed: true },
  { folder: "src/tensor/assembly", output: "blocks.wasm", pages: 2, fixed: true },
  { folder: "src/commands/matmul/assembly", output: "tensor-core.wasm", pages: 1 },
];

function folderOf(name) {
  return dirname(require.resolve(`${name}/package.json`));
}

function hasTools() {
  try {
    return ["typescript", "assemblyscript", "esbuild", "rollup"].every(folderOf);
  } catch {
    return false;
  }
}

/** Runs `build` unless nothing in `folder`, and none of the tools, has changed since it last ran. */
async function step(name, folder, build) {
  const stamp = join(root, "dist", `.built-${name}`);
  const sources = readdirSync(join(root, folder), { recursive: true }).map((file) => join(folder, file));
  const inputs = [...sources, folder, ...BUILT_WITH].map((file) => join(root, file)).filter(existsSync);
  if (existsSync(stamp) && inputs.every((file) => statSync(file).mtimeMs < statSync(stamp).mtimeMs)) return;
  rmSync(stamp, { force: true });
  await build();
  writeFileSync(stamp, "");
}

async function run(script, args) {
  const tool = spawn(process.execPath, [script, ...args], { cwd: root, stdio: ["ignore", 2, 2] });
  const [status] = await once(tool, "exit");
  if (status !== 0) process.exit(1);
}

function assemble({ folder, output, pages, fixed, transform }) {
  // Warning 112 is about vectors in exports, and only inner functions pass them.
  const options = ["--enable", "simd", "-O3", "--noAssert", "--runtime", "stub", "--disableWarning", "112"];
  // Under `ulimit -v`, each thread would otherwise reserve the 4 GiB to which a memory may grow.
  if (fixed) options.push("--maximumMemory", String(pages));
  if (transform) options.push("--transform", transform);
  const words = [`${folder}/index.ts`, "--outFile", `dist/${output}`, "--initialMemory", String(pages), ...options];
  return run(join(folderOf("assemblyscript"), "bin/asc.js"), words);
}

function compileLibrary() {
  // The output of a source that has since moved would otherwise be packed.
  for (const entry of readdirSync(join(root, "dist"), { withFileTypes: true })) {
    if (entry.isDirectory()) rmSync(join(root, "dist", entry.name), { recursive: true });
  }
  return run(join(folderOf("typescript"), "bin/tsc"), []);
}

async function buildAll({ withLibrary }) {
  mkdirSync(join(root, "dist"), { recursive: true });
  await Promise.all([
    withLibrary && step("library", "src", compileLibrary),
    ...KERNELS.map((kernel) => step(kernel.output, kernel.uses ?? kernel.folder, () => assemble(kernel))),
    step("libraries", "bin", async () => (await import("./bundle.js")).bundleLibraries(root)),
    step("bundle", "src", async () => (await import("./bundle.js")).bundle(root)),
  ]);
}

// A failing `prepare` would leave a broken entry in npx's cache. The command itself says what is missing.
const skipped = process.argv.includes("--if-possible") && !hasTools();
if (!skipped) await buildAll({ withLibrary: !process.argv.includes("--no-library") });
