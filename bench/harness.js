// Inputs, peers and timing for run.js.
import { execFileSync, spawnSync } from "node:child_process";
import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeRecording } from "./make-recording.js";

export const FOLDER = process.env.BENCH_FOLDER ?? join(tmpdir(), "precision-scan-bench");
export const OUTPUTS = process.env.BENCH_OUTPUTS ?? FOLDER;
const PEERS = "bench/peers";
const PACKAGES = ["python=3.12", "numpy", "ml_dtypes", "safetensors", "pytorch-cpu", "pip"];
const WRITERS = ["gguf", "onnx", "msgpack", "h5py"];
/** Settings such as NODE_EXTRA_CA_CERTS or a pinned BLAS core would slow one side or the other. */
const ENV = { PATH: process.env.PATH, HOME: process.env.HOME, TMPDIR: process.env.TMPDIR };

mkdirSync(FOLDER, { recursive: true });

function python() {
  const own = join(FOLDER, "python");
  if (!process.env.BENCH_PYTHON && !existsSync(own)) {
    console.error("Installing the peers from conda-forge. To use a Python of your own, set BENCH_PYTHON.");
    execFileSync("micromamba", ["create", "-y", "-q", "-p", own, "-c", "conda-forge", ...PACKAGES], {
      stdio: ["ignore", 2, 2],
    });
    execFileSync(join(own, "bin/python"), ["-m", "pip", "install", "-q", ...WRITERS], { stdio: ["ignore", 2, 2] });
  }
  return process.env.BENCH_PYTHON ?? join(own, "bin/python");
}

export function input(name) {
  const path = join(FOLDER, name);
  const run = /^(\d+)-ranks-(\d+)-steps$/.exec(name);
  if (run && !existsSync(path)) makeRecording(path, Number(run[1]), Number(run[2]));
  if (!existsSync(path)) execFileSync(python(), ["bench/make_input.py", path], { stdio: "inherit" });
  return path;
}

function timed(work) {
  const began = performance.now();
  const result = work();
  return { seconds: (performance.now() - began) / 1000, result };
}

function filesAt(path) {
  return statSync(path).isDirectory() ? readdirSync(path).map((name) => join(path, name)) : [path];
}

export function sizeOf(paths) {
  return paths.flatMap(filesAt).reduce((size, file) => size + statSync(file).size, 0);
}

/** Reads the files on one thread and does nothing with them. That also warms them. */
export function readSeconds(paths) {
  const buffer = Buffer.allocUnsafe(2 ** 18);
  return timed(() => {
    for (const file of paths.flatMap(filesAt)) {
      const descriptor = openSync(file);
      while (readSync(descriptor, buffer) > 0);
      closeSync(descriptor);
    }
  }).seconds;
}

/** What the disk alone takes to write and sync so many bytes. */
export function writeSeconds(bytes) {
  const path = join(OUTPUTS, "plain");
  const buffer = Buffer.alloc(2 ** 21, "not all zeros");
  const descriptor = openSync(path, "w");
  const { seconds } = timed(() => {
    for (let done = 0; done < bytes; ) done += writeSync(descriptor, buffer, 0, Math.min(buffer.length, bytes - done));
    fsyncSync(descriptor);
  });
  closeSync(descriptor);
  rmSync(path);
  return seconds;
}

function mustRun(command, words, env = {}) {
  const result = spawnSync(command, words, {
    env: { ...ENV, ...env },
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  if (result.status !== 0) throw new Error(`${command} ${words.join(" ")} failed: ${result.error ?? result.stderr}`);
  return result;
}

export function nodeSeconds(...words) {
  return timed(() => mustRun(process.execPath, words)).seconds;
}

export function outputOf(words) {
  return words.includes("-o") ? words[words.indexOf("-o") + 1] : undefined;
}

export function removeOutput(words) {
  if (outputOf(words)) rmSync(outputOf(words), { force: true, recursive: true });
}

function withoutOldOutput(words) {
  removeOutput(words);
  return ["bin/precision-scan.js", ...words];
}

export function ourSeconds(words) {
  return nodeSeconds(...withoutOldOutput(words));
}

/** `preloads` are the scripts here that are to run first. */
export function ourPeakMiB(words, ...preloads) {
  const flags = ["peak-memory.cjs", ...preloads].map((script) => `--require=./bench/${script}`);
  return Number(mustRun(process.execPath, [...flags, ...withoutOldOutput(words)]).output[3]) / 1024;
}

/** What times a peer script on some files. */
export function peer(script, { words = [], env } = {}) {
  const time = (...paths) => {
    const { seconds, result } = timed(() => mustRun(python(), [join(PEERS, script), ...paths, ...words], env));
    // A script that leaves out the time of its imports says so on its last line.
    return Number(/^seconds (.*)$/m.exec(result.stdout)?.[1] ?? seconds);
  };
  return { name: script, time };
}

/** The time of `JSON.parse` alone on each line of a folder's files: reading and decoding them is not counted. */
export function parseSeconds(folder) {
  return Number(mustRun(process.execPath, [join(PEERS, "parse-lines.js"), ...filesAt(folder)]).stdout);
}

/** The time of `JSON.stringify` alone on a report's lists. */
export function stringifySeconds(report) {
  return Number(mustRun(process.execPath, [join(PEERS, "rewrite-json.js"), report]).stdout);
}

/** What a real recorded run wrote in all, and what it left. */
export function recordedBytes() {
  const folder = join(OUTPUTS, "recorded");
  const { seconds, result } = timed(() => mustRun(python(), ["-B", "bench/bytes_written.py", folder]));
  const size = sizeOf([folder]);
  rmSync(folder, { recursive: true });
  return { seconds, written: Number(result.stdout), size };
}

export function median(values) {
  return values.toSorted((left, right) => left - right)[values.length >> 1];
}
