import { execFileSync } from "node:child_process";

/** Workers, the kernel and the page's script are loaded from dist/, even when the tests import src/. */
export function setup() {
  execFileSync(process.execPath, ["scripts/build.js", "--no-library"], { stdio: "inherit" });
}
