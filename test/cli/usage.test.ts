import { expect, test } from "vitest";
import { parse } from "../../src/cli/parse.js";
import { COMMANDS } from "../../src/commands/index.js";
import { readJson } from "../support/files.js";
import { cli, refusal } from "../support/product.js";

test.each(Object.keys(COMMANDS))("the help of %s ends with examples that parse", async (name) => {
  const { status, stdout } = await cli([name, "--help"]);
  const examples = stdout.split("Examples:\n")[1].trimEnd().split("\n");
  expect([status, stdout]).toEqual([0, expect.stringContaining("--json")]);
  const { flags } = await COMMANDS[name]();
  for (const example of examples)
    expect((await parse(example.trim().split(" ").slice(1), 80)).spec.flags).toEqual(flags);
});

test("with no arguments the help goes to stderr, and the exit code is 2", async () => {
  expect(await cli([])).toMatchObject({ status: 2, stdout: "", stderr: expect.stringContaining("Commands") });
});

test("--version is the package's", async () => {
  expect((await cli(["--version"])).stdout).toBe(`${readJson("package.json").version}\n`);
});

test.each([
  [["fixtures/grads.npy", "--chek"], /unknown option '--chek'. Did you mean --check\?/],
  [["fixtures/grads.npy", "--scale"], /argument missing/],
  [["fixtures/grads.npy", "--threads", "0"], /--threads must be a whole number of at least 1/],
  [["fixtures/grads.npy", "--rounding", "nearest"], /The roundings are nearest-even/],
  [["fixtures/grads.npy", "--role", "gradient"], /Did you mean gradients\?/],
  [["fixtures/grads.npy", "--shape", "2"], /need --dtype/],
  [["fixtures/grads.npy", "--json", "out.json"], /--json takes no file name/],
  [["explian", "1"], /Did you mean explain\?/],
  [["cast", "fixtures/grads.npy", "-o", "x.npy"], /--to/],
])("%j is a usage error", async (words, message) => {
  expect(await refusal(words)).toMatch(message);
});

test("--quiet prints nothing but a failed gate, and --json nothing but the report on stdout", async () => {
  expect(await cli(["fixtures/grads.npy", "--quiet"])).toMatchObject({ status: 0, stdout: "", stderr: "" });
  const failed = { status: 1, stderr: expect.stringContaining("grads in FP16: check failed") };
  expect(await cli(["fixtures/grads.npy", "--quiet", "--check"])).toMatchObject({ ...failed, stdout: "" });
  expect(await cli(["fixtures/grads.npy", "--json", "--check"])).toMatchObject({
    ...failed,
    json: { gate: { passed: false } },
  });
});

test("the help opens with the three questions, and every command under one of them", async () => {
  const { stdout } = await cli(["--help"]);
  const groups = stdout.split("\n\n").filter((part) => /^.*\?\n/.test(part));
  expect(groups.map((group) => group.match(/(?<=^ {2})\w+/gm).join())).toEqual([
    "scan,trial,record,report,updates",
    "plan,cast,compare",
    "matmul,texture,explain,formats",
  ]);
});
