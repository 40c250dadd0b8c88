/** `cast -o <file>`: the tensors in one file, each in the type that holds its cast. */

import { type FileEntry, Inputs, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { type Measured, measureEntries } from "../../measure/entries.js";
import { type Threads, withThreads } from "../../measure/threads/threads.js";
import { constantKind } from "../../model/constants.js";
import type { Cast } from "../../numerics/casts.js";
import { FP32 } from "../../numerics/formats.js";
import { keepsInf } from "../../numerics/rounder.js";
import { castWarnings } from "../../options/common.js";
import { judgingOf } from "../../options/settings.js";
import { checkOutputs, writeWhole } from "../../output/atomic.js";
import { plainlyStored, type Written } from "../../output/checkpoint/packing.js";
import type { Container } from "../../output/tensor-files/containers.js";
import { isCastable, layOut, type Placed } from "../../output/tensor-files/layout.js";
import type { Judging } from "../../report/assemble.js";
import { chooseFor } from "../../report/choice.js";
import { storedBits, unreadAmong } from "../../report/coverage.js";
import { withWindows } from "../../report/loss-scale.js";
import { roleOf } from "../../report/roles.js";
import { select } from "../../report/selection.js";
import { InputError } from "../../support/errors.js";
import { listedNames, listedWithReasons, quoted } from "../../support/text.js";
import { writtenDtype } from "../../tensor/dtypes.js";
import { countOf } from "../../tensor/values.js";
import { Notes, withStoredParts } from "./carried.js";
import { type CastResult, type Choices, figuresOf, type Job, measureChoices, nothingToCast } from "./conversion.js";
import { chunksOf, Float32Overflow } from "./encode.js";
import { conversionWarnings, losesSecondMoments, mergeWarnings, spareWarnings, unreadWarnings } from "./warnings.js";

/** Among these `auto` chooses. One that saves no bytes in the file could only lose something. */
function isWorthwhile(cast: Cast, measured: Measured): boolean {
  return 8 * writtenDtype(cast).bytes < storedBits(measured) && (measured.inf === 0 || keepsInf(cast));
}

/** The scan's own choice for each tensor, but without a loss scale, which a file has nowhere to keep. */
async function chooseAuto(
  job: Job,
  inputs: Inputs,
  selected: HeldTensor[],
  { roles, budget }: Judging,
): Promise<Choices> {
  const { casts, threads } = job;
  const { tensors } = await measureEntries(inputs, { casts, scale: 1 }, threads, selected);
  const listed = tensors.map((measured) => ({ ...measured, role: roleOf(measured, roles) }));
  const unscaled = {
    ...withWindows(select({ listed, skipped: [], casts, scale: 1, budget })),
    usableWindow: undefined,
  };
  const choices: Choices = new Map();
  for (const [index, measured] of listed.entries()) {
    const chosen = chooseFor(measured, (cast) => isWorthwhile(cast, measured), unscaled);
    if (chosen) choices.set(selected[index], { cast: chosen.cast, measured: tensors[index] });
  }
  return choices;
}

function whyNothingToCast(found: FileEntry[], constants: Placed[]): string | undefined {
  if (constants.length > 0)
    return `constants stay as stored, and it has only ${listedNames(constants)}.\nTo cast one, name it with --include`;
  if (found.some(isCastable)) return "the filters select no tensor";
  const first = found.find(isTensor);
  return first && `${quoted(first.name)} is ${first.values.dtype.name}, which has no narrower type`;
}

function refuseUnreadData(unread: Skipped[]): void {
  if (unread.length === 0) return;
  const once = [...new Map(unread.map((skipped) => [skipped.name, skipped])).values()];
  throw new InputError(
    `some data could not be read, and would be missing from the output or stay uncast: ${listedWithReasons(once)}.\n` +
      "To write the rest, pass --allow-unread.",
  );
}

export async function castToFile(job: Job, container: Container): Promise<CastResult> {
  const { path, options, casts, plan, filter, onProgress } = job;
  const { output } = options;
  const judging = await judgingOf({ role: options.role, budget: options.budget }, {});
  const notes = new Notes(container);
  const inputs = await Inputs.find([path], {
    ...job.reading,
    // The scan is the first quarter of the progress, and writing the rest.
    onProgress: (done, total) => onProgress?.(done, 4 * total),
    note: notes.take,
    selects: container.single ? filter.selects : undefined,
  });
  checkOutputs([output], [...inputs.paths(), options.plan]);
  const found = await job.holder.entriesOf(inputs);
  const { placed, notCarried } = layOut(found, container, output);
  const skipped = skippedAmong(found.filter(({ name }) => filter.selects(name)));

  const isNamed = (name: string): boolean => filter.names(name) || path.endsWith(`::${name}`);
  // `auto` and a plan choose for each tensor themselves.
  const sparesConstants = !job.isAuto && !plan && casts[0].id !== FP32.name;
  const isSpared = ({ name }: Placed): boolean => sparesConstants && constantKind(name) !== undefined && !isNamed(name);
  const castable = placed.filter(({ name, source }) => isCastable(source) && filter.selects(name));
  const toCast = new Set(castable.filter((entry) => !isSpared(entry)));
  const why = toCast.size === 0 && whyNothingToCast(found, castable);
  if (why) throw nothingToCast(job, why);
  if (!options.allowUnread) refuseUnreadData(unreadAmong([...notCarried, ...skipped]));
  const selected = [...new Set([...toCast].map(({ source }) => source))];
  if (!selected.some(({ values }) => countOf(values) > 0)) throw inputs.nothingToScan(skippedAmong(found));

  const applied = plan?.applyTo(found.filter(isCastable), filter.selects);
  if (applied?.casts.size === 0) throw nothingToCast(job, "the filters select no tensor that the plan casts");
  const choices = job.isAuto
    ? await chooseAuto(job, inputs, selected, judging)
    : await measureChoices(job, inputs, applied ? [...applied.casts] : selected.map((tensor) => [tensor, casts[0]]));
  const moments = [...choices].flatMap(([tensor, choice]) =>
    losesSecondMoments(choice) && !isNamed(tensor.name) ? tensor : [],
  );
  for (const tensor of moments) choices.delete(tensor);

  const withCasts = placed.map((entry) =>
    toCast.has(entry) ? { ...entry, cast: choices.get(entry.source)?.cast } : entry,
  );
  const entries: Written[] = container.keepsMetadata ? withStoredParts(withCasts) : withCasts;
  const figures = figuresOf(placed, entries, choices, (entry) => [plainlyStored(entry)]);
  let done = 0;
  async function* countedChunks(entry: Written, threads: Threads): AsyncGenerator<Uint8Array> {
    for await (const piece of chunksOf(entry, threads, choices.get(entry.source)?.measured.maxAbs)) {
      done += piece.length;
      onProgress?.(figures.writtenBytes + 3 * done, 4 * figures.writtenBytes);
      yield piece;
    }
  }
  /** False, with nothing written, if a scaled value is past the range of float32. */
  async function tryToWrite(threads: Threads): Promise<boolean> {
    const tensors = entries.map((entry) => ({ ...plainlyStored(entry), chunks: () => countedChunks(entry, threads) }));
    const chunks = container.chunks(tensors, notes.metadataFor(withCasts));
    try {
      await writeWhole([{ path: output, content: (write) => write(chunks) }]);
      return true;
    } catch (error) {
      if (error instanceof Float32Overflow) return false;
      throw error;
    }
  }

  const unrecorded = entries.map(plainlyStored).filter(({ dtype }) => !container.records(dtype));
  return {
    output,
    written: figures.l2Error !== null && (await withThreads(job.threads, tryToWrite)),
    warnings: [
      ...castWarnings(casts),
      ...job.inputWarnings(),
      ...(applied?.warnings ?? []),
      ...unreadWarnings(skipped, notCarried),
      ...spareWarnings(moments),
      ...conversionWarnings(choices),
      ...mergeWarnings(placed),
    ],
    ...figures,
    unrecordedDtypes: [...new Set(unrecorded.map(({ dtype }) => dtype.name))],
    notCarried: [...notCarried, ...notes.others(path)],
  };
}
