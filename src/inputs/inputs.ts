/** Walks every input, and gives each selected entry with the file that it came from. */

import { basename } from "node:path";
import { checkCrc } from "../bytes/crc.js";
import { STDIN, type Stdin } from "../bytes/files.js";
import type { Source } from "../bytes/source.js";
import { SHARD_EXTENSION } from "../read/distributed/file-names.js";
import { Held } from "../read/held.js";
import { extensionOf, identify, isReadable, unreadable } from "../read/identify.js";
import { headOf } from "../read/magic.js";
import type { Entry, RawLayout, ReadContext } from "../read/reader.js";
import type { Readable } from "../read/signatures.js";
import { type Skip, skip } from "../read/skips.js";
import { sumOf } from "../support/collections.js";
import { InputError, type Warning } from "../support/errors.js";
import { checkLimit, LIMITS } from "../support/limits.js";
import { didYouMean } from "../support/suggestions.js";
import { counted, listed, printable, quoted } from "../support/text.js";
import { isInteger } from "../tensor/dtypes.js";
import type { ArrayInput } from "./array-input.js";
import { siblingsOf } from "./files/parts.js";
import { expandPaths, type InputFile, type Pick } from "./files/paths.js";
import { valuesOfArray } from "./in-memory.js";
import { interpret } from "./interpret.js";
import { distinctNames, IN_MEMORY, stemOf } from "./naming.js";
import { openInput } from "./open.js";
import { join, scalesGuard } from "./quantised/join.js";

export type Input = string | ArrayInput;

export interface ReadOptions extends RawLayout {
  /** Whether a name passes `--include` and `--exclude`. */
  selects?(name: string): boolean;
  asStored?: boolean;
  /** What to call a file in a report, if not by its path. */
  shownAs?(path: string): string;
  stdin?: Stdin;
  /** The files that will be written. To find that one is read as well is an error. */
  outputs?: readonly string[];
  note?: ReadContext["note"];
  /** Is told how many of the inputs' bytes have been dealt with. */
  onProgress?(done: number, total: number): void;
}

export interface FileEntry extends Entry {
  file: string;
}

export interface RecordingEntry extends FileEntry {
  recording: NonNullable<Entry["recording"]>;
  /** Whether the filters let one of its results through. */
  admits(name: string): boolean;
}

function refuseRecording({ file }: RecordingEntry): void {
  throw new InputError(`${printable(file)} is a recording, which has summaries and no values.\nOnly scan reads one.`);
}

/** Whether the picks, if there are any, let a tensor through. Those that name it are then known to be there. */
function isPicked(name: string, picks: Pick[] | undefined): boolean {
  const own = picks?.filter((pick) => pick.name === name);
  for (const pick of own ?? []) pick.isFound = true;
  return own?.length !== 0;
}

function kindOf(source: Source, extension: string, context: ReadContext): Readable {
  // A rank that has nothing to save leaves an empty shard.
  if (source.size === 0 && extension !== SHARD_EXTENSION)
    throw new InputError(`${source.label} is empty.\nWas it still being written?`);
  const head = headOf(source);
  const kind = identify(head, extension, context);
  if (!isReadable(kind)) throw unreadable(source.label, head, extension, kind);
  if (kind.id !== "raw" && (context.shape || context.offset !== undefined))
    context.warn("not-raw", "--shape and --offset are for raw dumps, and this file describes itself.");
  return kind;
}

export class Inputs {
  readonly warnings: Warning[] = [];
  /** How many entries the filters left out. */
  excluded = 0;
  /** A few of their names, for a message. */
  readonly excludedNames: string[] = [];
  /** The names in a recording are known only once its run is read. Whoever does that calls `exclude` and `checkPicks`. */
  hasRecordings = false;
  readonly totalBytes: number;
  private doneBytes = 0;
  private readonly counts = { tensors: 0, others: 0, characters: 0 };
  /** What to say if nothing else is found. */
  private readonly hints: { foreign?: string; dtype?: string } = {};
  private checkLater: ReadContext["checkLater"];

  private constructor(
    private readonly files: InputFile[],
    private readonly arrays: ArrayInput[],
    private readonly options: ReadOptions,
  ) {
    this.totalBytes = sumOf(files, ({ size }) => size);
  }

  static async find(inputs: readonly Input[], options: ReadOptions): Promise<Inputs> {
    if (inputs.length === 0) throw new InputError("nothing to scan: no input is given.");
    if (!options.dtype && (options.shape || options.offset !== undefined)) {
      throw new InputError("--shape and --offset describe a raw dump, and need --dtype.");
    }
    const paths = inputs.filter((input) => typeof input === "string");
    const arrays = inputs.filter((input) => typeof input !== "string");
    return new Inputs(await expandPaths(paths, options), arrays, options);
  }

  /** The files that are read, which no output may replace. */
  paths(): string[] {
    return this.files.flatMap(({ path, skip, index, parts = [] }) => (skip ? [] : [path, index ?? [], parts].flat()));
  }

  /** Counts bytes of `source` as dealt with. A temporary copy was counted while it was made. */
  advance(source: Source, bytes: number): void {
    if (source.spooled) return;
    this.doneBytes += bytes;
    this.options.onProgress?.(Math.min(this.doneBytes, this.totalBytes), this.totalBytes);
  }

  /** Checks the CRCs of the entries that `work` opens only once it is done, since it sums most of them as it reads. */
  async checkingCrcsAfter(work: () => Promise<void>): Promise<void> {
    const held = new Held();
    const checks: [entry: Source, crc: number][] = [];
    this.checkLater = (entry, crc) => {
      held.keepSource(entry);
      checks.push([entry, crc]);
    };
    try {
      await work();
      for (const [entry, crc] of checks) checkCrc(entry, crc);
    } finally {
      this.checkLater = undefined;
      held.letGo();
    }
  }

  private contextFor(file: string, wants: ReadContext["wants"]): ReadContext {
    const { options, checkLater } = this;
    const held = new Held();
    const warned = new Set<string>();
    const warn = (code: string, message: string): void => {
      if (!warned.has(message)) this.warnings.push({ file, code, message });
      warned.add(message);
    };
    const siblings = siblingsOf(file, held, options.outputs);
    return { ...options, ...siblings, checkLater, wants, warn, join, held, advance: this.advance.bind(this) };
  }

  exclude(name: string): void {
    if (this.excluded++ < 1000) this.excludedNames.push(name);
  }

  /** Gives what filters a file's entries, names them apart, and holds them to the limits. */
  private admitting(
    file: string,
    context: ReadContext,
    picks?: Pick[],
  ): (entry: Entry, lone: boolean) => FileEntry | undefined {
    const { counts } = this;
    const label = printable(file);
    const distinct = distinctNames();
    return (entry, lone) => {
      const name = distinct(entry.name);
      counts.characters += entry.name.length;
      checkLimit(label, LIMITS.names, counts.characters);
      if (!context.wants(entry.name) || !isPicked(name, picks)) {
        this.exclude(name);
        return undefined;
      }
      if (name !== entry.name)
        context.warn("repeated-name", "some names come more than once. The later ones end in #2, #3 and so on.");
      const interpreted = interpret(entry, lone, context);
      checkLimit("the input", LIMITS.tensors, interpreted.skip ? ++counts.others : ++counts.tensors);
      const stored = interpreted.skip?.code === "not-floating" ? entry.values?.dtype : undefined;
      if (stored && isInteger(stored) && stored.bytes <= 2)
        this.hints.dtype = "If those integers are the bits of a float type, pass --dtype.";
      // A new key after a spread is several times as slow as one before it.
      return { file, ...interpreted, name };
    };
  }

  private async *entriesOf({ path, picks }: InputFile, takeRecording = refuseRecording): AsyncGenerator<FileEntry> {
    const { selects = () => true, shownAs, stdin, dtype } = this.options;
    const stem = stemOf(path);
    // A reader knows a repeated name without its number.
    const picked = picks?.flatMap(({ name }) => [name, name.replace(/#\d+$/, "")]);
    const wants = (name: string): boolean => selects(name || stem) && (picked?.includes(name || stem) ?? true);
    const file = shownAs?.(path) ?? path;
    const context = this.contextFor(file, wants);
    const admit = this.admitting(file, context, picks);
    const guard = context.asStored ? undefined : scalesGuard();
    try {
      const source = context.held.adopt(await openInput(path, stdin, context));
      const kind = kindOf(source, extensionOf(path), context);
      let isEmpty = true;
      let usesDtype = kind.id === "raw";
      for await (const given of (await kind.load()).read(source, context)) {
        isEmpty = false;
        if (given.recording) {
          this.hasRecordings = true;
          const admits = (name: string): boolean => wants(name) && isPicked(name, picks);
          takeRecording({ file, name: basename(file), recording: given.recording, admits });
          continue;
        }
        const guarded = guard?.(given) ?? given;
        const entry = given.name ? admit(guarded, false) : admit({ ...guarded, name: stem }, kind.id === "npy");
        if (!entry) continue;
        usesDtype ||= entry.values?.dtype === dtype;
        yield entry;
      }
      if (isEmpty) yield { file: path, name: basename(path), skip: skip("other-file", "no tensors in the file") };
      else if (dtype && !usesDtype) {
        context.warn(
          "dtype-unused",
          "--dtype changes nothing here: it says how bits are stored. To choose the formats to simulate, use -f.",
        );
      }
    } finally {
      context.held.letGo();
    }
  }

  checkPicks(): void {
    const pick = this.files.flatMap(({ picks }) => picks ?? []).find(({ isFound }) => !isFound);
    if (!pick) return;
    const { excludedNames: names } = this;
    const has = names.length > 0 ? `\nIt has ${listed(names.map(quoted), 8)}.` : "";
    throw new InputError(
      `${printable(pick.file)} has no tensor named ${quoted(pick.name)}.${didYouMean(pick.name, names)}${has}`,
    );
  }

  /** An entry's source stays open until the next one is asked for. A recording has no values, and comes apart. */
  async *entries(takeRecording = refuseRecording): AsyncGenerator<FileEntry> {
    const { selects = () => true } = this.options;
    for (const file of this.files) {
      const { path, name, skip, picks, hint } = file;
      if (!skip) yield* this.entriesOf(file, takeRecording);
      else if (picks) continue;
      // The filters choose among tensors, and an unread file stands for some.
      else if (name !== undefined && !selects(name)) this.exclude(name);
      else {
        this.hints.foreign ??= hint;
        yield { file: path, name: name ?? basename(path), skip };
      }
    }
    if (!this.hasRecordings) this.checkPicks();
    const admit = this.admitting(IN_MEMORY, this.contextFor(IN_MEMORY, selects));
    for (const array of this.arrays) {
      const entry = admit({ values: valuesOfArray(array), name: array.name }, this.arrays.length === 1);
      if (entry) yield entry;
    }
  }

  /** The error for inputs in which no value was found. */
  nothingToScan(skipped: readonly { name: string; reason: string }[]): InputError {
    const paths = this.files
      .filter(({ skip }) => !skip)
      .map(({ path }) => (path === STDIN ? "standard input" : printable(this.options.shownAs?.(path) ?? path)));
    const reasons = skipped.map(({ name, reason }) => `${printable(name)} (${printable(reason)})`);
    const subject = this.excluded > 0 ? "the selection leaves" : "there are";
    const which = skipped.length > 0 ? "values that can be read" : "values";
    const lines = [`nothing to scan: ${subject} no floating-point ${which} in ${listed(paths) || "the input"}.`];
    if (this.counts.tensors > 0) lines.push("Every floating-point tensor there is empty: it has 0 values.");
    if (this.excluded > 0) {
      const names = listed(this.excludedNames.map(quoted), 5);
      lines.push(`The filters left out ${counted(this.excluded, "tensor")}: ${names}.`);
    }
    if (reasons.length > 0) lines.push(`Passed over: ${listed(reasons, 5)}.`);
    for (const hint of [this.hints.foreign, this.hints.dtype]) if (hint) lines.push(hint);
    return new InputError(lines.join("\n"));
  }
}

/** An older report's entries have no code. */
export interface Skipped extends Omit<Skip, "code"> {
  file: string;
  name: string;
  code?: string;
}

export function skippedAmong(entries: readonly FileEntry[]): Skipped[] {
  return entries.flatMap(({ file, name, skip }) => (skip ? { file, name, ...skip } : []));
}
