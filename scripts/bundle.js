// Bundles the command, its threads and the page's script into dist/.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build, transform } from "esbuild";

/** Finding their thirty files would take longer than scanning a small one. The others load only when needed. */
const BUNDLED = ["commander", "cli-table3", "string-width", "wrap-ansi", "fastest-levenshtein", "chalk"];
/** The tables and the wrapping ask for these only to make colours, and ours come from chalk. */
const NEVER_LOADED = ["@colors/colors", "color-convert"];
const COMMAND = "src/cli/run.ts";

/**
 * esbuild makes a chunk for each set of lazy imports that share some code, which would scatter a scan over dozens of
 * files. When every lazy import also imports the command, all that the command needs stays in one.
 */
function keepTogether(root) {
  return {
    name: "keep-together",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) =>
        kind === "dynamic-import" ? { path: resolve(resolveDir, path), namespace: "lazy" } : undefined,
      );
      onLoad({ filter: /./, namespace: "lazy" }, ({ path }) => ({
        contents: `import "./${COMMAND}"; export * from ${JSON.stringify(path)};`,
        resolveDir: root,
      }));
    },
  };
}

/** The tables and the wrapping measure text through our `widthOf`, and so share its short cut. */
function sharedWidth(root) {
  return {
    name: "shared-width",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^string-width$/ }, ({ importer }) =>
        importer.endsWith("width.ts") ? undefined : { path: "string-width", namespace: "ours" },
      );
      onLoad({ filter: /./, namespace: "ours" }, () => ({
        contents: 'module.exports = require("./src/render/terminal/width.ts").widthOf;',
        resolveDir: root,
      }));
    },
  };
}

/** esbuild leaves other characters in regular expressions, and one is enough to make V8 parse two bytes for each. */
function inAscii(code) {
  return code.replace(/[\u0080-\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * esbuild would have chunks reach one another through getters, which doubles the time of a hot loop. No module here
 * assigns to what it exports, so plain values will do.
 */
function withPlainLinks(code) {
  const swapped = (names) => names.replace(/([\w$]+) as ([\w$]+)/g, "$2: $1");
  return code
    .replace(/^import (\{[^}]*\}) from ("\.\/chunk-\w+\.cjs");$/gm, (_, names, chunk) => {
      return `const ${names.replaceAll(" as ", ": ")} = require(${chunk});`;
    })
    .replace(/^export (\{[^}]*\});$/m, (_, names) => `module.exports = ${swapped(names)};`);
}

/** Node parses the whole of a file before it runs any, so what is imported lazily lies in files of its own. */
async function bundleCommand(root, forNode) {
  const { outputFiles, metafile } = await build({
    ...forNode,
    entryPoints: { cli: COMMAND },
    chunkNames: "chunk-[hash]",
    // esbuild splits only modules, and Node takes three times as long to start from those.
    format: "esm",
    splitting: true,
    minify: false,
    plugins: [keepTogether(root), sharedWidth(root)],
    write: false,
    metafile: true,
  });
  for (const name of readdirSync(join(root, "dist"))) if (name.startsWith("chunk-")) rmSync(join(root, "dist", name));
  for (const { path, text } of outputFiles) {
    const { target, minify } = forNode;
    const { code } = await transform(withPlainLinks(text), {
      format: "cjs",
      target,
      minify,
      supported: { "dynamic-import": false },
    });
    writeFileSync(path, inAscii(code));
  }
  return Object.keys(metafile.inputs);
}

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
  writeLicences(root, await bundleCommand(root, forNode));
  await build({ ...forNode, entryPoints: ["src/worker.ts"], supported: { "dynamic-import": false } });

  // h5wasm is only a module, so the thread that runs it is one too.
  const hdf5 = { entryPoints: { hdf5: "src/read/hdf5/thread.ts" }, outExtension: { ".js": ".mjs" }, define: {} };
  await build({ ...forNode, ...hdf5, format: "esm" });

  const page = [
    { in: "src/render/page/main.ts", out: "page" },
    { in: "src/render/page/style.css", out: "page" },
    { in: "src/render/plan/plan.css", out: "plan" },
  ];
  await build({ ...common, entryPoints: page, target: "es2022" });
}
