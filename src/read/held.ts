/** Keeps sources open past their member's turn. */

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

  keep<Kept extends { values?: Values }>(member: Kept): Kept {
    for (const source of member.values ? sourcesOf(member.values) : []) this.keepSource(source);
    return member;
  }

  letGo(): void {
    for (const source of this.sources.splice(0)) release(source);
  }
}
