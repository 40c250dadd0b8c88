import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, truncateSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { fileWith, folderWith, safetensors } from "../support/files.js";
import { hostileFile } from "../support/hostile.js";
import { cli } from "../support/product.js";

const BIN = resolve("bin/precision-scan.js");
const run = (words, options) => spawnSync(process.execPath, [BIN, ...words], { encoding: "utf8", ...options });
const shell = (script, options) =>
  spawnSync("bash", ["-c", script, process.execPath, BIN], { encoding: "utf8", ...options });

test.each([
  () => ["fixtures/inputs", "--include", "a*", "--dtype", "bf16"],
  () => ["fixtures/inputs/*.pt", "fixtures/inputs/state.json", "--exclude", "*.bias", "--check"],
  () => [hostileFile()],
  () => ["explain", "−1"],
  () => ["report", "fixtures/frozen/version-1/report.json"],
])("the bundled command does what its source does (%#)", async (makeWords) => {
  const words = makeWords();
  const { status, stdout, stderr } = await cli(words);
  expect(run(words, { env: {} })).toMatchObject({ status, stdout, stderr });
});

test("a config in the working folder is used", () => {
  const cwd = folderWith({ "precision-scan.config.json": '{"check": true}', "x.json": "[1e9]" });
  expect(run(["x.json"], { cwd }).status).toBe(1);
});

describe.skipIf(process.platform === "win32")("in a shell", () => {
  test("a closed pipe is no error, and does not hide a failed gate", () => {
    const path = fileWith(
      "m.safetensors",
      safetensors(Object.fromEntries(Array.from({ length: 3000 }, (_, index) => [`t${index}`, [1e9]]))),
    );
    expect(shell(`set -o pipefail; "$0" "$1" ${path} --json | head -c 1`)).toMatchObject({
      status: 0,
      stdout: "{",
      stderr: "",
    });
    expect(shell(`set -o pipefail; "$0" "$1" ${path} --all --check | head -c 1`)).toMatchObject({
      status: 1,
      stderr: "",
    });
  });

  test("a named pipe is read like a file", () => {
    expect(shell(`"$0" "$1" <(cat fixtures/grads.npy)`).stdout).toContain("49,152 values");
  });

  test("a full disk is an input error, and leaves no temporary file", () => {
    const folder = folderWith({ "out.npy": "old" });
    const limited = (command) =>
      shell(`ulimit -f 80; "$0" "$1" ${command}`, { env: { ...process.env, TMPDIR: folder } });
    expect(limited("- < fixtures/grads.npy")).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/temporary copy.*TMPDIR/s),
    });
    expect(limited(`cast fixtures/grads.npy --to bf16 -o ${folder}/out.npy`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("cannot write"),
    });
    expect([readdirSync(folder), readFileSync(`${folder}/out.npy`, "utf8")]).toEqual([["out.npy"], "old"]);
  });

  test("Ctrl-C while stdin is being spooled leaves no temporary file", async () => {
    const folder = folderWith();
    const child = spawn(process.execPath, [BIN, "-"], { env: { ...process.env, TMPDIR: folder } });
    await new Promise((written) => child.stdin.write(Buffer.alloc(2 ** 22), written));
    child.kill("SIGINT");
    expect([await once(child, "exit"), readdirSync(folder)]).toEqual([[null, "SIGINT"], []]);
  });

  test("Ctrl-C while a file is being written leaves no part of it", async () => {
    const folder = folderWith({ "zeros.raw": "" });
    truncateSync(`${folder}/zeros.raw`, 2 ** 29);
    const child = spawn(
      process.execPath,
      [BIN, "cast", "zeros.raw", "--dtype", "bf16", "--to", "tf32", "-o", "out.npy"],
      { cwd: folder },
    );
    const exited = once(child, "exit");
    while (readdirSync(folder).length === 1 && child.exitCode === null) await setTimeout(5);
    child.kill("SIGINT");
    expect([await exited, readdirSync(folder)]).toEqual([[null, "SIGINT"], ["zeros.raw"]]);
  });
});

test("a path that has a command's name is scanned as ./plan, or after scan", () => {
  const cwd = folderWith({ "plan/x.json": "[1e9]" });
  const statusOf = (...words) => run([...words, "-f", "fp16", "--check"], { cwd }).status;
  expect([statusOf("./plan"), statusOf("scan", "plan"), statusOf("plan")]).toEqual([1, 1, 2]);
});
