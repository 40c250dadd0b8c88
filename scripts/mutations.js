// The mutation test at length: node --max-old-space-size=256 scripts/mutations.js [cases] [part of a seed's path] [--read]
// With --read the values are decoded but not measured, which tries the parsers alone and is several times faster.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { scan } from "../dist/index.js";
import { Inputs } from "../dist/inputs/inputs.js";
import { countOf, readValues } from "../dist/tensor/values.js";
import { mutate, seedFiles } from "../test/support/mutation.js";

const { values: flags, positionals } = parseArgs({ options: { read: { type: "boolean" } }, allowPositionals: true });
const [cases = 200_000, only] = positionals;
const buffer = new Uint8Array(2 ** 18);

async function read(path) {
  for await (const { values } of (await Inputs.find([path], {})).entries()) {
    const bytes = values ? countOf(values) * values.dtype.bytes : 0;
    for (let done = 0; done < bytes; done += buffer.length)
      readValues(values, done / values.dtype.bytes, buffer.subarray(0, Math.min(bytes - done, buffer.length)));
  }
}

const seeds = seedFiles(only);
if (seeds.length === 0) throw new Error(`no seed has "${only}" in its path`);
const folder = mkdtempSync(join(tmpdir(), "precision-scan-mutations-"));
const outcomes = { report: 0, refused: 0, fault: 0 };
let slowestMs = 0;
for (let index = 0; index < Number(cases); index++) {
  const began = Date.now();
  const outcome = await mutate(flags.read ? read : scan, seeds, index, folder).catch((error) =>
    console.error(error.message),
  );
  outcomes[outcome ?? "fault"]++;
  slowestMs = Math.max(slowestMs, Date.now() - began);
  if (index % 5000 === 4999) console.error(index + 1, outcomes);
}
rmSync(folder, { recursive: true });
console.log({ ...outcomes, slowestMs, peakMiB: Math.round(process.resourceUsage().maxRSS / 1024) });
process.exitCode = outcomes.fault > 0 ? 1 : 0;
