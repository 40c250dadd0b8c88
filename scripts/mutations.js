// The mutation test at length: node --max-old-space-size=256 scripts/mutations.js [cases] [part of a seed's path]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { scan } from "../dist/index.js";
import { mutate, seedFiles } from "../test/support/mutation.js";

const folder = mkdtempSync(join(tmpdir(), "precision-scan-mutations-"));
const seeds = seedFiles(process.argv[3]);
if (seeds.length === 0) throw new Error(`no seed has "${process.argv[3]}" in its path`);
const outcomes = { report: 0, refused: 0, fault: 0 };
let slowestMs = 0;
for (let index = 0; index < Number(process.argv[2] ?? 200_000); index++) {
  const began = Date.now();
  const outcome = await mutate(scan, seeds, index, folder).catch((error) => console.error(error.message));
  outcomes[outcome ?? "fault"]++;
  slowestMs = Math.max(slowestMs, Date.now() - began);
}
rmSync(folder, { recursive: true });
console.log({ ...outcomes, slowestMs, peakMiB: Math.round(process.resourceUsage().maxRSS / 1024) });
process.exitCode = outcomes.fault > 0 ? 1 : 0;
