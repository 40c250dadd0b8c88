/** Whatever an input holds is measured or is listed under `skipped`: nothing passes in silence. */
import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { folderWith } from "../support/files.js";
import { LAYOUTS } from "../support/layouts.js";
import { seedFiles } from "../support/mutation.js";
import { scan } from "../support/product.js";
import { bytesOf } from "../support/writers.js";

/** Member number n is called mn, and all its values are 1000 + n, so that each can be found again. */
function entryOf([kind, blocks], index) {
  return { name: `m${index}`, kind, data: bytesOf(new Float32Array(blocks * 32).fill(1000 + index)) };
}

const someEntries = fc
  .array(fc.tuple(fc.constantFrom("floats", "integers", "opaque"), fc.integer({ min: 1, max: 40 })), { maxLength: 6 })
  .map((others) => [["floats", 1], ...others].map(entryOf));
/** Starts as no container and no padding does. */
const someTail = fc.uint8Array({ maxLength: 200 }).map((bytes) => Buffer.from([0xc1, 0x01, ...bytes]));

const ofKind = (members, wanted) => members.filter(({ kind }) => kind === wanted);
const unreadOf = ({ skipped }) => skipped.filter(({ code }) => code === "unread");
const unreadBytes = (report) => unreadOf(report).reduce((sum, { bytes = 0 }) => sum + bytes, 0);

test.each(Object.entries(LAYOUTS))(
  "every member of any %s is measured once, or listed with its size",
  async (_, write) => {
    const property = fc.asyncProperty(someEntries, async (members) => {
      const report = await scan(folderWith(write(members)), { formats: "fp16" });
      const measured = report.tensors.map(({ maxAbs, count }) => [maxAbs, count]).sort();
      expect(measured).toEqual(ofKind(members, "floats").map(({ data }) => [data.readFloatLE(), data.length / 4]));
      expect(report.skipped.filter(({ code }) => code === "not-floating")).toHaveLength(
        ofKind(members, "integers").length,
      );
      const sizes = unreadOf(report)
        .map(({ bytes }) => bytes)
        .sort((left, right) => left - right);
      const stored = ofKind(members, "opaque")
        .map(({ data }) => data.length)
        .sort((left, right) => left - right);
      expect(sizes).toHaveLength(stored.length);
      // A size may count the data's wrapping too: base64, or a zip of its own.
      expect(sizes.filter((size, index) => !(size >= stored[index] && size <= 1.34 * stored[index] + 600))).toEqual([]);
    });
    await fc.assert(property, { numRuns: 15 });
  },
);

/** A model's config and index are no containers, and what ONNX's external data has to spare is no part of the model. */
const NO_CONTAINER = /\.(md|txt)$|\/.*\.json$|^external\/.*\.bin$/;

/** Each file of what the real writers wrote. */
const containers = seedFiles("fixtures/").flatMap(({ path, name, files }) =>
  files.filter((file) => !NO_CONTAINER.test(file.name)).map((file) => ({ path, name, files, file })),
);

test("bytes that are added to any file are unread, or the file is refused", async () => {
  const tails = fc.sample(someTail, containers.length);
  const outcomes = { listed: 0, refused: 0 };
  const silent = [];
  for (const [index, { path, name, files, file }] of containers.entries()) {
    const folder = folderWith(Object.fromEntries(files.map(({ name, text }) => [name, Buffer.from(text, "latin1")])));
    const scanned = () =>
      scan(`${folder}/${name}`, { formats: "fp16" }).catch((error) => {
        if (error.name !== "InputError") throw error;
      });
    const before = await scanned();
    if (!before) continue;
    writeFileSync(`${folder}/${file.name}`, Buffer.concat([readFileSync(`${folder}/${file.name}`), tails[index]]));
    const after = await scanned();
    outcomes[after ? "listed" : "refused"]++;
    const isPassedOver = after?.skipped.some((entry) => entry.code === "copy" && entry.file.endsWith(file.name));
    if (after && !isPassedOver && unreadBytes(after) < unreadBytes(before) + tails[index].length)
      silent.push(`${path}: ${file.name}`);
  }
  expect(silent).toEqual([]);
  expect(Math.min(outcomes.listed, outcomes.refused)).toBeGreaterThan(10);
}, 60_000);
