/** Keeps sources open past their member's turn. */

import { release, retain, type Source } from "../bytes/source.js";
import { sourcesOf } from "../tensor/values.js";
import type { Member } from "./reader.js";

export class Held {
  private readonly sources: Source[] = [];

  keepSource(source: Source): void {
    retain(source);
    this.sources.push(source);
  }

  keep<Kept extends Member>(member: Kept): Kept {
    for (const source of member.values ? sourcesOf(member.values) : []) this.keepSource(source);
    return member;
  }

  letGo(): void {
    for (const source of this.sources.splice(0)) release(source);
  }
}
