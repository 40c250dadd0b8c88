import { readdirSync, readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { ZipFile } from "yazl";
import { fileWith, folderWith, npy } from "../support/files.js";
import { cli, noise, refusal } from "../support/product.js";

const castWords = (path, folder) => ["cast", path, "--to", "fp16", "-o", `${folder}/out.npz`];

/** The lowest bit of a value, which leaves the file as plausible as it was. */
function flipped(bytes, value) {
  const copy = Buffer.from(bytes);
  copy[copy.indexOf(Buffer.from(Float32Array.of(value).buffer))] ^= 1;
  return copy;
}

async function expectOnlyIntactCast(name, bytes, value) {
  const folder = folderWith();
  expect(await refusal(castWords(fileWith(name, flipped(bytes, value)), folder))).toContain("do not match their CRC");
  expect(readdirSync(folder)).toEqual([]);
  expect((await cli(castWords(fileWith(name, bytes), folder))).status).toBe(0);
}

test.each(["stored.npz", "stored.pt"])("cast refuses a flipped bit in %s", async (name) => {
  await expectOnlyIntactCast(name, readFileSync(`fixtures/checksums/${name}`), 2.5);
});

test("and at the end of a member that takes many reads", async () => {
  const values = noise(300_000, 1);
  const zip = new ZipFile();
  zip.addBuffer(npy(values), "w.npy", { compress: false });
  zip.end();
  await expectOnlyIntactCast("large.npz", await buffer(zip.outputStream), values.at(-1));
});

test("a checkpoint that PyTorch wrote without CRCs is cast", async () => {
  expect((await cli(castWords("fixtures/checksums/without-crc.pt", folderWith()))).status).toBe(0);
});
