import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { relative, win32 } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { expandGlob, splitGlob } from "../../../src/inputs/files/globs.js";
import { folderWith, npy } from "../../support/files.js";
import { unprivileged } from "../../support/limited.js";
import { refusal, scan } from "../../support/product.js";

const ONE = npy(Float32Array.of(1));
const folderOf = (...names) => folderWith(Object.fromEntries(names.map((name) => [name, ONE])));
const matchesIn = async (folder, glob) =>
  (await expandGlob(`${folder}/${glob}`)).map((path) => path.slice(folder.length + 1));

// What bash gives with globstar, less the folders under `**`.
test.each([
  ["*.npy", ["a1.npy", "a2.npy", "b1.npy"]],
  [".*.npy", [".h.npy"]],
  ["a?.npy", ["a1.npy", "a2.npy"]],
  ["[!a]1.npy", ["b1.npy"]],
  ["[a-b][^2].npy", ["a1.npy", "b1.npy"]],
  ["a{1..2}.npy", ["a1.npy", "a2.npy"]],
  ["{b1,d/{x,e/y},none}.npy", ["b1.npy", "d/e/y.npy", "d/x.npy"]],
  ["*/x.npy", ["d/x.npy"]],
  ["d/*", ["d/e", "d/x.npy"]],
  ["d/**", ["d/e/y.npy", "d/x.npy"]],
  ["**/[xy].npy", ["d/e/y.npy", "d/x.npy"]],
  ["none/*.npy", []],
  ["a1.npy/*", []],
])("%s matches %j", async (glob, expected) => {
  const folder = folderOf("a1.npy", "a2.npy", "b1.npy", ".h.npy", "d/x.npy", "d/e/y.npy", ".git/x.npy");
  expect(await matchesIn(folder, glob)).toEqual(expected);
});

test
  .skipIf(process.platform === "win32")
  .each(["run (1)", "a|b", "+(a)", "@(a)", "!a", "!(a)", "a+", "^a$", '"a"', "(a", "a)"])(
  "%s stands for itself, beside a wildcard too",
  async (name) => {
    const folder = folderOf(`${name}/x.npy`, "run 1/x.npy", "a/x.npy", "aa/x.npy", "b/x.npy");
    for (const glob of [`${name}/*.npy`, `${name}*/x.npy`, `*${name}/x.npy`])
      expect(await matchesIn(folder, glob), glob).toEqual([`${name}/x.npy`]);
  },
);

test("a relative glob gives relative paths", async () => {
  const folder = relative(".", folderOf("x.npy")).replaceAll("\\", "/");
  expect(await expandGlob(`./${folder}/*.npy`)).toEqual([`${folder}/x.npy`]);
  expect(await expandGlob("package.j*")).toEqual(["package.json"]);
});

test.each([
  ["D:\\runs\\*\\x.npy", "D:/", ["runs", "*", "x.npy"]],
  ["D:*.npy", "D:", ["*.npy"]],
  ["\\\\server\\share\\**\\*.pt", "//server/share/", ["**", "*.pt"]],
])("on Windows, %s is searched from its own root", (glob, root, parts) => {
  expect(splitGlob(glob, win32)).toEqual({ root, parts });
});

describe.skipIf(process.platform !== "linux")("what cannot be seen", () => {
  function locked(folder, name, mode = 0) {
    chmodSync(folder, 0o755);
    chmodSync(`${folder}/${name}`, mode);
    onTestFinished(() => chmodSync(`${folder}/${name}`, 0o755));
    return folder;
  }

  test.each(["/*/x.npy", "/*/*.npy", "/**/x.npy", ""])("an unreadable folder under g%s is an error", (glob) => {
    expect(unprivileged([locked(folderOf("a/x.npy", "b/x.npy"), "b") + glob])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/\/b\b.*permission is denied/),
    });
  });

  test("so is a folder that can be listed and not entered", () => {
    expect(unprivileged([locked(folderOf("a/x.npy", "b/c/x.npy"), "b", 0o444)]).status).toBe(2);
  });

  test("an unreadable text file is passed over, and an unreadable file of any other name is not", () => {
    const { stdout } = unprivileged([locked(folderOf("x.npy", "notes.txt"), "notes.txt"), "--json"]);
    expect(JSON.parse(stdout).skipped).toMatchObject([{ name: "notes.txt", code: "other-file" }]);
    expect(unprivileged([locked(folderOf("x.npy", "weights"), "weights")]).status).toBe(2);
  });

  test.each([
    ["gone.npy", "*.npy"],
    ["gone.npy", "**/*.npy"],
    ["gone", "*/x.npy"],
    ["gone", "**/x.npy"],
  ])("a dangling link %s under %s is an error", async (name, glob) => {
    const folder = folderOf("x.npy", "a/x.npy");
    symlinkSync("nowhere", `${folder}/${name}`);
    expect(await refusal([`${folder}/${glob}`])).toContain(`cannot read ${folder}/${name}`);
  });

  test("a hidden dangling link and a loop stop neither a folder nor a glob", async () => {
    const folder = folderOf("a/x.npy");
    symlinkSync("nowhere", `${folder}/.#x.npy`);
    symlinkSync("..", `${folder}/a/up`);
    for (const input of [folder, `${folder}/**/*.npy`]) expect((await scan(input)).total.count).toBe(1);
  });

  test.each(["", "/*/x.npy", "/**/x.npy"])(
    "a subfolder whose name is not UTF-8 is an error under g%s",
    async (glob) => {
      const folder = folderOf("a/x.npy");
      const latin1 = Buffer.from(`${folder}/caf\xe9`, "latin1");
      mkdirSync(latin1);
      writeFileSync(Buffer.concat([latin1, Buffer.from("/x.npy")]), ONE);
      expect(await refusal([folder + glob])).toContain("its name is not UTF-8");
    },
  );
});

test("what hf download prints without --quiet is not taken for a glob", async () => {
  expect(await refusal(["\x1b[32m✓ Downloaded\x1b[0m\n  path: /models/t5"])).toContain("give that --quiet");
});
