/** Keeps sources open past their entry's turn. */

import { release, retain, type Source } from "../bytes/source.js";
import { sourcesOf, type Values } from "../tensor/values.js";

export class Held {
  private readonly sources: Source[] = [];

  /** Takes over the caller's own hold. */
  adopt(source: Source): Source {
    this.sources.push(source);
    return source;
  }

  keepSource(source: Source): void {
    retain(source);
    this.sources.push(source);
  }

  keep<Kept extends { values?: Values }>(entry: Kept): Kept {
    for (const source of entry.values ? sourcesOf(entry.values) : []) this.keepSource(source);
    return entry;
  }

  letGo(): void {
    for (const source of this.sources.splice(0)) release(source);
  }
}
