// Builds dist/. Nothing goes to stdout, because `npx precision-scan --json` in a checkout runs this first.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);
const stamp = join(root, "dist/.built");
/** Finding their thirty files would take longer than scanning a small one. The others load only when needed. */
const BUNDLED = ["commander", "cli-table3", "string-width", "chalk"];

function folderOf(name) {
  return dirname(require.resolve(`${name}/package.json`));
}

function hasTools() {
  try {
    return ["typescript", "assemblyscript", "esbuild"].every(folderOf);
  } catch {
    return false;
  }
}

function isUpToDate() {
  if (!existsSync(stamp)) return false;
  const sources = readdirSync(join(root, "src"), { recursive: true }).map((file) => join("src", file));
  const inputs = [...sources, "src", "package.json", "tsconfig.json", ".ci/build.js"];
  return inputs.every((file) => statSync(join(root, file)).mtimeMs < statSync(stamp).mtimeMs);
}

async function run(script, args) {
  const tool = spawn(process.execPath, [script, ...args], { cwd: root, stdio: ["ignore", 2, 2] });
  const [status] = await once(tool, "exit");
  if (status !== 0) process.exit(1);
}

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

/** The command and its worker each start from one CommonJS file, which takes a third of the time that modules do. */
async function bundle() {
  const { build } = await import("esbuild");
  const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const common = { absWorkingDir: root, bundle: true, minifyWhitespace: true, minifySyntax: true, logLevel: "warning" };
  const { metafile } = await build({
    ...common,
    entryPoints: { cli: "src/cli/run.ts", worker: "src/measure/worker.ts" },
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    platform: "node",
    target: "node20",
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    define: { "import.meta.url": "__filename" },
    supported: { "dynamic-import": false },
    metafile: true,
  });
  // esbuild leaves other characters in regular expressions, and one is enough to double the source's size in memory.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(
    join(root, "dist/cli.cjs"),
    readFileSync(join(root, "dist/cli.cjs"), "utf8").replace(/[\u0080-\uffff]/g, escaped),
  );
  const page = [
    { in: "src/render/page/main.ts", out: "page" },
    { in: "src/render/page/style.css", out: "page" },
  ];
  await build({ ...common, entryPoints: page, outdir: "dist", target: "es2022" });
  const folders = Object.keys(metafile.inputs).flatMap(
    (file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [],
  );
  const licences = [...new Set(folders)].map((folder) => licenceOf(join(root, folder)));
  writeFileSync(join(root, "dist/cli.cjs.LICENSES.txt"), licences.join("\n\n"));
}

function assemble(folder, output, pages) {
  // Warning 112 is about vectors in exports, and only inner functions pass them.
  const options = ["--enable", "simd", "-O3", "--noAssert", "--runtime", "stub", "--disableWarning", "112"];
  const words = [`${folder}/index.ts`, "--outFile", output, "--initialMemory", String(pages), ...options];
  return run(join(folderOf("assemblyscript"), "bin/asc.js"), words);
}

async function buildAll() {
  rmSync(join(root, "dist"), { recursive: true, force: true });
  await Promise.all([
    run(join(folderOf("typescript"), "bin/tsc"), []),
    assemble("src/measure/assembly", "dist/kernel.wasm", 16),
    assemble("src/hardware/assembly", "dist/tensor-core.wasm", 1),
    bundle(),
  ]);
  await run(".ci/warm-cache.cjs", []);
  writeFileSync(stamp, "");
}

// A failing `prepare` would leave a broken entry in npx's cache. The command itself says what is missing.
const skipped = process.argv.includes("--if-possible") && !hasTools();
if (!skipped && !isUpToDate()) await buildAll();
