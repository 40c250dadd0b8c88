/** A whole JSON document as values, read a token at a time: Node cannot hold a text of over 512 MiB. */

import type { Source } from "../../bytes/source.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { CLOSE_LIST, CLOSE_OBJECT, END, OPEN_LIST, OPEN_OBJECT, QUOTE, Scanner } from "./scanner.js";

/** `text` is in UTF-8, without a mark. */
export function readDocument(text: Source): unknown {
  const scanner = new Scanner(text);

  function value(depth: number): unknown {
    checkLimit(text.label, LIMITS.nesting, depth);
    if (scanner.accept(OPEN_LIST)) return items(CLOSE_LIST, () => value(depth + 1));
    if (scanner.accept(OPEN_OBJECT))
      return Object.fromEntries(items(CLOSE_OBJECT, () => [scanner.key(), value(depth + 1)]));
    return scanner.peek() === QUOTE ? scanner.string(true) : scanner.literal();
  }

  function items<Item>(closer: number, item: () => Item): Item[] {
    const found: Item[] = [];
    while (!scanner.accept(closer)) {
      found.push(item());
      scanner.endItem(closer);
    }
    return found;
  }

  const document = value(0);
  return scanner.peek() === END ? document : scanner.fail("the end of the file");
}
