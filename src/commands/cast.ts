import { extname } from "node:path";
import { InputError } from "../errors.js";
import { type Measured, measureMembers } from "../measure/members.js";
import { spansOf } from "../measure/pieces.js";
import { spansWithPeaks } from "../measure/tensor.js";
import { Threads } from "../measure/threads.js";
import { type Cast, parseCast } from "../numerics/casts.js";
import { type HeldTensor, holding, isTensor } from "../read/held.js";
import { Inputs } from "../read/inputs.js";
import { METADATA_KEY } from "../read/safetensors.js";
import { storedBytes } from "../read/values.js";
import { storedBits } from "../report/advice.js";
import type { Judging } from "../report/assemble.js";
import { type Choices, conversionWarnings, planAtScaleOne, pooledError } from "../report/conversion.js";
import type { CastResult } from "../report/results.js";
import { listed, printable } from "../text.js";
import { CONTAINERS, type Container, type OutputTensor } from "../write/containers.js";
import { encodedChunks, Float32Overflow, storedChunks, writtenDtype } from "../write/encode.js";
import { layOut, type Placed } from "../write/layout.js";
import { checkOutputs, writeWhole } from "../write/whole.js";
import {
  behaviourOf,
  type CastOptions,
  castsOf,
  castWarnings,
  filterOf,
  type InputOptions,
  type JudgingOptions,
  judgingOf,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "./options.js";

export type CastCommandOptions = CastOptions &
  InputOptions &
  Pick<JudgingOptions, "role" | "budget"> & { to: string; output: string; threads?: string };

/** Complex values have no narrow type to go to, and E8M0 holds the scales of other tensors. */
function isCastable({ values: { dtype } }: HeldTensor): boolean {
  return dtype.kind !== "complex" && dtype.name !== "float8_e8m0fnu";
}

function castsFor(options: CastCommandOptions, isAuto: boolean): Cast[] {
  if (isAuto) return castsOf(options);
  if (options.formats)
    throw new InputError("-f gives the casts that --to auto chooses among. With any other --to it has no use.");
  if (options.to.includes(","))
    throw new InputError("--to takes one cast.\nTo choose for each tensor, use --to auto with -f.");
  return [parseCast(options.to, behaviourOf(options))];
}

/** Where the plan would save no bytes in the file, a cast could only lose something. */
function autoCasts(measurements: Measured[], casts: Cast[], judging: Judging): (Cast | undefined)[] {
  return planAtScaleOne(measurements, casts, judging).map((cast, index) =>
    cast && 8 * writtenDtype(cast).bytes < storedBits(measurements[index]) ? cast : undefined,
  );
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

function describe({ name, member }: Placed, choices: Choices): CastResult["tensors"][number] {
  const { dtype, shape } = member.values;
  const choice = choices.get(member);
  const written = choice ? writtenDtype(choice.cast) : dtype;
  return {
    file: member.file,
    name,
    shape,
    dtype: dtype.name,
    writtenDtype: written.name,
    writtenBytes: storedBytes({ dtype: written, shape }),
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
  const [casts, container, threads] = [castsFor(options, isAuto), containerFor(output), threadsOf(options)];
  const [filter, judging] = [
    await filterOf(options),
    await judgingOf({ role: options.role, budget: options.budget }, {}),
  ];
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
    const selected = members.filter(isTensor).filter((tensor) => isCastable(tensor) && filter.selects(tensor.name));
    const others = members.filter((member) => !isTensor(member));
    const { tensors: measurements } = await measureMembers(inputs, { casts, scale: 1 }, threads, [
      ...selected,
      ...others,
    ]);
    const chosen = isAuto ? autoCasts(measurements, casts, judging) : selected.map(() => casts[0]);
    const choices: Choices = new Map(
      chosen.flatMap((cast, index) => (cast ? [[selected[index], { cast, measured: measurements[index] }]] : [])),
    );

    const tensors = placed.map((entry) => describe(entry, choices));
    const writtenBytes = tensors.reduce((sum, tensor) => sum + tensor.writtenBytes, 0);
    let done = 0;
    const onBytes = (bytes: number): void => {
      done += bytes;
      onProgress?.(writtenBytes + 3 * done, 4 * writtenBytes);
    };
    const outputs = placed.map((entry) => outputTensor(entry, choices.get(entry.member)?.cast, onBytes));
    const l2Error = pooledError(choices);
    const written =
      l2Error !== null &&
      (await writeWhole([{ path: output, content: (write) => write(container.chunks(outputs, metadata)) }]).then(
        () => true,
        (error) => (error instanceof Float32Overflow ? false : Promise.reject(error)),
      ));

    const warnings = [
      ...castWarnings(casts),
      ...inputs.warnings,
      ...filter.unmatched(),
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
      storedBytes: placed.reduce(
        (sum, { name, member }) => sum + (name === member.name ? storedBytes(member.values) : 0),
        0,
      ),
      writtenBytes,
      l2Error,
      unrecordedDtypes: [
        ...new Set(outputs.filter(({ dtype }) => !container.records(dtype)).map(({ dtype }) => dtype.name)),
      ],
      notCarried: notCarried.concat(otherNotes.map((name) => ({ file: path, name, reason: "not a tensor" }))),
    };
  });
}
