/** The recordings in fixtures/trials, and variations on them. */
import { readFileSync } from "node:fs";
import { folderWith } from "./files.js";
import { cli } from "./product.js";

export const RANK_FILE = "rank-0.recording.jsonl";

export function trialPath(name) {
  return `fixtures/trials/${name}`;
}

export function linesOf(name) {
  return readFileSync(`${trialPath(name)}/${RANK_FILE}`, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

export function folderOf(lines) {
  return folderWith({ [RANK_FILE]: lines.map((line) => `${JSON.stringify(line)}\n`).join("") });
}

/** A folder with the trial, after `change` has had each of its replay lines. */
export function changed(name, change) {
  const lines = linesOf(name);
  for (const line of lines.filter(({ kind }) => kind === "replay")) change(line, byId(line.recipes));
  return folderOf(lines);
}

export function byId(recipes) {
  return Object.fromEntries(recipes.map((recipe) => [recipe.id, recipe]));
}

export async function judged(path, ...flags) {
  const { status, json } = await cli([path, "--json", ...flags]);
  const verdicts = json.trial.recipes.map(({ verdict }) => verdict).join(" ");
  return { status, report: json, trial: json.trial, recipes: byId(json.trial.recipes), verdicts };
}

/** What the terminal shows, with its lines joined again. */
export async function said(...words) {
  return (await cli(words)).stdout.replace(/\s+/g, " ");
}
