// Times the whole process beside its peers: npm run bench [-- <part of a row's name>...]
// The two sides take turns, the files are read just before each timing, and the median counts.
import { cpus } from "node:os";
import {
  input,
  median,
  ourPeakMiB,
  ourSeconds,
  outputOf,
  readSeconds,
  recordedBytes,
  removeOutput,
  sizeOf,
  writeSeconds,
} from "./harness.js";
import { ROWS } from "./rows.js";

const LEAST_MULTIPLY_ADDS = 50e6;
/** Below this, plain reading or writing is too quick to compare with. */
const LARGE_BYTES = 5e7;

function measure({ files, words = (path) => [path], beside, runs = 5 }) {
  const paths = files.map(input);
  const command = words(...paths);
  const ours = [];
  const theirs = [];
  const reads = [];
  for (let run = 0; run < runs; run++) {
    readSeconds(paths);
    if (beside) theirs.push(beside.time(...paths));
    reads.push(readSeconds(paths));
    ours.push(ourSeconds(command));
  }
  const peakMiB = ourPeakMiB(command);
  const manyCoresMiB = ourPeakMiB(command, "many-cores.cjs");
  const written = outputOf(command) ? sizeOf([outputOf(command)]) : 0;
  removeOutput(command);
  return {
    seconds: median(ours),
    theirs: median(theirs),
    read: sizeOf(paths) >= LARGE_BYTES ? median(reads) : undefined,
    write: written >= LARGE_BYTES ? median([0, 1, 2].map(() => writeSeconds(written))) : 0,
    peakMiB,
    manyCoresMiB,
  };
}

function comparison({ beside, faster, multiplyAdds }, { seconds, theirs }) {
  if (multiplyAdds) return `${Math.round(multiplyAdds / seconds / 1e6)} million multiply-adds a second`;
  if (!beside) return "";
  const ratio = faster
    ? `${(theirs / seconds).toFixed(1)}x as fast as`
    : `${(seconds / theirs).toFixed(1)}x the time of`;
  return `${ratio} ${beside.name} (${theirs.toPrecision(2)} s)`;
}

function misses({ faster, slower, mostMiB = 256, multiplyAdds }, { seconds, theirs, peakMiB, manyCoresMiB }) {
  const missed = [];
  if (theirs / seconds < faster) missed.push(`${faster}x as fast`);
  if (seconds / theirs > slower) missed.push(`at most ${slower}x the time`);
  if (Math.max(peakMiB, manyCoresMiB) > mostMiB) missed.push(`at most ${mostMiB} MiB`);
  if (multiplyAdds / seconds < LEAST_MULTIPLY_ADDS) missed.push("50 million a second");
  return missed;
}

const wanted = process.argv.slice(2);
const rows = ROWS.filter(({ name }) => wanted.length === 0 || wanted.some((part) => name.includes(part)));
if (rows.length === 0) {
  console.error(`No row has that in its name. The rows are:\n${ROWS.map(({ name }) => name).join("\n")}`);
  process.exit(2);
}
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}\n`);
console.log("| Work | Time | Peak MiB | As on 64 cores | Plain I/O | Comparison |\n|---|---|---|---|---|---|");
for (const row of rows) {
  if (row.countsBytes) {
    const { seconds, written, size } = recordedBytes();
    const missed = written === size ? "" : " MISSED: the file's size";
    console.log(
      `| ${row.name} | ${seconds.toPrecision(2)} s | | | | ${written} bytes for a file of ${size}${missed} |`,
    );
    if (missed) process.exitCode = 1;
    continue;
  }
  const result = measure(row);
  const plain = result.read === undefined ? "" : `${(result.read + result.write).toPrecision(2)} s`;
  const missed = misses(row, result).map((target) => ` MISSED: ${target}`);
  console.log(
    `| ${row.name} | ${result.seconds.toPrecision(2)} s | ${Math.round(result.peakMiB)} | ${Math.round(result.manyCoresMiB)} | ${plain} | ${comparison(row, result)}${missed.join("")} |`,
  );
  if (missed.length > 0) process.exitCode = 1;
}
