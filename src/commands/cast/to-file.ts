/** `cast -o <file>`: the tensors in one file, each in the type that holds its cast. */

import { type FileEntry, Inputs, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { spansWithAmaxes } from "../../measure/amax-passes.js";
import { type Measured, measureEntries } from "../../measure/entries.js";
import { type Threads, withThreads } from "../../measure/threads/threads.js";
import { constantKind } from "../../model/constants.js";
import type { Cast } from "../../numerics/casts.js";
import { FP32 } from "../../numerics/formats.js";
import { keepsInf } from "../../numerics/rounder.js";
import { castWarnings } from "../../options/common.js";
import type { Context } from "../../options/context.js";
import { judgingOf } from "../../options/settings.js";
import { checkOutputs, writeWhole } from "../../output/atomic.js";
import type { Container, OutputTensor } from "../../output/tensor-files/containers.js";
import { isCastable, layOut, type Placed } from "../../output/tensor-files/layout.js";
import type { Judging } from "../../report/assemble.js";
import { storedBits, unreadAmong } from "../../report/coverage.js";
import { sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { listedNames, listedWithReasons, printable, quoted } from "../../support/text.js";
import { writtenDtype } from "../../tensor/dtypes.js";
import { applyPlan } from "./applied-plan.js";
import { Notes, outputMetadata, withStoredParts } from "./carried.js";
import { type Choice, type Choices, measureChoices, planAtScaleOne, pooledError } from "./conversion.js";
import { encodedChunks, Float32Overflow, storedChunks } from "./encode.js";
import type { CastOptions, Request } from "./request.js";
import { type CastResult, describe, storedBytesOf } from "./result.js";
import { conversionWarnings, losesSecondMoments, mergeWarnings, unreadWarnings } from "./warnings.js";

/** A tensor of the output, with its choice unless it stays as stored. */
type Written = Placed & { choice?: Choice };

/** Among these `auto` chooses. One that saves no bytes in the file could only lose something. */
function isWorthwhile(cast: Cast, measured: Measured): boolean {
  return 8 * writtenDtype(cast).bytes < storedBits(measured) && (measured.inf === 0 || keepsInf(cast));
}

function writtenAs({ name, source: { values }, choice }: Written): Omit<OutputTensor, "chunks"> {
  return { name, dtype: choice ? writtenDtype(choice.cast) : values.dtype, shape: values.shape };
}

function outputTensor(entry: Written, threads: Threads, onBytes: (bytes: number) => void): OutputTensor {
  const { source, choice } = entry;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const job = { casts: choice ? [choice.cast] : [], scale: 1 };
    const spans = await spansWithAmaxes(source.values, job.casts, threads, choice?.measured.maxAbs);
    for await (const piece of choice ? encodedChunks(spans, choice.cast, threads) : storedChunks(spans)) {
      onBytes(piece.length);
      yield piece;
    }
  }
  return { ...writtenAs(entry), chunks };
}

/** False, with nothing written, if a scaled value is past the range of float32. */
async function tryToWrite(path: string, chunks: ReturnType<Container["chunks"]>): Promise<boolean> {
  try {
    await writeWhole([{ path, content: (write) => write(chunks) }]);
    return true;
  } catch (error) {
    if (error instanceof Float32Overflow) return false;
    throw error;
  }
}

function refuseUnreadData(unread: Skipped[]): void {
  if (unread.length === 0) return;
  const once = [...new Map(unread.map((skipped) => [skipped.name, skipped])).values()];
  throw new InputError(
    `some data could not be read, and would be missing from the output or stay uncast: ${listedWithReasons(once)}.\n` +
      "To write the rest, pass --allow-unread.",
  );
}

/** `auto` and a plan choose for each tensor themselves. */
function sparesConstant(name: string, { casts, isAuto, plan }: Request): boolean {
  return !isAuto && !plan && casts[0].id !== FP32.name && constantKind(name) !== undefined;
}

function spareWarnings(moments: HeldTensor[]): Warning[] {
  const message = `kept as stored, since some of Adam's second moments would become zero: ${listedNames(moments)}. To cast one, name it with --include.`;
  return moments.length > 0 ? [{ file: null, code: "second-moment-underflow", message }] : [];
}

function refuseNothingToCast(path: string, found: FileEntry[], constants: Placed[]): void {
  if (constants.length > 0) {
    throw new InputError(
      `nothing to cast in ${printable(path)}: constants stay as stored, and it has only ${listedNames(constants)}.\n` +
        "To cast one, name it with --include.",
    );
  }
  const first = found.find(isTensor);
  if (!first) return;
  const why = found.some(isCastable)
    ? "the filters select no tensor"
    : `${quoted(first.name)} is ${first.values.dtype.name}, which has no narrower type`;
  throw new InputError(`nothing to cast in ${printable(path)}: ${why}.`);
}

/** Measures the tensors under every cast asked for, and gives each the one that it is to get. */
async function choose(
  inputs: Inputs,
  selected: HeldTensor[],
  others: FileEntry[],
  { casts, isAuto }: Request,
  judging: Judging,
  threads: number | undefined,
): Promise<Choices> {
  const { tensors: measurements } = await measureEntries(inputs, { casts, scale: 1 }, threads, [
    ...selected,
    ...others,
  ]);
  const chosen = isAuto ? planAtScaleOne(measurements, casts, judging, isWorthwhile) : selected.map(() => casts[0]);
  return new Map(
    chosen.flatMap((cast, index) => (cast ? [[selected[index], { cast, measured: measurements[index] }]] : [])),
  );
}

export async function castToFile(
  path: string,
  container: Container,
  request: Request,
  options: CastOptions,
  { holder, reading, filter, threads, onProgress, inputWarnings }: Context,
): Promise<CastResult> {
  const { output } = options;
  const judging = await judgingOf({ role: options.role, budget: options.budget }, {});
  const notes = new Notes(container);
  const inputs = await Inputs.find([path], {
    ...reading,
    // The scan is the first quarter of the progress, and writing the rest.
    onProgress: (done, total) => onProgress?.(done, 4 * total),
    note: notes.take,
    selects: container.single ? filter.selects : undefined,
  });
  checkOutputs([output], [...inputs.paths(), options.plan]);

  const found = await holder.entriesOf(inputs);
  const { placed, notCarried } = layOut(found, container, output);
  const wanted = found.filter(({ name }) => filter.selects(name));
  const unread = unreadWarnings(skippedAmong(wanted), notCarried);
  const isNamed = (name: string): boolean => filter.names(name) || path.endsWith(`::${name}`);
  const castable = placed.filter(({ name, source }) => isCastable(source) && filter.selects(name));
  const constants = new Set(castable.filter(({ name }) => sparesConstant(name, request) && !isNamed(name)));
  const toCast = new Set(castable.filter((entry) => !constants.has(entry)));
  const selected = [...new Set([...toCast].map(({ source }) => source))];
  if (selected.length === 0) refuseNothingToCast(path, found, [...constants]);
  if (!options.allowUnread) refuseUnreadData(unreadAmong([...notCarried, ...skippedAmong(wanted)]));
  const others = found.filter((entry) => !isTensor(entry));
  const applied = request.plan && applyPlan(request.plan, found.filter(isCastable), filter.selects);
  if (applied?.casts.size === 0)
    throw new InputError(`nothing to cast in ${printable(path)}: the filters select no tensor that the plan casts.`);
  const choices = applied
    ? await measureChoices(inputs, applied.casts, threads)
    : await choose(inputs, selected, others, request, judging, threads);
  const moments = [...choices]
    .filter(([{ name }, choice]) => losesSecondMoments(choice) && !isNamed(name))
    .map(([tensor]) => tensor);
  for (const tensor of moments) choices.delete(tensor);

  const choiceOf = (entry: Placed): Choice | undefined => (toCast.has(entry) ? choices.get(entry.source) : undefined);
  const isCast = (entry: Placed): boolean => choiceOf(entry) !== undefined;
  const carried = container.keepsMetadata ? withStoredParts(placed, isCast) : placed;
  const entries = carried.map((entry): Written => ({ ...entry, choice: choiceOf(entry) }));
  const metadata = outputMetadata(notes.metadata, placed, isCast);
  const tensors = entries.map((entry) => describe(entry, entry.choice, [writtenAs(entry)]));
  const writtenBytes = sumOf(tensors, (tensor) => tensor.writtenBytes);
  let done = 0;
  const onBytes = (bytes: number): void => {
    done += bytes;
    onProgress?.(writtenBytes + 3 * done, 4 * writtenBytes);
  };
  const write = (writers: Threads): Promise<boolean> => {
    const outputs = entries.map((entry) => outputTensor(entry, writers, onBytes));
    return tryToWrite(output, container.chunks(outputs, metadata));
  };
  const l2Error = pooledError(choices);
  const written = l2Error !== null && (await withThreads(threads, write));

  const unrecorded = entries.map(writtenAs).filter(({ dtype }) => !container.records(dtype));
  return {
    output,
    written,
    warnings: [
      ...castWarnings(request.casts),
      ...inputWarnings(),
      ...(applied?.warnings ?? []),
      ...unread,
      ...spareWarnings(moments),
      ...conversionWarnings(choices),
      ...mergeWarnings(placed),
    ],
    tensors,
    storedBytes: storedBytesOf(placed),
    writtenBytes,
    l2Error,
    unrecordedDtypes: [...new Set(unrecorded.map(({ dtype }) => dtype.name))],
    notCarried: [...notCarried, ...notes.others(path)],
  };
}
