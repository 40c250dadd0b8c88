import { readdirSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { ZipFile } from "yazl";
import { openRegular } from "../../src/bytes/files.js";
import { readUpTo, release } from "../../src/bytes/source.js";
import { spool } from "../../src/bytes/spool.js";
import { cast } from "../../src/commands/cast/run.js";
import { scan as scanCommand } from "../../src/commands/scan/run.js";
import { siblingsOf } from "../../src/inputs/files/parts.js";
import { Held } from "../../src/read/held.js";
import { fileWith, folderWith, npy, safetensors } from "../support/files.js";
import { underLimit } from "../support/limited.js";
import { scan } from "../support/product.js";

const range = (length) => Array.from({ length }, (_, index) => index);
const textOf = (source) => readUpTo(source, 0, source.size).toString();
const amaxesOf = ({ tensors }) => Object.fromEntries(tensors.map(({ name, maxAbs }) => [name, maxAbs]));
const ownNumbers = (count) => Object.fromEntries(range(count).map((index) => [`t${index}`, index + 1]));
/** Just too many to stay in memory. */
const SPOOLED_LENGTH = 2 ** 14 + 1;

function held(source) {
  onTestFinished(() => release(source));
  return source;
}

/** Holds so many files that the next ones get no descriptor of their own. */
function crowd() {
  const path = fileWith("other", "x");
  for (const _ of range(40)) held(openRegular(path));
}

/** A file's time moves in ticks of some milliseconds, which a test would fall within. */
function oldFile(name, content) {
  const path = fileWith(name, content);
  utimesSync(path, 1e9, 1e9);
  return path;
}

describe.skipIf(process.platform === "win32")("under ulimit -n 256", () => {
  const runs = (words, cwd) => expect(underLimit("-n 256", words, { cwd })).toMatchObject({ status: 0 });

  test("1,100 deflated members are cast", async () => {
    const zip = new ZipFile();
    for (const index of range(1100))
      zip.addBuffer(npy(new Float32Array(SPOOLED_LENGTH).fill(index + 1)), `t${index}.npy`, { compressionLevel: 1 });
    zip.end();
    const folder = folderWith({ "many.npz": await buffer(zip.outputStream) });
    runs(["cast", "many.npz", "--to", "fp16", "-o", "out.safetensors"], folder);
    const report = await scan(`${folder}/out.safetensors`);
    expect(amaxesOf(report)).toEqual(ownNumbers(1100));
    expect(report.tensors.filter(({ minAbs, maxAbs, zeros }) => zeros > 0 || minAbs !== maxAbs)).toEqual([]);
  });

  test("300 shards are cast on workers, and paired with 300 more", async () => {
    const shards = (folder, step) =>
      range(300).map((index) => [
        `${folder}/${index}.safetensors`,
        safetensors({ [`t${index}`]: new Float32Array(index % 8 ? 4 : 2 ** 16).fill(index + 1 + step) }),
      ]);
    const folder = folderWith(Object.fromEntries([...shards("before", 0), ...shards("after", 0.5)]));
    runs(["cast", "before", "--to", "fp16", "--threads", "3", "-o", "out.safetensors"], folder);
    expect(amaxesOf(await scan(`${folder}/out.safetensors`))).toEqual(ownNumbers(300));
    runs(["updates", "before", "after"], folder);
  });
});

test("spools that are written side by side, fail or go keep to their own bytes in shared files", async () => {
  crowd();
  const textFor = (index) => String(index % 10).repeat(100_000 + index);
  async function* halves(index) {
    yield Buffer.from(textFor(index).slice(0, 70_000));
    if (index % 7 === 0) throw new Error("cut short");
    yield Buffer.from(textFor(index).slice(70_000));
  }
  const kept = new Map();
  for (const round of range(10)) {
    const indexes = range(3).map((lane) => 3 * round + lane);
    const results = await Promise.allSettled(indexes.map((index) => spool("a copy", halves(index))));
    for (const [lane, { value }] of results.entries()) {
      if (value && indexes[lane] % 4 === 0) release(value);
      else if (value) kept.set(indexes[lane], held(value));
    }
  }
  expect(kept.size).toBe(19);
  expect([...kept].filter(([index, source]) => textOf(source) !== textFor(index))).toEqual([]);
});

describe("an input that changes", () => {
  const ones = npy(new Float32Array(2 ** 18).fill(1));
  const huge = npy(new Float32Array(2 ** 18).fill(1e9));
  const rewriting = (path) => ({ onProgress: () => writeFileSync(path, huge, { flag: "r+" }) });

  test("stops a scan, which writes nothing", async () => {
    const folder = folderWith();
    const path = oldFile("x.safetensors", safetensors({ a: new Float32Array(2 ** 18), b: [1] }));
    await expect(scanCommand([path], { output: `${folder}/r.json` }, rewriting(path))).rejects.toThrow(/changed while/);
    expect(readdirSync(folder)).toEqual([]);
  });

  test("stops a cast, which writes nothing", async () => {
    const folder = folderWith();
    const path = oldFile("x.npy", ones);
    const casting = cast(path, { to: "fp16", output: `${folder}/out.npy` }, rewriting(path));
    await expect(casting).rejects.toThrow(/changed while/);
    expect(readdirSync(folder)).toEqual([]);
  });

  test("is noticed in a sibling", () => {
    const path = oldFile("data", "old");
    const source = held(siblingsOf(`${path}.onnx`, new Held()).openSibling("data"));
    writeFileSync(path, "new");
    expect(() => textOf(source)).toThrow(/data changed while/);
  });

  test.skipIf(process.platform === "win32")("is read to its end if it is only replaced, as checkpoints are", () => {
    const path = oldFile("last.pt", "old");
    const source = held(openRegular(path));
    renameSync(fileWith("next.pt", "new"), path);
    expect(textOf(source)).toBe("old");
  });

  test.each([
    ["rewritten", (path) => writeFileSync(path, "new")],
    ["replaced", (path) => renameSync(oldFile("next.pt", "new"), path)],
    ["deleted", (path) => rmSync(path)],
  ])("is noticed when it is %s while known only by its path", (_how, change) => {
    crowd();
    const path = oldFile("last.pt", "old");
    const source = held(openRegular(path));
    change(path);
    expect(() => textOf(source)).toThrow(/changed while/);
  });
});
