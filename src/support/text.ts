/** Wording shared by errors, findings and renderers. */

/** 1097728 as "1,097,728". Not `toLocaleString`, whose first call loads locale data for 10 ms. */
export function grouped(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A share as a percentage. Only nothing prints as 0%, and only everything as 100%. */
export function percent(share: number): string {
  if (share === 0 || share === 1) return `${share * 100}%`;
  if (share < 0.00001) return "<0.001%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${share < 0.01 ? Number((share * 100).toPrecision(2)) : (share * 100).toFixed(1)}%`;
}

/** "79,959 (12.2%)" */
export function countAndShare(count: number, whole: number): string {
  return count === 0 ? "0" : `${grouped(count)} (${percent(count / whole)})`;
}

/** Two significant digits, for errors and magnitudes: 6.6e-3, 1, 42, ∞. */
export function figure(value: number | null | undefined): string {
  if (value === null || value === undefined || value === Infinity) return "∞";
  const size = Math.abs(value) < 1 ? Number(Math.abs(value).toPrecision(2)) : Math.abs(value);
  if (size === 0 || (size >= 1 && size < 100)) return String(Number(value.toPrecision(2)));
  if (size >= 100 && size < 100_000) return String(Math.round(value));
  return value.toExponential(1).replace("e+", "e");
}

/** Two figures, with as many digits as it takes to tell them apart. */
export function figuresApart(left: number, right: number): [string, string] {
  if (figure(left) !== figure(right) || left === right) return [figure(left), figure(right)];
  const written = (value: number, digits: number): string =>
    String(Number(value.toPrecision(digits))).replace("e+", "e");
  let digits = 3;
  while (digits < 17 && written(left, digits) === written(right, digits)) digits++;
  return [written(left, digits), written(right, digits)];
}

/** 1,234,567,890 as "1.2B", where a table has no room for more. */
export function briefCount(count: number): string {
  if (count < 10_000) return grouped(count);
  const power = Math.min(Math.floor(Math.log10(count * 1.0005) / 3), 4);
  return `${Number((count / 1000 ** power).toPrecision(3))}${" kMBT"[power]}`;
}

/** A scale as people type it: 2^10, or 1000. */
export function scaleText(scale: number): string {
  const exponent = Math.round(Math.log2(scale));
  return scale !== 1 && 2 ** exponent === scale ? `2^${exponent}` : String(scale);
}

export function byteSize(bytes: number): string {
  const units = ["KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), units.length);
  return power < 1 ? counted(Math.ceil(bytes), "byte") : `${(bytes / 1024 ** power).toFixed(1)} ${units[power - 1]}`;
}

export function shapeText(shape: readonly number[]): string {
  return `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
}

/** "70000 at [1, 0]" */
export function valueAt({ value, index }: { value: number; index: readonly number[] }): string {
  const place = index.length > 0 ? ` at [${index.join(", ")}]` : "";
  return `${Number(value.toPrecision(7))}${place}`;
}

/** "2 values; the first is 70000 at [1, 0]" */
export function overflowText(count: number, first?: { value: number; index: readonly number[] }): string {
  return `${counted(count, "value")}${first ? `; the first is ${valueAt(first)}` : ""}`;
}

/** "a, b, c and 4 more" */
export function listed(items: readonly string[], most = 3): string {
  const shown = items.length > most ? [...items.slice(0, most), `${grouped(items.length - most)} more`] : items;
  return shown.length < 2 ? shown.join("") : `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}`;
}

export function clipped(text: string, most = 60): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** Control characters, lone surrogates, non-characters, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu;

/** As long as a path can be. Laying out a name of 1 MB takes many seconds, and nobody reads it. */
const LONGEST_PRINTED = 4096;

/** Text from a user's file, made fit to show. An absurdly long one loses its middle. */
export function printable(text: string): string {
  if (text.length <= LONGEST_PRINTED) return spelledOut(text);
  const kept = LONGEST_PRINTED / 16;
  return spelledOut(`${text.slice(0, kept)}…${text.slice(-kept)}`);
}

/** With whatever could act on a terminal or break a document spelled out. */
export function spelledOut(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/** A name from a user's file or command line, for use inside a message. */
export function quoted(text: string): string {
  return `"${printable(clipped(text, 120))}"`;
}

export function listedNames(items: readonly { name: string }[], most?: number): string {
  return listed(
    items.map(({ name }) => quoted(name)),
    most,
  );
}

export function listedWithReasons(skipped: readonly { name: string; reason: string }[], most?: number): string {
  const texts = skipped.map(({ name, reason }) => `${quoted(name)} (${printable(reason)})`);
  return listed(texts, most);
}

const SURROGATE = /[\ud800-\udfff]/;

/** Sorts as UTF-8 bytes do. The default order is by UTF-16 unit, which puts emoji before some letters. */
export function byCodePoint(left: string, right: string): number {
  if (!SURROGATE.test(left) && !SURROGATE.test(right)) return left < right ? -1 : Number(left > right);
  let index = 0;
  while (index < left.length && left.charCodeAt(index) === right.charCodeAt(index)) index++;
  return (left.codePointAt(index) ?? -1) - (right.codePointAt(index) ?? -1);
}

/** A number to at most so many digits. JSON spells NaN and the infinities as strings. */
export function digits(value: number | string | null, most: number): string {
  if (typeof value !== "number") return value?.replace("inity", "") ?? "none";
  if (Object.is(value, -0)) return "-0";
  const rounded = Number(value.toPrecision(most));
  const size = Math.abs(rounded);
  return (size !== 0 && (size < 1e-3 || size >= 1e9) ? rounded.toExponential() : String(rounded)).replace("e+", "e");
}
