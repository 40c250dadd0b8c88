// Builds dist/. Nothing goes to stdout, because `npx precision-scan --json` in a checkout runs this first.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);
const BUILT_WITH = ["package.json", "package-lock.json", "tsconfig.json", "scripts/build.js"];
const KERNELS = [
  { folder: "src/measure/simd/assembly", output: "kernel.wasm", pages: 26, fixed: true },
  { folder: "src/measure/paired/assembly", output: "pairs.wasm", pages: 110, fixed: true },
  { folder: "src/tensor/assembly", output: "blocks.wasm", pages: 2, fixed: true },
  { folder: "src/hardware/assembly", output: "tensor-core.wasm", pages: 1 },
];
/** Finding their thirty files would take longer than scanning a small one. The others load only when needed. */
const BUNDLED = ["commander", "cli-table3", "string-width", "wrap-ansi", "fastest-levenshtein", "chalk"];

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

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

const WITHOUT_OTHER_COMMANDS = {
  name: "scan-only",
  setup: (build) =>
    build.onResolve({ filter: /\/commands\/index\.js$/ }, () => ({
      path: join(root, "src/cli/commands/scan-only.ts"),
    })),
};

/** string-width compiles a 10 KB pattern of every emoji, even for plain text. That is a tenth of a small scan. */
const PLAIN_TEXT_WIDTH = {
  name: "plain-text-width",
  setup(build) {
    build.onResolve({ filter: /^string-width$/ }, ({ namespace }) =>
      namespace === "plain" ? undefined : { path: "string-width", namespace: "plain" },
    );
    build.onLoad({ filter: /./, namespace: "plain" }, () => ({
      contents:
        'module.exports = (text) => (/^[ -~·─━∞…]*$/.test(text) ? text.length : require("string-width")(text));',
      resolveDir: root,
    }));
  },
};

/** esbuild leaves other characters in regular expressions, and one is enough to make V8 parse two bytes for each. */
function keepToAscii(path) {
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(path, readFileSync(path, "utf8").replace(/[\u0080-\uffff]/g, escaped));
}

/** The command and its worker each start from one CommonJS file, which takes a third of the time that modules do. */
async function bundle() {
  const { build } = await import("esbuild");
  const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const common = { absWorkingDir: root, bundle: true, minify: true, logLevel: "warning" };
  const forNode = {
    ...common,
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    platform: "node",
    target: "node20",
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    define: { "import.meta.url": "__filename" },
    supported: { "dynamic-import": false },
  };
  const { metafile } = await build({
    ...forNode,
    entryPoints: { cli: "src/cli/run.ts", worker: "src/worker.ts" },
    metafile: true,
  });
  await build({
    ...forNode,
    entryPoints: { scan: "src/cli/run.ts" },
    plugins: [WITHOUT_OTHER_COMMANDS, PLAIN_TEXT_WIDTH],
  });
  for (const name of ["cli", "scan"]) keepToAscii(join(root, `dist/${name}.cjs`));

  // h5wasm is only a module, so the thread that runs it is one too.
  const hdf5 = { entryPoints: ["src/read/hdf5/thread.ts"], outfile: "dist/hdf5.mjs", external: ["h5wasm"] };
  await build({ ...common, ...hdf5, platform: "node", format: "esm", target: "node20" });

  const page = [
    { in: "src/render/page/main.ts", out: "page" },
    { in: "src/render/page/style.css", out: "page" },
    { in: "src/render/plan/plan.css", out: "plan" },
  ];
  await build({ ...common, entryPoints: page, outdir: "dist", target: "es2022" });
  const folders = Object.keys(metafile.inputs).flatMap(
    (file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [],
  );
  const licences = [...new Set(folders)].map((folder) => licenceOf(join(root, folder)));
  writeFileSync(join(root, "dist/cli.cjs.LICENSES.txt"), licences.join("\n\n"));
}

function assemble({ folder, output, pages, fixed }) {
  // Warning 112 is about vectors in exports, and only inner functions pass them.
  const options = ["--enable", "simd", "-O3", "--noAssert", "--runtime", "stub", "--disableWarning", "112"];
  // Under `ulimit -v`, each thread would otherwise reserve the 4 GiB to which a memory may grow.
  if (fixed) options.push("--maximumMemory", String(pages));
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
    ...KERNELS.map((kernel) => step(kernel.output, kernel.folder, () => assemble(kernel))),
    step("bundle", "src", bundle),
  ]);
}

// A failing `prepare` would leave a broken entry in npx's cache. The command itself says what is missing.
const skipped = process.argv.includes("--if-possible") && !hasTools();
if (!skipped) await buildAll({ withLibrary: !process.argv.includes("--no-library") });
