/** The folder that a run records into, in which an earlier run may lie, and to which other machines may write. */

import * as fs from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { writeWhole } from "../output/atomic.js";
import { isRecord } from "../support/collections.js";
import { attempt, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";

/** Room for a header, or for an `end` line. */
const SHORT_LINE = 4096;
/** The machines of one run end within moments of each other. */
const OTHER_MACHINES_MS = 10_000;
const POLL_MS = 100;

interface Folder {
  path: string;
  /** The identities of the files that it held before the run. */
  earlier: ReadonlySet<string>;
  scratch: string;
}

interface RankFile {
  name: string;
  path: string;
  /** Its name and first line. A new run's differs, if only in its time. */
  identity: string;
  /** Undefined for version 1, or a damaged file. */
  run: unknown;
  /** NaN if the header does not say. */
  worldSize: number;
}

/** What a process would end its file with. It has no `whole` if it knows that it failed. */
interface Endings {
  whole: string | null;
  failed: string;
}

function textAt(path: string, side: "start" | "end"): string {
  const file = fs.openSync(path, "r");
  try {
    const bytes = Buffer.alloc(SHORT_LINE);
    const position = side === "start" ? 0 : Math.max(fs.fstatSync(file).size - SHORT_LINE, 0);
    return bytes.toString("utf8", 0, fs.readSync(file, bytes, 0, SHORT_LINE, position));
  } finally {
    fs.closeSync(file);
  }
}

function fieldsOf(line = ""): Record<string, unknown> {
  try {
    const fields: unknown = JSON.parse(line);
    return isRecord(fields) ? fields : {};
  } catch {
    return {};
  }
}

function endOf(path: string): Record<string, unknown> | undefined {
  const [last, rest] = textAt(path, "end").split("\n").slice(-2);
  const fields = rest === "" ? fieldsOf(last) : {};
  return fields.kind === "end" ? fields : undefined;
}

function filesIn(folder: string): RankFile[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  const recordings = names.filter((name) => /^rank-\d+\.recording\.jsonl$/.test(name));
  return recordings.map((name) => {
    const path = join(folder, name);
    const [header] = textAt(path, "start").split("\n");
    const { run, worldSize } = fieldsOf(header);
    return { name, path, identity: `${name} ${header}`, run, worldSize: Number(worldSize ?? NaN) };
  });
}

function newFiles({ path, earlier }: Folder): RankFile[] {
  return filesIn(path).filter(({ identity }) => !earlier.has(identity));
}

/** Those that are new, and those that another machine had already written for the same run. */
function filesOfRun(folder: Folder): RankFile[] {
  const runs = new Set(newFiles(folder).map(({ run, name }) => run ?? name));
  return filesIn(folder.path).filter(({ run, name }) => runs.has(run ?? name));
}

/**
 * Gives each file the ending that suits the program's exit status, and returns the folder that the run is in.
 *
 * A program that ends in its first step has no file yet. If it failed, an earlier recording stays, and the new one goes
 * only into `scratch`.
 */
async function endFiles(folder: Folder, failure: string | undefined): Promise<Folder> {
  const { earlier, scratch } = folder;
  const offers = fs.readdirSync(scratch).filter((name) => name.endsWith(".jsonl.endings"));
  const endings = new Map<string, Endings>(
    offers.map((name) => [basename(name, ".endings"), JSON.parse(fs.readFileSync(join(scratch, name), "utf8"))]),
  );
  const written = newFiles(folder).map(({ name }) => name);
  const hasFailed = failure !== undefined || [...endings.values()].some(({ whole }) => whole === null);
  const keepsEarlier = hasFailed && earlier.size > 0 && written.length === 0;
  const target = keepsEarlier ? { ...folder, path: join(scratch, "unsaved") } : folder;
  fs.mkdirSync(target.path, { recursive: true });
  for (const [name, { whole, failed }] of endings) {
    const path = join(target.path, name);
    const text = failure === undefined ? (whole ?? failed) : failed;
    if (written.includes(name)) fs.appendFileSync(path, text);
    else if (text !== "") await writeWhole([{ path, content: (write) => write([text]) }]);
  }
  if (failure === undefined) return target;
  for (const { path } of newFiles(target)) {
    const end = endOf(path);
    if (end?.failure === null) fs.appendFileSync(path, `${JSON.stringify({ ...end, failure })}\n`);
  }
  return target;
}

/** Waits a little for the ranks that ran elsewhere to write their ends. */
async function awaitOtherMachines(folder: Folder): Promise<void> {
  const isUnderWay = ({ name, path, run }: RankFile): boolean =>
    !fs.existsSync(join(folder.scratch, `${name}.claimed`)) && run !== undefined && !endOf(path);
  for (let waited = 0; waited < OTHER_MACHINES_MS; waited += POLL_MS) {
    const files = filesOfRun(folder);
    const lacksRanks = files.length < files[0]?.worldSize;
    if (!lacksRanks && !files.some(isUnderWay)) return;
    await sleep(POLL_MS);
  }
}

async function collect(opened: Folder, failure: string | undefined): Promise<string[]> {
  const folder = await endFiles(opened, failure);
  if (!failure && !folder.path.startsWith(folder.scratch)) await awaitOtherMachines(folder);
  const files = filesOfRun(folder);
  const paths = files.map(({ path }) => path);
  // The recorder removes an earlier run's further ranks with its first step, unless that was also its last.
  for (const { name, path } of filesIn(folder.path)) {
    const isBeyond = Number(/\d+/.exec(name)) >= files[0]?.worldSize;
    if (isBeyond && !paths.includes(path)) fs.rmSync(path, { force: true });
  }
  return paths;
}

/** Readies the folder. What it returns is told how the program failed, if it did, and gives the paths of the run's files. */
export function openFolder(path: string, scratch: string): (failure: string | undefined) => Promise<string[]> {
  const action = `save a recording in ${printable(path)}`;
  const earlier = attempt(action, () => {
    if (!fs.existsSync(path)) fs.mkdirSync(path, { recursive: true });
    fs.accessSync(path, fs.constants.W_OK);
    return new Set(filesIn(path).map(({ identity }) => identity));
  });
  return (failure) =>
    collect({ path, earlier, scratch }, failure).catch((error) => {
      throw systemError(error, action);
    });
}
