// Bundles the command, its threads and the page's script into dist/.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build, transform } from "esbuild";
import { rollup } from "rollup";

/** Each lies in a file of its own, since a plain scan needs none of them. h5wasm is only a module. */
const APART = { zod: "cjs", yauzl: "cjs", picomatch: "cjs", "jsonc-parser": "cjs", h5wasm: "mjs" };
/** The tables and the wrapping ask for these only to make colours, and ours come from chalk. */
const NEVER_LOADED = ["@colors/colors", "color-convert"];

const COMMON = { outdir: "dist", bundle: true, minify: true, logLevel: "warning" };
const FOR_NODE = { platform: "node", target: "node20", mainFields: ["module", "main"], metafile: true };

const keptApart = {
  name: "kept-apart",
  setup({ onResolve }) {
    onResolve({ filter: /^\w/ }, ({ path }) => APART[path] && { path: `./${path}.${APART[path]}`, external: true });
  },
};

/** The tables and the wrapping measure text through our `widthOf`, and so share its short cut. */
function sharedWidth(root) {
  return {
    name: "shared-width",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^string-width$/ }, ({ importer }) =>
        importer.endsWith("width.ts") ? undefined : { path: "string-width", namespace: "ours" },
      );
      onLoad({ filter: /./, namespace: "ours" }, () => ({
        contents: 'module.exports = require("./src/output/terminal/width.ts").widthOf;',
        resolveDir: root,
      }));
    },
  };
}

/** Commander loads child_process for subcommands that are programs. We have none, and it adds a twentieth to a small scan. */
const withoutSubprocesses = {
  name: "without-subprocesses",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:child_process$/ }, ({ importer }) =>
      /node_modules.commander/.test(importer) ? { path: "child_process", namespace: "unused" } : undefined,
    );
    onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "" }));
  },
};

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
  const plugins = [keptApart, sharedWidth(root), withoutSubprocesses];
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
