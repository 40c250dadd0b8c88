// Times the whole process beside its peers: npm run bench [-- <part of a row's name>...]
// The two sides take turns, the file is read just before each timing, and the median counts.
import { statSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { FOLDER, input, median, nodeSeconds, ourPeakMiB, ourSeconds, peer, readSeconds } from "./harness.js";

const torch = { name: "scan_torch.py", time: peer("scan_torch.py") };
const numpy = { name: "scan_numpy.py", time: peer("scan_numpy.py", { OMP_NUM_THREADS: "1" }) };
const defaultScan = { name: "the default scan", time: (path) => ourSeconds([path]) };
const bareNode = { name: "node -e 0", time: () => nodeSeconds("-e", "0") };
const toReport = (path) => [path, "-o", join(FOLDER, "report.json")];
const fewerTensors = { name: "14,000 tensors", time: () => ourSeconds(toReport(input("14000.safetensors"))) };

/** `faster` and `slower` are limits on the ratio to `beside`, and `mostMiB` on memory. */
const ROWS = [
  { name: "float32, 1 GiB", file: "float32.npy", beside: torch, faster: 4, mostMiB: 256 },
  { name: "BF16, 1 GiB in 64 tensors", file: "bfloat16.safetensors", beside: torch, faster: 10, mostMiB: 256 },
  { name: "JSON, 100 MB", file: "100-mb.json", beside: numpy, faster: 2, mostMiB: 256 },
  { name: "a tiny file", file: "tiny.npy", beside: bareNode, slower: 3.2, runs: 41 },
  { name: "float32, 5 GiB", file: "5-gib.npy", mostMiB: 256, runs: 3 },
  {
    name: "140,000 tensors to JSON",
    file: "140000.safetensors",
    words: toReport,
    beside: fewerTensors,
    slower: 12,
    mostMiB: 1024,
    runs: 3,
  },
  {
    name: "-f mxfp4",
    file: "float32.npy",
    words: (path) => [path, "-f", "mxfp4"],
    beside: defaultScan,
    slower: 6,
    mostMiB: 256,
  },
  { name: "BF16, -f mxfp4", file: "bfloat16.safetensors", words: (path) => [path, "-f", "mxfp4"], runs: 3 },
  {
    name: "cast --to bf16",
    file: "float32.npy",
    words: (path) => ["cast", path, "--to", "bf16", "-o", join(FOLDER, "out.safetensors")],
    beside: defaultScan,
    slower: 6,
    mostMiB: 256,
  },
  { name: "--scale 1000", file: "float32.npy", words: (path) => [path, "--scale", "1000"], beside: defaultScan },
  { name: "float64, 1 GiB", file: "float64.npy" },
  { name: ".pt checkpoint, 1 GiB", file: "checkpoint.pt" },
  { name: "distributed checkpoint, 2 GiB", file: "distributed", mostMiB: 256, runs: 3 },
  { name: "deflated NPZ, 1 GiB inside", file: "deflated.npz", runs: 3 },
  { name: "transposed, 1 GiB", file: "transposed.npy", mostMiB: 256 },
  {
    name: "transposed, -f mxfp4",
    file: "transposed.npy",
    words: (path) => [path, "-f", "mxfp4"],
    mostMiB: 256,
    runs: 3,
  },
  { name: "JSON, 1 GiB", file: "1-gib.json", mostMiB: 256, runs: 3 },
  {
    name: "matmul, 512 cubed in 4 casts",
    file: "square.npy",
    words: (path) => ["matmul", path, path],
    multiplyAdds: 4 * 512 ** 3,
    runs: 3,
  },
];
const LEAST_MULTIPLY_ADDS = 50e6;

function measure({ file, words = (path) => [path], beside, runs = 5 }) {
  const path = input(file);
  const ours = [];
  const theirs = [];
  const reads = [];
  for (let run = 0; run < runs; run++) {
    readSeconds(path);
    if (beside?.time) theirs.push(beside.time(path));
    reads.push(readSeconds(path));
    ours.push(ourSeconds(words(path)));
  }
  const isLarge = statSync(path).size >= 9e7 && file !== "140000.safetensors";
  return {
    seconds: median(ours),
    theirs: median(theirs),
    read: isLarge ? median(reads) : undefined,
    peakMiB: ourPeakMiB(words(path)),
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

function misses({ faster, slower, mostMiB, multiplyAdds }, { seconds, theirs, peakMiB }) {
  const missed = [
    theirs / seconds < faster && `${faster}x as fast`,
    seconds / theirs > slower && `at most ${slower}x the time`,
    peakMiB > mostMiB && `at most ${mostMiB} MiB`,
    multiplyAdds / seconds < LEAST_MULTIPLY_ADDS && "50 million a second",
  ];
  return missed.filter(Boolean);
}

const wanted = process.argv.slice(2);
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}\n`);
console.log("| Work | Time | Peak memory | Of plain read speed | Comparison |\n|---|---|---|---|---|");
for (const row of ROWS.filter(({ name }) => wanted.length === 0 || wanted.some((part) => name.includes(part)))) {
  const result = measure(row);
  const share = result.read === undefined ? "" : `${Math.round((100 * result.read) / result.seconds)}%`;
  const missed = misses(row, result).map((target) => ` MISSED: ${target}`);
  console.log(
    `| ${row.name} | ${result.seconds.toPrecision(2)} s | ${Math.round(result.peakMiB)} MiB | ${share} | ${comparison(row, result)}${missed.join("")} |`,
  );
  if (missed.length > 0) process.exitCode = 1;
}
