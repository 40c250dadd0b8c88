import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { shellLine, shellLines } from "../../src/output/shell.js";

test.skipIf(process.platform === "win32")("bash reads a printed command back as the words that it was", () => {
  const words = ["a b", "it's", "$(id)", "*.weight", "", "two\nlines \\ '\u001b[31m", "naïve\u202e", "--x=1"];
  const command = ["printf", "%s\\0", ...words];
  for (const text of [shellLine(command), shellLines(command, 30).join("\n")]) {
    expect(execFileSync("bash", ["-c", text], { encoding: "utf8" }).split("\0")).toEqual([...words, ""]);
    expect(text).not.toContain("\u001b");
  }
});
