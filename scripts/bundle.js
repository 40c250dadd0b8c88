// Bundles the command, its threads and the page's script into dist/.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

/** Finding their thirty files would take longer than scanning a small one. The others load only when needed. */
const BUNDLED = ["commander", "cli-table3", "string-width", "wrap-ansi", "fastest-levenshtein", "chalk"];
/** The tables and the wrapping ask for these only to make colours, and ours come from chalk. */
const NEVER_LOADED = ["@colors/colors", "color-convert"];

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

function writeLicences(root, inputs) {
  const folders = inputs.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const licences = [...new Set(folders)].map((folder) => licenceOf(join(root, folder)));
  writeFileSync(join(root, "dist/cli.cjs.LICENSES.txt"), licences.join("\n\n"));
}

export async function bundle(root) {
  const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const common = { absWorkingDir: root, outdir: "dist", bundle: true, minify: true, logLevel: "warning" };
  const forNode = {
    ...common,
    outExtension: { ".js": ".cjs" },
    platform: "node",
    target: "node20",
    external: [...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)), ...NEVER_LOADED],
    define: { "import.meta.url": "__filename" },
  };
  // Node takes three times as long to start from a module as from CommonJS.
  const { metafile } = await build({
    ...forNode,
    entryPoints: { cli: "src/cli/run.ts", worker: "src/worker.ts" },
    supported: { "dynamic-import": false },
    plugins: [sharedWidth(root), withoutSubprocesses],
    metafile: true,
  });
  writeLicences(root, Object.keys(metafile.inputs));

  // h5wasm is only a module, so the thread that runs it is one too.
  const hdf5 = { entryPoints: { hdf5: "src/read/hdf5/thread.ts" }, outExtension: { ".js": ".mjs" }, define: {} };
  await build({ ...forNode, ...hdf5, format: "esm" });

  const page = [
    { in: "src/output/page/main.ts", out: "page" },
    { in: "src/output/page/style.css", out: "page" },
    { in: "src/commands/plan/plan.css", out: "plan" },
  ];
  await build({ ...common, entryPoints: page, target: "es2022" });
}
