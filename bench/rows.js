// What is timed, and what each row must reach. `faster` and `slower` are limits on the ratio to `beside`.
// They leave room for a shared machine, on which a ratio moves by a fifth.
// A row may take 256 MiB unless it has its own `mostMiB`.
import { join } from "node:path";
import {
  input,
  nodeSeconds,
  OUTPUTS,
  ourSeconds,
  parseSeconds,
  peer,
  readSeconds,
  stringifySeconds,
} from "./harness.js";

const torch = peer("scan_torch.py");
const numpy = peer("scan_numpy.py", { env: { OMP_NUM_THREADS: "1" } });
const defaultScan = { name: "the default scan", time: (path) => ourSeconds([path]) };
const bareNode = { name: "node -e 0", time: () => nodeSeconds("-e", "0") };
const toReport = (path) => [path, "-o", join(OUTPUTS, "report.json")];
const fewerTensors = { name: "14,000 tensors", time: () => ourSeconds(toReport(input("14000.safetensors"))) };
const itsJson = {
  name: "JSON.stringify on its report",
  time(path) {
    ourSeconds(toReport(path));
    return stringifySeconds(toReport(path).at(-1));
  },
};
const float32Scan = {
  name: "a scan of as many float32",
  time() {
    const paths = [input("weights.safetensors")];
    readSeconds(paths);
    return ourSeconds(paths);
  },
};

function blockScaled(format, faster) {
  return {
    name: `BF16 weights, -f ${format}`,
    files: ["weights-bf16.safetensors"],
    words: (path) => [path, "-f", format],
    beside: peer("blocks_torch.py", { words: [format] }),
    faster,
  };
}

function cast(to, output, file = "weights.safetensors") {
  return {
    name: `cast --to ${to} -o ${output}`,
    files: [file],
    words: (path) => ["cast", path, "--to", to, "-o", join(OUTPUTS, output)],
    beside: defaultScan,
    slower: 5,
    runs: 3,
  };
}

function quantised(scheme, file) {
  return { name: `${scheme} as input`, files: [file], beside: float32Scan, slower: 2 };
}

function recording(ranks, steps, slower) {
  return {
    name: `a recording, ${ranks} ${ranks === 1 ? "rank" : "ranks"} x ${steps} steps`,
    files: [`${ranks}-ranks-${steps}-steps`],
    beside: { name: "JSON.parse", time: parseSeconds },
    slower,
    mostMiB: 500,
    runs: 3,
  };
}

export const ROWS = [
  { name: "float32, 1 GiB", files: ["float32.npy"], beside: torch, faster: 6.5 },
  { name: "BF16, 1 GiB in 64 tensors", files: ["bfloat16.safetensors"], beside: torch, faster: 16 },
  blockScaled("mxfp4", 4.2),
  blockScaled("nvfp4", 4.2),
  {
    name: "updates, two float32 files",
    files: ["weights.safetensors", "stepped.safetensors"],
    words: (before, after) => ["updates", before, after],
    beside: peer("updates_torch.py"),
    faster: 2.5,
  },
  {
    name: "compare, two float32 files",
    files: ["weights.safetensors", "stepped.safetensors"],
    words: (reference, other) => ["compare", reference, other],
    beside: defaultScan,
    slower: 4,
  },
  {
    name: "compare, float32 with a wrong NVFP4",
    files: ["model", "nvfp4.safetensors"],
    words: (reference, other) => ["compare", reference, other],
    beside: defaultScan,
  },
  {
    name: "plan, float32 weights and gradients",
    files: ["weights.safetensors", "gradients.safetensors"],
    words: (weights, gradients) => ["plan", weights, "--gradients", gradients, "--bits", "6"],
    beside: defaultScan,
    slower: 6,
  },
  cast("bf16", "out.safetensors"),
  cast("tf32", "out.npy", "weights.npy"),
  // These two write 512 MiB after a scaled scan, and the disk alone takes over two scans for that.
  { ...cast("nvfp4", "out.safetensors"), slower: 6.5 },
  { ...cast("fp8-e4m3:per-row", "out.npz"), slower: 6.5 },
  cast("nvfp4", "out/", "model"),
  quantised("Scaled FP8", "fp8.safetensors"),
  quantised("NVFP4", "nvfp4.safetensors"),
  quantised("GGUF Q4_K", "q4_k.gguf"),
  {
    name: "140,000 tensors to JSON",
    files: ["140000.safetensors"],
    words: toReport,
    beside: fewerTensors,
    slower: 12,
    mostMiB: 512,
    runs: 3,
  },
  {
    name: "140,000 tensors, beside their JSON",
    files: ["140000.safetensors"],
    words: toReport,
    beside: itsJson,
    slower: 5.5,
    mostMiB: 512,
    runs: 3,
  },
  recording(64, 9, 3),
  recording(1, 500, 6),
  { name: "a recording, bytes written in 12 steps", countsBytes: true },
  { name: "JSON, 100 MB", files: ["100-mb.json"], beside: numpy, faster: 2 },
  { name: "a tiny file", files: ["tiny.npy"], beside: bareNode, slower: 3.2, runs: 41 },
  { name: "float32, 5 GiB", files: ["5-gib.npy"], runs: 3 },
  { name: "--scale 1000", files: ["float32.npy"], words: (path) => [path, "--scale", "1000"], beside: defaultScan },
  { name: "float64, 1 GiB", files: ["float64.npy"] },
  { name: ".pt checkpoint, 1 GiB", files: ["checkpoint.pt"] },
  { name: "distributed checkpoint, 2 GiB", files: ["distributed"], runs: 3 },
  { name: "GGUF Q8_0, 2 GiB", files: ["2-gib.gguf"], runs: 3 },
  { name: "ONNX, 2 GiB", files: ["2-gib.onnx"], runs: 3 },
  { name: "Flax, 2 GiB", files: ["2-gib.msgpack"], runs: 3 },
  { name: "HDF5, 2 GiB", files: ["2-gib.h5"], runs: 3 },
  { name: "deflated HDF5, 2 GiB", files: ["2-gib-deflated.h5"], runs: 3 },
  { name: "deflated NPZ, 1 GiB inside", files: ["deflated.npz"], runs: 3 },
  { name: "transposed, 1 GiB", files: ["transposed.npy"] },
  { name: "transposed, 1 GiB, -f mxfp4", files: ["transposed.npy"], words: (path) => [path, "-f", "mxfp4"], runs: 3 },
  { name: "JSON, 1 GiB", files: ["1-gib.json"], runs: 3 },
  {
    name: "matmul, 512 cubed in 4 casts",
    files: ["square.npy"],
    words: (path) => ["matmul", path, path],
    multiplyAdds: 4 * 512 ** 3,
    runs: 3,
  },
];
