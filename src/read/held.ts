/** Keeps sources open past their entry's turn. */

import { release, retain, type Source } from "../bytes/source.js";
import { Spool } from "../bytes/spool.js";
import { sourcesOf, type Values } from "../tensor/values.js";

export class Held {
  private readonly sources: Source[] = [];
  private spool?: Spool;

  /** Takes over the caller's own hold. */
  adopt(source: Source): Source {
    this.sources.push(source);
    return source;
  }

  keepSource(source: Source): void {
    this.adopt(retain(source));
  }

  keep<Kept extends { values?: Values }>(entry: Kept): Kept {
    for (const source of entry.values ? sourcesOf(entry.values) : []) this.keepSource(source);
    return entry;
  }

  /** Room for one entry's temporary copy. It takes the place of the one before. */
  scratch(label: string): Spool {
    this.spool?.discard();
    this.spool = new Spool(label);
    return this.spool;
  }

  letGo(): void {
    this.spool?.discard();
    this.spool = undefined;
    for (const source of this.sources.splice(0)) release(source);
  }
}
