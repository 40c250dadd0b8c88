/** The folder that a run records into, in which an earlier run may lie, and to which other machines may write. */
import {
  appendFileSync,
  closeSync,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
} from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { writeWhole } from "../output/atomic.js";
import { isRecord } from "../support/collections.js";

/** Room for a header, or for an `end` line. */
const SHORT_LINE = 4096;
/** The machines of one run end within moments of each other. */
const OTHER_MACHINES_MS = 10_000;
const POLL_MS = 100;

/** Each file's first line, by its name. A new run's differs, if only in its time. */
export type Headers = ReadonlyMap<string, string>;

/** What a process would end its file with. It has no `whole` if it knows that it failed. */
interface Endings {
  whole: string | null;
  failed: string;
}

function textAt(path: string, side: "start" | "end"): string {
  const file = openSync(path, "r");
  try {
    const bytes = Buffer.alloc(SHORT_LINE);
    const position = side === "start" ? 0 : Math.max(fstatSync(file).size - SHORT_LINE, 0);
    return bytes.toString("utf8", 0, readSync(file, bytes, 0, SHORT_LINE, position));
  } finally {
    closeSync(file);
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

export function headersIn(folder: string): Headers {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const recordings = names.filter((name) => /^rank-\d+\.recording\.jsonl$/.test(name));
  return new Map(recordings.map((name) => [name, textAt(join(folder, name), "start").split("\n")[0]]));
}

function newSince(earlier: Headers, now: Headers): string[] {
  return [...now.keys()].filter((name) => now.get(name) !== earlier.get(name));
}

/** Those that are new, and those that another machine had already written for the same run. */
export function filesOfRun(folder: string, earlier: Headers): string[] {
  const now = headersIn(folder);
  const runOf = (name: string): unknown => fieldsOf(now.get(name)).run ?? name;
  const runs = new Set(newSince(earlier, now).map(runOf));
  return [...now.keys()].filter((name) => runs.has(runOf(name))).map((name) => join(folder, name));
}

/**
 * Gives each file the ending that suits the program's exit status, and returns the folder that the run is in.
 *
 * A program that ends in its first step has no file yet. If it failed, an earlier recording stays, and the new one goes
 * only into `scratch`.
 */
export async function endFiles(folder: string, earlier: Headers, scratch: string, failure?: string): Promise<string> {
  const offers = readdirSync(scratch).filter((name) => name.endsWith(".jsonl.endings"));
  const endings = new Map<string, Endings>(
    offers.map((name) => [name.slice(0, -".endings".length), JSON.parse(readFileSync(join(scratch, name), "utf8"))]),
  );
  const written = newSince(earlier, headersIn(folder));
  const hasFailed = failure !== undefined || [...endings.values()].some(({ whole }) => whole === null);
  const target = hasFailed && earlier.size > 0 && written.length === 0 ? join(scratch, "unsaved") : folder;
  mkdirSync(target, { recursive: true });
  for (const [name, { whole, failed }] of endings) {
    const text = failure === undefined ? (whole ?? failed) : failed;
    if (written.includes(name)) appendFileSync(join(target, name), text);
    else if (text !== "") await writeWhole([{ path: join(target, name), content: (write) => write([text]) }]);
  }
  if (failure === undefined) return target;
  for (const name of newSince(earlier, headersIn(target))) {
    const end = endOf(join(target, name));
    if (end?.failure === null) appendFileSync(join(target, name), `${JSON.stringify({ ...end, failure })}\n`);
  }
  return target;
}

/** The recorder does this with its first step, unless that was also its last. */
export function removeStaleRanks(folder: string, files: readonly string[]): void {
  const headers = headersIn(folder);
  const { worldSize } = headerOf(files[0]);
  for (const name of headers.keys()) {
    const isBeyond = typeof worldSize === "number" && Number(/\d+/.exec(name)) >= worldSize;
    if (isBeyond && !files.includes(join(folder, name))) rmSync(join(folder, name), { force: true });
  }
}

function headerOf(path: string): Record<string, unknown> {
  return fieldsOf(textAt(path, "start").split("\n")[0]);
}

/** Waits a little for the ranks that ran elsewhere to write their ends. */
export async function awaitOtherMachines(folder: string, earlier: Headers, scratch: string): Promise<void> {
  const isElsewhere = (path: string): boolean => !existsSync(join(scratch, `${basename(path)}.claimed`));
  const isUnderWay = (path: string): boolean => isElsewhere(path) && "run" in headerOf(path) && !endOf(path);
  for (let waited = 0; waited < OTHER_MACHINES_MS; waited += POLL_MS) {
    const files = filesOfRun(folder, earlier);
    const lacksRanks = files.length > 0 && files.length < Number(headerOf(files[0]).worldSize);
    if (!lacksRanks && !files.some(isUnderWay)) return;
    await sleep(POLL_MS);
  }
}
