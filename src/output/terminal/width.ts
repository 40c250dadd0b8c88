import stringWidth from "string-width";

/** The columns that a text takes. string-width first compiles a 10 KB pattern of every emoji, which plain text can skip. */
export function widthOf(text: string): number {
  return /^[ -~\u00b7\u2500\u2501\u221e\u2026]*$/.test(text) ? text.length : stringWidth(text);
}
