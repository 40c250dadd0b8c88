/** Seeded damage to the fixtures: cuts, flipped bytes, inflated sizes and moved stretches. */
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";

const SIZES = ["\xff\xff\xff\xff", "\xff\xff\xff\x7f", "\0\0\0\x80", "\0\0\0\0", "\xff\xff\xff\xff\xff\xff\xff\x7f"];
const NUMERALS = ["0", "-1", "4294967296", "9007199254740993", "1e999", "99999999999999999999999"];
const TYPED_JSON =
  '// c\n{"a": {"shape": [2, null], "data": [1, "2", 0x1p-3, null,], "name": "n"}, "b": {"1": 1e-7, "0": 2}, "c": [[1], [], 2, "x\\n"]}\n[1]';

function filesUnder(folder) {
  return readdirSync(folder, { recursive: true })
    .sort()
    .filter((name) => statSync(`${folder}/${name}`).isFile())
    .map((name) => ({ name, text: readFileSync(`${folder}/${name}`, "latin1") }));
}

function seedAt(path) {
  const name = basename(path);
  const files = statSync(path).isFile()
    ? [{ name, text: readFileSync(path, "latin1") }]
    : filesUnder(path).map((file) => ({ ...file, name: `${name}/${file.name}` }));
  return { path, name, files };
}

/** In fixtures/containers/KIND, each entry is one seed: a file, or a folder whose files make one container. */
function containerSeeds() {
  const root = "fixtures/containers";
  const entries = (folder) => (existsSync(folder) ? readdirSync(folder).sort() : []);
  const kinds = entries(root).filter((kind) => statSync(`${root}/${kind}`).isDirectory());
  return kinds.flatMap((kind) => entries(`${root}/${kind}`).map((name) => seedAt(`${root}/${kind}/${name}`)));
}

/** The larger checkpoints hold nothing that these do not. */
function checkpointSeeds() {
  const small = readdirSync("fixtures/pickled").filter(
    (name) => !/^(distributed(-adam)?|trainer|lightning.*)$/.test(name),
  );
  return small.sort().map((name) => seedAt(`fixtures/pickled/${name}`));
}

/** A seed is `files`, of which one is damaged, and the `name` to scan. `only` is part of the paths that are wanted. */
export function seedFiles(only = "") {
  const single = (path, text) => ({ path, name: basename(path), files: [{ name: basename(path), text }] });
  return [
    ...filesUnder("fixtures/inputs").map(({ name, text }) => single(`fixtures/inputs/${name}`, text)),
    ...Array(4).fill(single("typed.json", TYPED_JSON)),
    ...containerSeeds(),
    ...checkpointSeeds(),
  ].filter(({ path }) => path.includes(only));
}

function damaged(text, below) {
  const at = below(text.length);
  const overwrite = (part) => text.slice(0, at) + part + text.slice(at + part.length);
  const from = below(text.length);
  const kinds = [
    () => text.slice(0, at),
    () => overwrite(String.fromCharCode(text.charCodeAt(at) ^ (1 << below(8)))),
    () => overwrite(String.fromCharCode(below(256))),
    () => overwrite(SIZES[below(SIZES.length)]),
    () => overwrite(text.slice(from, from + below(24))),
    () => text.slice(0, at) + text.slice(at).replace(/\d+/, NUMERALS[below(NUMERALS.length)]),
    () => text.slice(0, at) + text.slice(from, from + below(40)) + text.slice(at + below(8)),
  ];
  return kinds[below(kinds.length)]();
}

/** Scans mutation number `index`. Gives "report" or "refused", and throws for any other ending. */
export async function mutate(scan, seeds, index, folder) {
  let state = Math.imul(index + 1, 0x9e3779b1);
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const { name, files } = seeds[index % seeds.length];
  const victim = files.length > 1 ? files[below(files.length)] : files[0];
  for (const file of files) {
    let { text } = file;
    if (file === victim) for (let times = 1 + below(3); times > 0; times--) text = damaged(text, below);
    mkdirSync(dirname(`${folder}/${file.name}`), { recursive: true });
    writeFileSync(`${folder}/${file.name}`, text, "latin1");
  }
  try {
    const report = await scan(`${folder}/${name}`, { formats: index % 5 === 0 ? "fp16,nvfp4" : "fp16" });
    JSON.stringify(report, (key, value) => {
      if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`${key} is ${value}`);
      return value;
    });
    return "report";
  } catch (error) {
    if (error.name === "InputError") return "refused";
    throw new Error(`mutation ${index}, of ${name}: ${error.stack}`);
  }
}
