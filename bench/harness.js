// Inputs, peers and timing for run.js.
import { execFileSync, spawnSync } from "node:child_process";
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, readSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const FOLDER = process.env.BENCH_FOLDER ?? join(tmpdir(), "precision-scan-bench");
const PEERS = "bench/peers";
const PACKAGES = ["python=3.12", "numpy", "ml_dtypes", "safetensors", "pytorch-cpu"];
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
  }
  return process.env.BENCH_PYTHON ?? join(own, "bin/python");
}

export function input(name) {
  const path = join(FOLDER, name);
  if (!existsSync(path)) execFileSync(python(), ["bench/make_input.py", path], { stdio: "inherit" });
  return path;
}

function timed(work) {
  const began = performance.now();
  const result = work();
  return { seconds: (performance.now() - began) / 1000, result };
}

/** Reads the file on one thread and does nothing with it. That also warms it. */
export function readSeconds(path) {
  if (statSync(path).isDirectory())
    return readdirSync(path).reduce((seconds, name) => seconds + readSeconds(join(path, name)), 0);
  const descriptor = openSync(path);
  const buffer = Buffer.allocUnsafe(2 ** 18);
  const { seconds } = timed(() => {
    while (readSync(descriptor, buffer) > 0);
  });
  closeSync(descriptor);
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

function withoutOldOutput(words) {
  if (words.includes("-o")) rmSync(words[words.indexOf("-o") + 1], { force: true });
  return ["bin/precision-scan.js", ...words];
}

export function ourSeconds(words) {
  return nodeSeconds(...withoutOldOutput(words));
}

export function ourPeakMiB(words) {
  return (
    Number(mustRun(process.execPath, ["--require", "./bench/peak-memory.cjs", ...withoutOldOutput(words)]).output[3]) /
    1024
  );
}

/** What times a peer script on a file. */
export function peer(script, env) {
  return (path) => {
    const { seconds, result } = timed(() => mustRun(python(), [join(PEERS, script), path], env));
    // A script that leaves out the time of its imports says so on its last line.
    return Number(/^seconds (.*)$/m.exec(result.stdout)?.[1] ?? seconds);
  };
}

export function median(values) {
  return values.toSorted((left, right) => left - right)[values.length >> 1];
}
