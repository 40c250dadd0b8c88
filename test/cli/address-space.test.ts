import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { truncateSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { fileWith } from "../support/files.js";
import { BIN, underLimit } from "../support/limited.js";

const LIMIT = "-v 8000000";
const canRun = process.platform === "linux" && process.allowedNodeEnvironmentFlags.has("--disable-wasm-trap-handler");
const shellWords = (command) => ["-c", `ulimit ${LIMIT}; ${command}`, process.execPath, BIN];

describe.skipIf(!canRun)("under ulimit -v", () => {
  test("a scan runs on eight threads", () => {
    const path = fileWith("zeros.raw", "");
    truncateSync(path, 2 ** 28);
    const { status, stdout, stderr } = underLimit(LIMIT, [path, "--dtype", "float32", "--threads", "8", "--json"]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(JSON.parse(stdout).total.zeros).toBe(2 ** 26);
  });

  test.each(["- < fixtures/grads.npy", "<(cat fixtures/grads.npy)", "/dev/fd/5 5< fixtures/grads.npy"])(
    "%s is read, and the gate's exit code comes back",
    (input) => {
      expect(spawnSync("bash", shellWords(`"$0" "$1" -f fp16 --max-underflow 0 ${input}`)).status).toBe(1);
    },
  );

  test("a signal ends the whole command", async () => {
    const child = spawn("bash", shellWords('exec "$0" "$1" -'));
    await new Promise((written) => child.stdin.write(Buffer.alloc(2 ** 22), written));
    child.kill("SIGTERM");
    // Its streams close only when no process is left that holds them.
    expect(await once(child, "close")).toEqual([null, "SIGTERM"]);
  });
});
