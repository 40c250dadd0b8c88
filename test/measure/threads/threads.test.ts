import { closeSync, ftruncateSync, openSync, readFileSync, truncateSync, writeSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { scan as scanCommand } from "../../../src/commands/scan/run.js";
import { WorkerQueue } from "../../../src/measure/threads/worker-queue.js";
import { fileWith, npy } from "../../support/files.js";
import { cli, noise, scan } from "../../support/product.js";
import { bytesOf, safetensorsHeader } from "../../support/writers.js";

function largeGradients() {
  const tile = noise(100_003, 1e-4);
  const data = new Float32Array(3001 * 4099).map((_, index) => tile[index % tile.length]);
  return data.fill(70000, 9_000_000, 9_000_002);
}

test.each([
  ["float32", {}, []],
  ["a transposed tensor under scaled casts", { fortran: true }, ["-f", "nvfp4,fp8-e4m3:per-row"]],
  ["bfloat16", { descr: "<V2" }, []],
])("the report of %s is the same bytes on any number of threads", async (_, layout, flags) => {
  const path = fileWith("x.npy", npy(largeGradients(), [3001, layout.descr ? 8198 : 4099], layout));
  const sent = vi.spyOn(WorkerQueue.prototype, "run").mockClear();
  const alone = await cli([path, "--json", "--threads", "1", ...flags]);
  expect(sent).not.toHaveBeenCalled();
  for (const threads of ["2", "5"])
    expect((await cli([path, "--json", "--threads", threads, ...flags])).stdout).toBe(alone.stdout);
  expect(sent).toHaveBeenCalled();
});

test("cast writes the same bytes on any number of threads", async () => {
  const path = fileWith("x.npy", npy(largeGradients().subarray(0, 701 * 4099), [701, 4099]));
  const sent = vi.spyOn(WorkerQueue.prototype, "run").mockClear();
  const written = [];
  for (const threads of ["1", "3"]) {
    await cli(["cast", path, "--to", "int8:block-100", "-o", `${path}.raw`, "--threads", threads]);
    written.push(readFileSync(`${path}.raw`));
  }
  expect(sent.mock.calls.map(([{ name }]) => name)).toContain("encode");
  expect(written[0].length).toBe(4 * 701 * 4099);
  expect(written[0].equals(written[1])).toBe(true);
});

test("a file that shrinks under a worker is an input error", async () => {
  const path = fileWith("x.npy", npy(largeGradients()));
  await expect(
    scanCommand([path], { threads: 2 }, { onProgress: () => truncateSync(path, 1000) }),
  ).rejects.toMatchObject({ name: "InputError", message: expect.stringMatching(/changed while it was being read/) });
});

test("a tensor that lies past 4 GiB is read from the right place", async () => {
  const gap = 2 ** 32 + 64;
  const entries = {
    gap: { dtype: "U8", shape: [gap], data_offsets: [0, gap] },
    far: { dtype: "F32", shape: [2], data_offsets: [gap, gap + 8] },
  };
  const header = safetensorsHeader(JSON.stringify(entries));
  const path = fileWith("sparse.safetensors", header);
  const descriptor = openSync(path, "r+");
  ftruncateSync(descriptor, header.length + gap);
  writeSync(descriptor, bytesOf(Float32Array.of(3, 70000)), 0, 8, header.length + gap);
  closeSync(descriptor);
  expect((await scan(path)).total).toMatchObject({ count: 2, minAbs: 3, maxAbs: 70000 });
});
