/** The built command in a process of its own, under the limits that a cluster or a laptop sets. */
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";

export const BIN = resolve("bin/precision-scan.js");

/** `limit` is what `ulimit` is given, such as "-n 256". */
export function underLimit(limit, words, options) {
  const script = `ulimit ${limit} && exec "$0" "$@"`;
  return spawnSync("bash", ["-c", script, process.execPath, BIN, ...words], { encoding: "utf8", ...options });
}

/** Root may read anything, so it loads the command and then becomes nobody. */
export function unprivileged(words) {
  const script = `
    const { main } = require(${JSON.stringify(resolve("dist/cli.cjs"))});
    if (process.getuid() === 0) process.setuid(65534);
    main(process);`;
  return spawnSync(process.execPath, ["-e", script, "precision-scan", ...words], { encoding: "utf8" });
}
