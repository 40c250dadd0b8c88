/** What a reader of one kind of container is given, and what it gives. */

import type { Source } from "../bytes/source.js";
import type { ZipContext, ZipMember } from "../bytes/zip.js";
import type { Dtype } from "../tensor/dtypes.js";
import type { Values } from "../tensor/values.js";
import type { Recorded } from "./recording/format.js";
import { type Skip, skip } from "./skips.js";

/** One member of a container. Its source stays open until the next member is asked for; `retain` keeps it longer. */
export interface Member {
  /** Dotted. Empty for a file's lone array. */
  name: string;
  /** Absent when the member has no values that we can address. */
  values?: Values;
  /** In place of values, what a recording kept of a result: one summary for each step that has it. */
  recorded?: Recorded[];
  /** Why the member is not scanned. */
  skip?: Skip;
  /** The name of the earlier member that this one is tied to. */
  aliasOf?: string;
  /** The quantised weight that this scale or setting belongs to. */
  partOf?: string;
  /** Set when the container does not keep the order in which its members were given. */
  unordered?: boolean;
}

export interface RawLayout {
  dtype?: Dtype;
  shape?: number[];
  offset?: number;
}

export type Scalar = number | string | boolean;

export interface ReadContext extends RawLayout, ZipContext {
  /** The file's own name, without its folder. */
  fileName: string;
  /** Codes and scales are wanted as tensors of their own. */
  asStored?: boolean;
  /** A file in this one's folder or below it, if it is there. A path that leads out is refused. The caller releases it. */
  openSibling(relativePath: string): Source | undefined;
  /** Whether the caller will use a member. A reader may save itself work on the others. */
  wants(name: string): boolean;
  warn(code: string, message: string): void;
  /** Is told of the lone numbers and strings among the tensors, such as an optimizer's learning rate. */
  note?(name: string, value: Scalar): void;
}

export type Members = AsyncIterable<Member> | Iterable<Member>;

/** The reader of a kind of zip, which is told by the names of its members. */
export interface ZipReader {
  takes: "zip";
  recognises(names: string[]): boolean;
  read(archive: Source, members: ZipMember[], context: ReadContext): Members;
}

/** The files that make one container together, by their paths from the folder of the one that was asked. */
export interface Parts {
  /** The name of the file that is read for all of them, when that is another one in the same folder. */
  lead?: string;
  /** Those that the lead opens. They are not inputs of their own, and no output may replace them. */
  others: string[];
}

export interface Reader {
  takes: "file";
  /** What the user calls such a file. */
  kind: string;
  /** A file with one of these is meant to be of this kind, whatever it holds. */
  extensions: string[];
  /** `head` is the start of the file. */
  recognises(head: Buffer): boolean;
  /** Whether a file with one of the extensions is read though not recognised. The reader can then tell what is wrong. */
  resembles?(head: Buffer): boolean;
  /** Whether a raw dump could start like this by chance. */
  guessed?(head: Buffer): boolean;
  /** For a kind whose container can be several files. Gives nothing when this file is all of it. */
  parts?(
    source: Source,
    fileName: string,
    openSibling: ReadContext["openSibling"],
  ): Promise<Parts | undefined> | Parts | undefined;
  read(source: Source, context: ReadContext): Members;
}

export function dotted(prefix: string, key: string | number): string {
  return prefix === "" ? String(key) : `${prefix}.${key}`;
}

export function aliasMember(name: string, aliasOf: string): Member {
  return { name, aliasOf, skip: skip("alias", `alias of ${aliasOf}`) };
}
