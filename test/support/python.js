/** The Python that the recorder's tests use: PYTHON, or else python3. */
import { execFile, spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";

export const PYTHON = process.env.PYTHON ?? "python3";

const FINDS_LIBRARIES = "from importlib.util import find_spec; assert find_spec('torch') and find_spec('transformers')";

/** With REQUIRE_TORCH set, their absence fails the tests and does not skip them. */
export const lacksTorch = !process.env.REQUIRE_TORCH && spawnSync(PYTHON, ["-c", FINDS_LIBRARIES]).status !== 0;

/** Test files run side by side, so each program gets one thread. */
export const PYTHON_ENV = { ...process.env, OMP_NUM_THREADS: "1", PYTHONPATH: resolve("fixtures/make") };

export function runPython(...args) {
  return promisify(execFile)(PYTHON, args, { env: PYTHON_ENV });
}
