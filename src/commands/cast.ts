import { extname } from "node:path";
import { filterOf } from "../inputs/filter.js";
import { Inputs } from "../inputs/inputs.js";
import { holding, isTensor } from "../inputs/open-tensors.js";
import { type Measured, measureMembers } from "../measure/members.js";
import { spansOf } from "../measure/spans.js";
import { spansWithPeaks } from "../measure/tensor.js";
import { Threads } from "../measure/threads/threads.js";
import { type Cast, parseCast } from "../numerics/casts.js";
import { keepsInf } from "../numerics/rounder.js";
import { METADATA_KEY } from "../read/safetensors/header.js";
import { storedBits } from "../report/coverage.js";
import { sumOf } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { listed, printable, quoted } from "../support/text.js";
import { denseBytes } from "../tensor/dense.js";
import { storedBytes } from "../tensor/values.js";
import { checkOutputs, writeWhole } from "../write/atomic.js";
import { outputMetadata, withStoredParts } from "../write/carried.js";
import { CONTAINERS, type Container, type OutputTensor } from "../write/containers.js";
import {
  type Choice,
  type Choices,
  conversionWarnings,
  planAtScaleOne,
  pooledError,
  unreadWarnings,
} from "../write/conversion.js";
import { encodedChunks, Float32Overflow, storedChunks, writtenDtype } from "../write/encode.js";
import { isCastable, layOut, type Placed } from "../write/layout.js";
import type { CastResult } from "../write/result.js";
import {
  behaviourOf,
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  type JudgingOptions,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "./options/common.js";
import { judgingOf } from "./options/judging.js";

export type CastCommandOptions = CastOptions &
  InputOptions &
  Pick<JudgingOptions, "role" | "budget"> & { to: string; output: string; threads?: string };

function castsFor(options: CastCommandOptions, isAuto: boolean): Cast[] {
  if (isAuto) return castsOf(options);
  if (options.formats)
    throw new InputError("-f gives the casts that --to auto chooses among. With any other --to it has no use.");
  if (options.to.includes(","))
    throw new InputError("--to takes one cast.\nTo choose for each tensor, use --to auto with -f.");
  return [parseCast(options.to, behaviourOf(options))];
}

/** Among these `auto` chooses. One that saves no bytes in the file could only lose something. */
function isWorthwhile(cast: Cast, measured: Measured): boolean {
  return 8 * writtenDtype(cast).bytes < storedBits(measured) && (measured.inf === 0 || keepsInf(cast));
}

function outputTensor(
  { name, member }: Placed,
  cast: Cast | undefined,
  onBytes: (bytes: number) => void,
): OutputTensor {
  const { values } = member;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const pieces = cast
      ? encodedChunks(await spansWithPeaks(values, { casts: [cast], scale: 1 }, new Threads(1)), cast)
      : storedChunks(spansOf(values, []));
    for (const piece of pieces) {
      onBytes(piece.length);
      yield piece;
    }
  }
  return { name, dtype: cast ? writtenDtype(cast) : values.dtype, shape: values.shape, chunks };
}

function describe({ name, member }: Placed, choice: Choice | undefined): CastResult["tensors"][number] {
  const { dtype, shape } = member.values;
  const written = choice ? writtenDtype(choice.cast) : dtype;
  return {
    file: member.file,
    name,
    shape,
    dtype: dtype.name,
    writtenDtype: written.name,
    writtenBytes: denseBytes({ dtype: written, shape }),
    ...(name !== member.name && { aliasOf: member.name }),
    cast: choice?.cast.id ?? null,
    ...choice?.measured.casts[choice.cast.id],
  };
}

function containerFor(output: string): Container {
  const container = CONTAINERS.get(extname(output).toLowerCase());
  if (container) return container;
  throw new InputError(
    `cannot tell what to write to ${printable(output)}: the kinds are ${listed([...CONTAINERS.keys()], 9)}.`,
  );
}

export async function cast(
  path: string,
  options: CastCommandOptions,
  { stdin, onProgress }: Surroundings,
): Promise<CastResult> {
  const { output } = options;
  const isAuto = options.to.toLowerCase() === "auto";
  const casts = castsFor(options, isAuto);
  const container = containerFor(output);
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const judging = await judgingOf({ role: options.role, budget: options.budget }, {});
  const metadata = new Map<string, string>();
  const otherNotes: string[] = [];
  const note = (name: string, value: unknown): unknown =>
    container.keepsMetadata && name.startsWith(`${METADATA_KEY}.`)
      ? metadata.set(name.slice(METADATA_KEY.length + 1), String(value))
      : otherNotes.push(name);
  // The scan is the first quarter of the progress, and writing the rest.
  const reading = readOptionsOf(options, { stdin, onProgress: (done, total) => onProgress?.(done, 4 * total) });
  const inputs = await Inputs.find([path], {
    ...reading,
    note,
    selects: container.single ? filter.selects : undefined,
  });
  checkOutputs([output], inputs.paths());

  return holding(async (holder) => {
    const members = await holder.membersOf(inputs);
    const { placed, notCarried } = layOut(members, container, output);
    const toCast = new Set(placed.filter(({ name, member }) => isCastable(member) && filter.selects(name)));
    const selected = [...new Set([...toCast].map(({ member }) => member))];
    const first = members.find(isTensor);
    if (first && selected.length === 0) {
      const why = members.some(isCastable)
        ? "the filters select no tensor"
        : `${quoted(first.name)} is ${first.values.dtype.name}, which has no narrower type`;
      throw new InputError(`nothing to cast in ${printable(path)}: ${why}.`);
    }
    const others = members.filter((member) => !isTensor(member));
    const { tensors: measurements } = await measureMembers(inputs, { casts, scale: 1 }, threads, [
      ...selected,
      ...others,
    ]);
    const chosen = isAuto ? planAtScaleOne(measurements, casts, judging, isWorthwhile) : selected.map(() => casts[0]);
    const choices: Choices = new Map(
      chosen.flatMap((cast, index) => (cast ? [[selected[index], { cast, measured: measurements[index] }]] : [])),
    );

    const choiceOf = (entry: Placed): Choice | undefined => (toCast.has(entry) ? choices.get(entry.member) : undefined);
    const isCast = (entry: Placed): boolean => choiceOf(entry) !== undefined;
    const entries = container.keepsMetadata ? withStoredParts(placed, isCast) : placed;
    const kept = outputMetadata(metadata, placed, new Set(placed.filter(isCast).map(({ name }) => name)));
    const tensors = entries.map((entry) => describe(entry, choiceOf(entry)));
    const writtenBytes = sumOf(tensors, (tensor) => tensor.writtenBytes);
    let done = 0;
    const onBytes = (bytes: number): void => {
      done += bytes;
      onProgress?.(writtenBytes + 3 * done, 4 * writtenBytes);
    };
    const outputs = entries.map((entry) => outputTensor(entry, choiceOf(entry)?.cast, onBytes));
    const l2Error = pooledError(choices);
    const written =
      l2Error !== null &&
      (await writeWhole([{ path: output, content: (write) => write(container.chunks(outputs, kept)) }]).then(
        () => true,
        (error) => (error instanceof Float32Overflow ? false : Promise.reject(error)),
      ));

    const warnings = [
      ...castWarnings(casts),
      ...inputs.warnings,
      ...filter.unmatched(),
      ...unreadWarnings(
        members.filter(({ name }) => filter.selects(name)),
        notCarried,
      ),
      ...conversionWarnings(
        choices,
        placed.map(({ member }) => member.file),
      ),
    ];
    return {
      output,
      written,
      warnings,
      tensors,
      storedBytes: sumOf(placed, ({ name, member }) => (name === member.name ? storedBytes(member.values) : 0)),
      writtenBytes,
      l2Error,
      unrecordedDtypes: [
        ...new Set(outputs.filter(({ dtype }) => !container.records(dtype)).map(({ dtype }) => dtype.name)),
      ],
      notCarried: notCarried.concat(otherNotes.map((name) => ({ file: path, name, reason: "not a tensor" }))),
    };
  });
}
