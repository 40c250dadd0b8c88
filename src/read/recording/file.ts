/** One rank's recording: its header, and where its lines lie. */

import type { z } from "zod";
import { CHUNK_BYTES, growing, readInto, readUpTo, type Source, slice } from "../../bytes/source.js";
import { asUtf8 } from "../../bytes/text.js";
import { isRecord } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable, quoted } from "../../support/text.js";
import type { Entry, ReadContext, Recording } from "../reader.js";
import { type Header, headerSchema, type Kind, LINES, type Line, RECORDING_VERSION } from "./format.js";
import { isConsistent, type LinePlace, parseLine } from "./results.js";

export interface ListedLine extends LinePlace {
  kind: string;
  step?: number;
}

export interface Listing {
  lines: ListedLine[];
  /** Bytes follow the last whole line: a write is under way, or was cut off. */
  isCut: boolean;
}

/** How the recorder begins a line. */
const USUAL_START = /^\{"kind":"(\w+)","step":(\d{1,15}),/;
const START_BYTES = 64;

function damaged({ text, number }: LinePlace, why: string): InputError {
  return new InputError(`${text.label} is a damaged recording: on line ${number}, ${why}.`);
}

function validated<T>(schema: z.ZodType<T>, fields: unknown, place: LinePlace): T {
  const { data, error } = schema.safeParse(fields);
  if (!error) return data;
  const [{ path, message }] = error.issues;
  throw damaged(place, printable(`${path.join(".")}: ${message}`));
}

export function isKnown(line: ListedLine): line is ListedLine & { kind: Kind } {
  return Object.hasOwn(LINES, line.kind);
}

export function checkedLine<Of extends Kind>(place: ListedLine & { kind: Of }, fields: unknown): Line<Of> {
  const line = validated<Line>(LINES[place.kind], fields, place);
  if ("step" in line && line.step !== place.step) throw damaged(place, "the step is not the one that the header has");
  const faulty = "results" in line ? line.results.find((result) => !isConsistent(result)) : undefined;
  if (faulty) throw damaged(place, `the figures of ${quoted(faulty.name)} do not agree`);
  return line as Line<Of>;
}

/** The last is what follows the last line break. */
function* piecesOf(text: Source): Generator<LinePlace> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  let start = 0;
  let number = 1;
  for (let position = 0; position < text.size; position += CHUNK_BYTES) {
    const chunk = buffer.subarray(0, Math.min(CHUNK_BYTES, text.size - position));
    readInto(text, position, chunk);
    for (let at = chunk.indexOf("\n"); at >= 0; at = chunk.indexOf("\n", at + 1)) {
      yield { text: slice(text, start, position + at - start), number: number++ };
      start = position + at + 1;
    }
    checkLimit(text.label, LIMITS.recordingLine, position + chunk.length - start);
  }
  yield { text: slice(text, start), number };
}

function startOf({ text }: LinePlace): string {
  return readUpTo(text, 0, START_BYTES).toString();
}

function* filledPiecesOf(text: Source): Generator<LinePlace> {
  for (const piece of piecesOf(text)) if (piece.text.size > START_BYTES || startOf(piece).trim() !== "") yield piece;
}

function headerOf(text: Source): Header {
  const [place] = filledPiecesOf(text);
  const fields = parseLine(place);
  if (isRecord(fields) && typeof fields.version === "number" && fields.version > RECORDING_VERSION) {
    throw new InputError(
      `${text.label} has recording version ${fields.version}, and this release reads up to version ${RECORDING_VERSION}.\nUpgrade precision-scan.`,
    );
  }
  return validated(headerSchema, fields, place);
}

/** A recording is one entry, since it is read together with its run's other ranks. */
export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const text = context.held.adopt(await asUtf8(growing(source), context));
  yield { name: "", recording: { header: headerOf(text), text } };
}

/** Only a short line, or one that another tool has rewritten, has to be parsed for this. */
function listed(place: LinePlace): ListedLine {
  const usual = USUAL_START.exec(startOf(place));
  if (usual) return { ...place, kind: usual[1], step: Number(usual[2]) };
  const fields = parseLine(place);
  if (!isRecord(fields) || typeof fields.kind !== "string") throw damaged(place, "the kind of line is missing");
  return { ...place, kind: fields.kind, step: typeof fields.step === "number" ? fields.step : undefined };
}

/** Version 1 was written whole, and its header lists its steps. */
function stepLines(places: LinePlace[], steps: number[], label: string): ListedLine[] {
  if (places.length < steps.length) {
    const missing = steps[places.length];
    throw new InputError(`${label} is cut short: step ${missing} is missing.\nCopy it again, or record again.`);
  }
  return places.map((place, index) => ({ ...place, kind: "step", step: steps.at(index) }));
}

/** Goes through the file once, for its line breaks. */
export function listLines({ header, text }: Recording): Listing {
  const [, ...places] = filledPiecesOf(text);
  if (header.version === 1) return { lines: stepLines(places, header.steps, text.label), isCut: false };
  const last = places.at(-1)?.text;
  const isCut = last !== undefined && last.offset + last.size === text.offset + text.size;
  return { lines: (isCut ? places.slice(0, -1) : places).map(listed), isCut };
}
