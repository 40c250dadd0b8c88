import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ZipFile } from "yazl";
import { scan } from "../../src/index.js";
import { Inputs } from "../../src/inputs/inputs.js";
import { readOptionsOf } from "../../src/options/common.js";
import { countOf, hasCodes, readNumbers, readSteps } from "../../src/tensor/values.js";
import { contentsOf, fileWith, folderWith, npy, OUTSIDE, readJson } from "../support/files.js";
import { cli, refusal } from "../support/product.js";

const ROOT = "fixtures/containers";
const EXPECTED = readJson("fixtures/expected/containers.json");
const fixture = (name) => readFileSync(`${ROOT}/${name}`);
const filesIn = (name) =>
  Object.fromEntries(readdirSync(`${ROOT}/${name}`).map((file) => [file, fixture(`${name}/${file}`)]));
const namesIn = (report) => report.tensors.map(({ name }) => name);

function replaced(bytes, from, to) {
  const text = bytes.toString("latin1");
  const changed = text.replace(from, to);
  expect(changed).not.toBe(text);
  return Buffer.from(changed, "latin1");
}

async function* entriesOf(path) {
  yield* (await Inputs.find([path], readOptionsOf({}, {}))).entries();
}

function digestOf(values) {
  const numbers = readNumbers(values, 0, new Float64Array(countOf(values)));
  return createHash("sha256").update(new Uint8Array(numbers.buffer)).digest("hex").slice(0, 16);
}

test.each(Object.keys(EXPECTED))("%s gives what its own library reads", async (file) => {
  const found = { tensors: {}, skipped: {} };
  for await (const { name, values, skip } of entriesOf(`${ROOT}/${file}`)) {
    if (skip) found.skipped[name] = skip.code;
    else found.tensors[name] = [values.dtype.name, values.shape, digestOf(values)];
  }
  expect(found).toEqual(EXPECTED[file]);
});

const PUBLISHED = `${OUTSIDE}/published`;

test.skipIf(!existsSync(PUBLISHED))("files that other projects publish give their known figures", async () => {
  for (const [file, expected] of Object.entries(readJson(`${PUBLISHED}/expected.json`))) {
    const { total } = await scan(`${PUBLISHED}/${file}`, { formats: "fp16" });
    const { count, nonzero, maxAbs, casts } = total;
    expect({ count, nonzero, maxAbs, fp16Underflow: casts.fp16.underflow }, file).toEqual(expected);
  }
});

test.each(["gguf/types.gguf", "onnx/types.onnx", "flax/checkpoint_100", "hdf5/plain.h5", "model.keras"])(
  "%s is known without its name, and is refused when cut",
  async (file) => {
    const bytes = fixture(file);
    expect((await scan(fileWith("model", bytes))).total).toEqual((await scan(`${ROOT}/${file}`)).total);
    for (const share of [0.3, 0.6, 0.9]) {
      const cut = fileWith(file.replace(/.*\//, ""), bytes.subarray(0, share * bytes.length));
      expect(await refusal([cut])).toContain("is cut short");
    }
  },
);

test.each(["gguf/big-endian.gguf", "onnx/external", "flax/checkpoint_100", "hdf5/plain.h5"])(
  "a cast of %s that loses nothing writes the same values",
  async (file) => {
    const output = `${folderWith()}/out.safetensors`;
    expect(
      (await cli(["cast", `${ROOT}/${file}`, "--to", "fp32", "-o", output, "--exclude", "big-endian"])).status,
    ).toBe(0);
    const written = (await contentsOf(output)).tensors;
    const original = (await contentsOf(`${ROOT}/${file}`)).tensors;
    expect(Object.keys(original).length).toBeGreaterThan(1);
    for (const [name, { shape, values }] of Object.entries(original))
      expect(written[name]).toMatchObject({ shape, values });
  },
);

test("matmul and updates take these files too", async () => {
  const types = `${ROOT}/gguf/types.gguf`;
  const product = await cli([
    "matmul",
    `${ROOT}/hdf5/plain.h5::group.half`,
    `${ROOT}/model.keras::layers.dense.vars.0`,
    "--json",
  ]);
  expect(product).toMatchObject({ status: 0, stderr: "" });
  const updates = await cli(["updates", `${types}::F32`, `${types}::Q4_K`, "--json"]);
  expect(updates).toMatchObject({ status: 0 });
});

describe("GGUF", () => {
  const [FIRST, SECOND] = ["1", "2"].map((part) => `model-0000${part}-of-00002.gguf`);

  test("a range that starts and ends inside blocks is that part of the whole", async () => {
    for await (const { values } of entriesOf(`${ROOT}/gguf/types.gguf`)) {
      if (values?.encoding !== "coded") continue;
      const whole = readNumbers(values, 0, new Float64Array(512));
      expect(readNumbers(values, 37, new Float64Array(300))).toEqual(whole.subarray(37, 337));
    }
  });

  test("the stored steps explain each type's error, and the report names the type", async () => {
    const path = `${ROOT}/gguf/types.gguf`;
    const { tensors } = await contentsOf(path);
    const coded = [];
    for await (const { name, values } of entriesOf(path)) {
      const steps = new Float32Array(512);
      if (!values || !hasCodes(values)) continue;
      readSteps(values, 0, steps);
      const errors = tensors[name].values.map((value, index) => value - tensors.F32.values[index]);
      expect(Math.abs(Math.log2(Math.hypot(...errors) / (Math.hypot(...steps) / Math.sqrt(12)))), name).toBeLessThan(
        0.5,
      );
      coded.push(name);
    }
    expect(coded).toHaveLength(11);
    expect((await scan(path)).tensors.flatMap(({ quantised }) => quantised ?? [])).toEqual(coded);
  });

  test.each([[[SECOND]], [[SECOND, FIRST]], [["*.gguf"]], [[""]]])(
    "%j of a split model gives all of it, once",
    async (names) => {
      const report = await scan(names.map((name) => `${ROOT}/gguf/split/${name}`));
      expect(namesIn(report)).toEqual(["F16", "Q4_0", "Q2_K"]);
      expect(report.skipped).toEqual([]);
    },
  );

  test("a part that is missing, renamed or swapped is named", async () => {
    const parts = filesIn("gguf/split");
    expect(await refusal([fileWith(FIRST, parts[FIRST])])).toMatch(
      /the part "model-00002-of-00002.gguf" .* is missing/,
    );
    expect(await refusal([fileWith(SECOND, parts[SECOND])])).toMatch(
      /the part "model-00001-of-00002.gguf" .* is missing/,
    );
    expect(await refusal([fileWith("model.gguf", parts[FIRST])])).toContain("is part 1 of 2");
    expect(await refusal([folderWith({ [FIRST]: parts[SECOND], [SECOND]: parts[FIRST] })])).toContain(
      "says that it is part 2",
    );
  });

  test.each([
    ["an old version", "GGUF\x03", "GGUF\x01", "version 1"],
    ["too many tensors", /(GGUF.{4}).{4}/s, "$1\xff\xff\xff\x7f", "limit of 400,000 tensors"],
    ["ragged rows", /(Q4_K.{4})../s, "$1\xff\0", "Q4_K has blocks of 256"],
    ["an overlap", /(Q4_K.{12})./s, "$1\x03", '"Q4_K" overlaps "Q5_K"'],
  ])("%s is refused", async (_, from, to, message) => {
    expect(await refusal([fileWith("x.gguf", replaced(fixture("gguf/types.gguf"), from, to))])).toContain(message);
  });

  test("a type from the future is unread", async () => {
    const path = fileWith("x.gguf", replaced(fixture("gguf/types.gguf"), /(Q4_K.{20})./s, "$1\x63"));
    expect((await scan(path)).skipped[0]).toMatchObject({ name: "Q4_K", code: "unread", bytes: 288 });
  });
});

describe("ONNX", () => {
  const withData = (change) => {
    const files = filesIn("onnx/external");
    return folderWith({ ...files, ...change(files) });
  };

  test("external data is no input of its own, and no output replaces it", async () => {
    const folder = withData(() => ({}));
    const report = await scan(`${folder}/*`);
    expect(namesIn(report)).toEqual(["a", "b", "small"]);
    expect(report.skipped).toEqual([]);
    const named = withData((files) => ({
      "model.onnx": replaced(files["model.onnx"], /weights.bin/g, "weights.npz"),
      "weights.npz": files["weights.bin"],
    }));
    const cast = ["cast", `${named}/model.onnx`, "--to", "fp16", "-o", `${named}/weights.npz`];
    expect(await refusal(cast)).toContain("also an input");
  });

  test("a model that is cut where its graph ends is refused", async () => {
    const whole = fixture("onnx/external/model.onnx");
    // The tag of opset_import, which onnx.checker demands.
    const cut = fileWith("model.onnx", whole.subarray(0, whole.lastIndexOf(0x42)));
    expect(await refusal([cut])).toContain("no opset_import follows its graph, so it may be cut short");
  });

  test("external data that is missing, cut or outside the folder is refused", async () => {
    expect(await refusal([fileWith("model.onnx", fixture("onnx/external/model.onnx"))])).toMatch(
      /"weights.bin".* is missing/,
    );
    const cut = withData((files) => ({ "weights.bin": files["weights.bin"].subarray(0, 130) }));
    expect(await refusal([cut])).toContain('weights.bin is cut short: "b" ends at byte 224');
    const outside = withData((files) => ({
      "model.onnx": replaced(files["model.onnx"], /weights.bin/g, "../ghts.bin"),
    }));
    expect(await refusal([outside])).toContain("outside its own folder");
  });

  test("external bytes that no tensor takes are listed and warned of, and fail no gate", async () => {
    const stale = Buffer.alloc(96, 0x41);
    const withStale = (change) => scan(withData(change), { formats: "bf16", check: true });
    const after = await withStale((files) => ({ "weights.bin": Buffer.concat([files["weights.bin"], stale]) }));
    // "b" has 96 bytes, and moves from 128 to 224.
    const moved = (between) => (files) => ({
      "model.onnx": replaced(files["model.onnx"], "offset\x12\x03128", "offset\x12\x03224"),
      "weights.bin": Buffer.concat([
        files["weights.bin"].subarray(0, 128),
        between,
        files["weights.bin"].subarray(128),
      ]),
    });
    for (const report of [after, await withStale(moved(stale))]) {
      expect(report).toMatchObject({ skipped: [{ name: "weights.bin", code: "other-file" }], gate: { passed: true } });
      expect(report.warnings).toMatchObject([{ message: expect.stringContaining('"weights.bin" has 96 bytes') }]);
    }
    expect(await withStale(moved(Buffer.alloc(96)))).toMatchObject({ skipped: [], warnings: [] });
  });

  test("a shape that differs from its data is refused", async () => {
    const bytes = replaced(fixture("onnx/types.onnx"), "\x08\x02\x08\x03", "\x08\x02\x08\x04");
    expect(await refusal([fileWith("x.onnx", bytes)])).toContain('"raw.float32" has 24 bytes');
  });

  test("--as-stored gives FP8 codes", async () => {
    expect(namesIn(await scan(`${ROOT}/onnx/quantised.onnx`, { asStored: true }))).toEqual(["fp8", "scale"]);
  });
});

test("Flax chunks that do not make up their array are refused", async () => {
  const bytes = replaced(fixture("flax/checkpoint_100"), "\xa10\x07", "\xa10\x08");
  expect(await refusal([fileWith("x.msgpack", bytes)])).toContain('the chunks of "large" do not make up its shape');
});

const flaxBytes = (shape) =>
  `\xc7${String.fromCharCode(12 + shape.length)}\x01\x93${shape}\xa4int8\xc4\x04\x01\x02\x03\x04`;

test.each([
  ["whole", flaxBytes("\x92\x02\x02")],
  [
    "in chunks",
    `\x83\xb9__msgpack_chunked_array__\xc3\xa5shape\x82\xa10\x02\xa11\x02\xa6chunks\x81\xa10${flaxBytes("\x91\x04")}`,
  ],
])("a Flax kernel of bytes is unread, %s", async (_, kernel) => {
  const { skipped } = await contentsOf(fileWith("x.msgpack", Buffer.from(`\x81\xa6kernel${kernel}`, "latin1")));
  expect(skipped).toEqual({ kernel: "int8 codes" });
});

describe("HDF5", () => {
  test("a second name for a dataset can be picked", async () => {
    const [first, second] = await Promise.all(["scalar", "tied"].map((name) => scan(`${ROOT}/hdf5/plain.h5::${name}`)));
    expect(second.total).toEqual(first.total);
  });

  test.each([
    ["plain.h5", 0],
    ["plain.h5", 1024],
    ["unread.h5", 0],
  ])("what follows %s is unread, with %d bytes put in front", async (file, front) => {
    const bytes = Buffer.concat([Buffer.alloc(front), fixture(`hdf5/${file}`), Buffer.alloc(7, 0x41)]);
    const { skipped } = await scan(fileWith(file, bytes));
    expect(skipped.at(-1)).toMatchObject({ name: "trailing-bytes", code: "unread", bytes: 7 });
  });

  test("a dataset whose own name is left out is scanned once, under its first link", async () => {
    const report = await scan(`${ROOT}/hdf5/plain.h5`, { include: ["soft", "tied"] });
    expect(namesIn(report)).toEqual(["soft"]);
    expect(report.skipped).toMatchObject([{ name: "tied", reason: "alias of soft" }]);
  });

  test("what a .keras file holds beside its weights and their description is listed", async () => {
    const zip = new ZipFile();
    zip.addBuffer(Buffer.from("{}"), "config.json");
    zip.addBuffer(Buffer.from("a\nb\n"), "assets/vocabulary.txt");
    zip.addBuffer(npy(Float32Array.of(1)), "assets/table.npy");
    zip.addBuffer(fixture("hdf5/plain.h5"), "model.weights.h5");
    zip.end();
    const { skipped } = await scan(fileWith("x.keras", await buffer(zip.outputStream)));
    expect(skipped.filter(({ name }) => name.includes("."))).toMatchObject([
      { name: "assets/vocabulary.txt", code: "other-file" },
      { name: "assets/table.npy", code: "unread" },
    ]);
  });

  test("a float type with bfloat16's layout is not taken for float16", async () => {
    const layout = ["\0\0\x10\0\x0a\x05\0\x0a\x0f", "\0\0\x10\0\x07\x08\0\x07\x7f"];
    const { tensors } = await contentsOf(fileWith("x.h5", replaced(fixture("hdf5/plain.h5"), ...layout)));
    expect(tensors["group.half"].dtype).toBe("bfloat16");
  });

  test("a file in which the library loops is given up, and the next one is read", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => vi.useRealTimers());
    // The library never gets past a heap's free space if that has no size.
    const looping = replaced(fixture("virtual.h5"), /(GCOL.{12}).{16}/s, `$1${"\0".repeat(16)}`);
    let message = "";
    refusal([fileWith("x.h5", looping)]).then((text) => {
      message = text;
    });
    while (!message) await sleep(50).then(() => vi.advanceTimersByTime(1000));
    expect(message).toContain("still going round");
    expect(namesIn(await scan(`${ROOT}/hdf5/unread.h5`))).toEqual(["read"]);
  });

  test("links and external storage are not followed, even to files that are there", async () => {
    const files = {
      "in/x.h5": fixture("hdf5/unread.h5"),
      "other.h5": fixture("hdf5/unread.h5"),
      "other.bin": Buffer.alloc(16),
    };
    expect(namesIn(await scan(`${folderWith(files)}/in/x.h5`))).toEqual(["read"]);
  });

  test("a damaged chunk is named, and harms no file that is read beside it", async () => {
    const damaged = fileWith("x.h5", replaced(fixture("hdf5/plain.h5"), /(x\^.{8})./s, "$1?"));
    const alone = await scan(`${ROOT}/hdf5/plain.h5`);
    const [message, beside] = await Promise.all([refusal([damaged]), scan(`${ROOT}/hdf5/plain.h5`)]);
    expect(message).toContain('damaged HDF5 file: in "compressed", a chunk fails its checksum');
    expect(beside.total).toEqual(alone.total);
  });
});
