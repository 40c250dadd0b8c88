/** Opens a saved report. */
import { isRecord } from "../collections.js";
import { InputError } from "../errors.js";
import { parseCast } from "../numerics/casts.js";
import { parseDocument } from "../read/json/document.js";
import { decodeText } from "../read/json/encoding.js";
import { openInput, type Stdin } from "../read/open.js";
import { chunksOf, readUpTo, release, type Source } from "../read/source.js";
import { printable, quoted } from "../text.js";
import { type Report, reportSchema } from "./schema.js";

/** Node cannot hold a text of over 512 MiB, so from here on a report is read line by line. */
const LINE_BY_LINE_FROM = 2 ** 26;

function* linesOf(source: Source): Generator<string> {
  const decoder = new TextDecoder();
  let rest = "";
  for (const chunk of chunksOf(source)) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
  yield rest;
}

/** For a report laid out as we write it, with one tensor to a line. */
function parseByLines(source: Source): unknown {
  const tensors: unknown[] = [];
  const frame: string[] = [];
  let inTensors = false;
  for (const line of linesOf(source)) {
    inTensors &&= line.trimStart().startsWith("{");
    if (inTensors) tensors.push(JSON.parse(line.replace(/,\s*$/, "")));
    else frame.push(line);
    inTensors ||= line.trim() === '"tensors": [';
  }
  if (tensors.length === 0) throw new SyntaxError("the report is laid out in another way");
  return { ...JSON.parse(frame.join("\n")), tensors };
}

function parseJson(source: Source): unknown {
  const whole = (): Buffer => readUpTo(source, 0, source.size);
  try {
    return source.size < LINE_BY_LINE_FROM ? JSON.parse(decodeText(whole())) : parseByLines(source);
  } catch {
    if (source.size > 7 * LINE_BY_LINE_FROM)
      throw new InputError(`${source.label} is not a whole report as precision-scan writes it.`);
    // Slower, but it takes comments, and says where a fault is.
    return parseDocument(whole(), source.label);
  }
}

/** What the schema cannot say: that the parts agree. */
function inconsistency({ casts, tensors }: Report): string | undefined {
  const misnamed = casts.find(({ id }) => parseCast(id).id !== id);
  if (misnamed) return `${quoted(misnamed.id)} is not the id of a cast`;
  for (const { name, casts: results, histogram, nonzero, maxAbs } of tensors) {
    const missing = casts.find(
      ({ id }) => !results[id] || (results[id].error === null) !== (results[id].verdict === "overflow"),
    );
    if (missing) return `${quoted(name)} has no whole result for ${missing.id}`;
    const inHistogram = Object.values(histogram).reduce((sum, count) => sum + count, 0);
    const beyond = Object.keys(histogram).some((octave) => 2 ** (Number(octave) - 1) >= maxAbs);
    if (inHistogram !== nonzero || beyond) return `the histogram of ${quoted(name)} does not match its other figures`;
  }
  return undefined;
}

function validated(data: unknown, label: string): Report {
  const version = isRecord(data) ? data.schemaVersion : undefined;
  if (typeof version !== "number")
    throw new InputError(
      `${label} is not a precision-scan report.\nSave one with "precision-scan FILE -o report.json".`,
    );
  if (version > 1)
    throw new InputError(
      `${label} has schema version ${version}, and this release reads version 1.\nUpgrade precision-scan.`,
    );
  const { data: report, error } = reportSchema.safeParse(data);
  const fault = report
    ? inconsistency(report)
    : printable(`${error.issues[0].path.join(".")}: ${error.issues[0].message}`);
  if (!report || fault) throw new InputError(`${label} is a damaged report: ${fault}.`);
  return report;
}

export async function openReport(path: string, stdin?: Stdin): Promise<Report> {
  const source = await openInput(path, stdin, { advance: () => {} });
  try {
    const isJson = source.size === 0 || /^\s*[{/]/.test(decodeText(readUpTo(source, 0, 256)));
    return validated(isJson ? parseJson(source) : undefined, source.label);
  } finally {
    release(source);
  }
}
