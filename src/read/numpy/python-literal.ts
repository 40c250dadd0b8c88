/** The Python literals of an NPY header: dicts, lists, tuples, strings, integers and booleans. */

import { LIMITS } from "../../support/limits.js";

export type Literal = string | number | boolean | null | Literal[] | Map<Literal, Literal>;

const TOKEN =
  /\s*(?:([{}()[\]:,])|[ub]?'([^'\\]*(?:\\.[^'\\]*)*)'|[ub]?"([^"\\]*(?:\\.[^"\\]*)*)"|(-?\d+)L?|(True|False|None))/y;
const CLOSERS: Record<string, string> = { "{": "}", "(": ")", "[": "]" };

/** Throws a SyntaxError that says where the text stops making sense. */
export function parseLiteral(text: string): Literal {
  let position = 0;

  function fail(): never {
    throw new SyntaxError(`it stops being a Python literal at character ${position + 1}`);
  }

  function peek(): RegExpExecArray {
    TOKEN.lastIndex = position;
    return TOKEN.exec(text) ?? fail();
  }

  function accept(punctuation: string): boolean {
    const token = peek();
    if (token[1] === punctuation) position += token[0].length;
    return token[1] === punctuation;
  }

  function container(opener: string, depth: number): Literal {
    if (depth >= LIMITS.nesting.most) {
      throw new SyntaxError(`it is over the limit of ${LIMITS.nesting.most} ${LIMITS.nesting.of}`);
    }
    const closer = CLOSERS[opener] ?? fail();
    const items: Literal[] = [];
    const entries = new Map<Literal, Literal>();
    while (!accept(closer)) {
      const item = value(depth + 1);
      if (opener !== "{") items.push(item);
      else entries.set(item, accept(":") ? value(depth + 1) : fail());
      if (!accept(",") && peek()[1] !== closer) fail();
    }
    return opener === "{" ? entries : items;
  }

  function value(depth: number): Literal {
    const [token, punctuation, singleQuoted, doubleQuoted, integer, word] = peek();
    position += token.length;
    if (punctuation) return container(punctuation, depth);
    if (word) return word === "None" ? null : word === "True";
    return integer ? Number(integer) : (singleQuoted ?? doubleQuoted);
  }

  const literal = value(0);
  return /^[\s\0]*$/.test(text.slice(position)) ? literal : fail();
}
