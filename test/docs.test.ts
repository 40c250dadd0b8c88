import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { COMMANDS } from "../src/commands/index.js";
import { folderWith } from "./support/files.js";

const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "fixtures/README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const CONSOLE_BLOCK = /(?<=```console\n).*?(?=```)/gs;
const read = (page) => readFileSync(page, "utf8");

/** Runs a block's commands in a shell, and gives the block as it should read. */
function replayed(block, cwd) {
  const commands = [...block.matchAll(/^\$ ((?:.*\\\n)*.*)$/gm)].map(([, command]) => command);
  const asTyped = `npx() { shift; "${process.execPath}" "${resolve("bin/precision-scan.js")}" "$@" 2>&1; }`;
  const outputOf = (command) =>
    spawnSync("bash", ["-c", `${asTyped}; ${command}`], { cwd, encoding: "utf8", env: { PATH: process.env.PATH } })
      .stdout;
  return commands.map((command) => `$ ${command}\n${outputOf(command)}`).join("");
}

test.skipIf(process.platform === "win32").each(PAGES.filter((page) => read(page).includes("```console")))(
  "the commands in %s print what it shows (UPDATE_DOCS=1 rewrites it)",
  (page) => {
    const cwd = folderWith();
    symlinkSync(resolve("fixtures"), join(cwd, "fixtures"));
    const real = read(page).replace(CONSOLE_BLOCK, (block) => replayed(block, cwd));
    if (process.env.UPDATE_DOCS) writeFileSync(page, real);
    expect(read(page)).toBe(real);
  },
);

test.each(PAGES)("the links in %s lead somewhere", (page) => {
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...read(page).matchAll(/\]\(([^):#]*)(?:#([^)]*))?\)/g)].filter(([, file, anchor]) => {
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("every flag is in the page on commands", async () => {
  const commands = await Promise.all(Object.values(COMMANDS).map((load) => load()));
  const flags = commands
    .flatMap((command) => Object.values(command.flags).flatMap(Object.entries))
    .filter(([, flag]) => flag.kind !== "hidden")
    .map(([syntax]) => /--\S+/.exec(syntax)[0]);
  const documented = new Set(read("docs/commands.md").match(/--[a-z][a-z\d-]*/g));
  expect(flags.filter((flag) => !documented.has(flag))).toEqual([]);
});
