// Bundles the command, its threads and the page's script into dist/.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build, transform } from "esbuild";
import { rollup } from "rollup";

/** Each lies in a file of its own, since a plain scan needs none of them. h5wasm is only a module. */
const APART = {
  zod: "cjs",
  yauzl: "cjs",
  picomatch: "cjs",
  "jsonc-parser": "cjs",
  "string-width": "cjs",
  h5wasm: "mjs",
};
/** The tables ask for this only to make colours, and ours come from chalk. */
const NEVER_LOADED = ["@colors/colors"];
/** What an importer gets in place of a module. Each of those would slow a small scan by 1 to 5%. */
const STAND_INS = [
  // Only unusual text needs it.
  ["string-width", /terminal.width\.ts$/, 'module.exports = (text) => require("string-width")(text);'],
  // The tables and the wrapping measure text through our `widthOf`, and so share its short cut.
  ["string-width", /node_modules/, 'module.exports = require("./src/output/terminal/width.ts").widthOf;'],
  // Text is wrapped before it is coloured.
  ["ansi-styles", /node_modules.wrap-ansi/, "exports.codes = new Map();"],
  // It is for subcommands that are programs, and we have none.
  ["node:child_process", /node_modules.commander/, ""],
];

const COMMON = { outdir: "dist", bundle: true, minify: true, logLevel: "warning" };
const FOR_NODE = { platform: "node", target: "node20", mainFields: ["module", "main"], metafile: true };

const keptApart = {
  name: "kept-apart",
  setup({ onResolve }) {
    onResolve({ filter: /^\w/ }, ({ path }) => APART[path] && { path: `./${path}.${APART[path]}`, external: true });
  },
};

function standIns(root) {
  return {
    name: "stand-ins",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^\w/ }, ({ path, importer }) => {
        const place = STAND_INS.findIndex(([name, importers]) => name === path && importers.test(importer));
        return place < 0 ? undefined : { path: String(place), namespace: "stand-in" };
      });
      onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => ({
        contents: STAND_INS[path][2],
        resolveDir: root,
      }));
    },
  };
}

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

function writeLicences(root, name, builds) {
  const inputs = builds.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const folders = inputs.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const licences = [...new Set(folders)].map((folder) => licenceOf(join(root, folder)));
  writeFileSync(join(root, `dist/${name}.LICENSES.txt`), licences.join("\n\n"));
}

/**
 * Node parses all of a file before it runs any, so what is imported lazily lies in files of its own. Those are CommonJS,
 * from which Node starts three times as fast. esbuild splits only modules, so Rollup turns its pieces into those files.
 */
async function bundleCommand(root, options) {
  const { outputFiles, metafile } = await build({
    ...options,
    entryPoints: { cli: "src/cli/run.ts" },
    format: "esm",
    splitting: true,
    write: false,
  });
  const pieces = new Map(outputFiles.map(({ path, text }) => [`./${basename(path)}`, text]));
  const fromPieces = { resolveId: (id) => (pieces.has(id) ? id : false), load: (id) => pieces.get(id) };
  const linked = await rollup({
    input: "./cli.js",
    plugins: [fromPieces],
    makeAbsoluteExternalsRelative: false,
    preserveEntrySignatures: "allow-extension",
    treeshake: false,
    onwarn: (warning, warn) => warning.code === "UNUSED_EXTERNAL_IMPORT" || warn(warning),
  });
  const { output } = await linked.generate({
    format: "cjs",
    entryFileNames: "[name].cjs",
    chunkFileNames: "chunk-[hash].cjs",
    dynamicImportInCjs: false,
    externalLiveBindings: false,
    hoistTransitiveImports: false,
  });
  for (const name of readdirSync(join(root, "dist"))) if (name.startsWith("chunk-")) rmSync(join(root, "dist", name));
  for (const { fileName, code } of output) {
    const minified = await transform(code, { format: "cjs", target: options.target, minify: true });
    writeFileSync(join(root, "dist", fileName), minified.code);
  }
  return { metafile };
}

/** With these, dist/ needs no node_modules, so that a Python wheel can hold it too. */
export async function bundleLibraries(root) {
  const builds = Object.entries(APART).map(([name, extension]) =>
    build({
      ...COMMON,
      ...FOR_NODE,
      absWorkingDir: root,
      entryPoints: { [name]: name },
      outExtension: { ".js": `.${extension}` },
      format: extension === "mjs" ? "esm" : "cjs",
    }),
  );
  writeLicences(root, "libraries", await Promise.all(builds));
}

export async function bundle(root) {
  const common = { ...COMMON, absWorkingDir: root };
  const plugins = [standIns(root), keptApart];
  const asModule = { ...common, ...FOR_NODE, external: NEVER_LOADED, plugins };
  const asCommonJs = { ...asModule, define: { "import.meta.url": "__filename" } };
  writeLicences(root, "cli", [await bundleCommand(root, asCommonJs)]);
  await build({
    ...asCommonJs,
    entryPoints: ["src/worker.ts"],
    outExtension: { ".js": ".cjs" },
    supported: { "dynamic-import": false },
  });
  await build({
    ...asModule,
    entryPoints: { hdf5: "src/read/hdf5/thread.ts" },
    outExtension: { ".js": ".mjs" },
    format: "esm",
  });

  const page = [
    { in: "src/output/page/main.ts", out: "page" },
    { in: "src/output/page/style.css", out: "page" },
    { in: "src/commands/plan/plan.css", out: "plan" },
  ];
  await build({ ...common, entryPoints: page, format: "esm", target: "es2022" });
}
