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

async function expectOnlyIntactRead(name, bytes, value) {
  const folder = folderWith();
  expect(await refusal(castWords(fileWith(name, flipped(bytes, value)), folder))).toContain("do not match their CRC");
  expect(await refusal([fileWith(name, flipped(bytes, value)), "-o", `${folder}/report.json`])).toContain("their CRC");
  expect(readdirSync(folder)).toEqual([]);
  expect((await cli([fileWith(name, bytes)])).status).toBe(0);
  expect((await cli(castWords(fileWith(name, bytes), folder))).status).toBe(0);
}

test.each(["stored.npz", "stored.pt"])("scan and cast refuse a flipped bit in %s", async (name) => {
  await expectOnlyIntactRead(name, readFileSync(`fixtures/checksums/${name}`), 2.5);
});

test("and at the end of a member that takes many reads", async () => {
  const values = noise(300_000, 1);
  const zip = new ZipFile();
  zip.addBuffer(npy(values), "w.npy", { compress: false });
  zip.end();
  await expectOnlyIntactRead("large.npz", await buffer(zip.outputStream), values.at(-1));
});

test.each([
  ["on a worker", "<f4", [2 ** 21 + 2 ** 12], false, ["--threads", "2"]],
  ["under a scaled cast", "<f4", [2 ** 9, 2 ** 8], false, ["-f", "nvfp4,int8"]],
  ["gathered from a transposed array", "<f4", [2 ** 9, 2 ** 8], true, ["-f", "mxfp4"]],
  ["big-endian", ">f4", [2 ** 17], false, []],
  ["counted by its patterns", "<f2", [2 ** 19], false, []],
  ["of integers, which is not scanned", "<i4", [2 ** 17], false, []],
])("a scan holds a large member to its CRC: %s", async (_, descr, shape, fortran, flags) => {
  const length = shape.reduce((count, size) => count * size, Number(descr[2]));
  const data = Buffer.alloc(length, "0123456");
  const zip = new ZipFile();
  zip.addBuffer(npy(data, shape, { descr, fortran }), "large.npy", { compress: false });
  zip.addBuffer(npy(Float32Array.of(1)), "small.npy", { compress: false });
  zip.end();
  const bytes = await buffer(zip.outputStream);
  expect((await cli([fileWith("intact.npz", bytes), ...flags])).status).toBe(0);
  bytes[length / 2] ^= 1;
  expect(await refusal([fileWith("flipped.npz", bytes), ...flags])).toContain("do not match their CRC");
});

test("a checkpoint that PyTorch wrote without CRCs is cast", async () => {
  expect((await cli(castWords("fixtures/checksums/without-crc.pt", folderWith()))).status).toBe(0);
});
