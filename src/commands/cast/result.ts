/** What `cast` gives. With `--json` it is printed as it is. */

import type { Skipped } from "../../inputs/inputs.js";
import type { Operand } from "../../inputs/open-tensors.js";
import type { CastStats } from "../../measure/stats.js";
import type { Placed } from "../../output/tensor-files/layout.js";
import { sumOf } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { type Dense, denseBytes } from "../../tensor/dense.js";
import { storedBytes } from "../../tensor/values.js";
import type { EngineSupport } from "./checkpoint/engines.js";
import type { Choice } from "./conversion.js";

export interface CastResult {
  output: string;
  /** False when a finite value would have become Inf or NaN. */
  written: boolean;
  warnings: Warning[];
  /** One that is carried as stored has a null `cast`, and no figures. */
  tensors: (Operand &
    Partial<CastStats> & { writtenDtype: string; writtenBytes: number; aliasOf?: string; cast: string | null })[];
  /** Of the values alone, without any header. */
  storedBytes: number;
  writtenBytes: number;
  /** Over the tensors that are cast. Null for an overflow. */
  l2Error: number | null;
  /** The types that the output holds but does not name. */
  unrecordedDtypes: string[];
  notCarried: Skipped[];
  /** For a folder: how many weights are packed as codes and scales, and the files that are copied as they are. */
  checkpoint?: {
    packed: number;
    copied: string[];
    engines: EngineSupport[];
    /** The type that `config.json` has the model run in, and the type that it ran in. */
    dtype: string;
    sourceDtype: string;
    /** False if `--unverified` packed it. */
    verified: boolean;
  };
}

/** `written` is what the tensor became in the output, with its values or codes first. */
export function describe(
  { name, source }: Placed,
  choice: Choice | undefined,
  written: Pick<Dense, "dtype" | "shape">[],
): CastResult["tensors"][number] {
  const { dtype, shape } = source.values;
  return {
    file: source.file,
    name,
    shape,
    dtype: dtype.name,
    writtenDtype: written[0].dtype.name,
    writtenBytes: sumOf(written, denseBytes),
    ...(name !== source.name && { aliasOf: source.name }),
    cast: choice?.cast.id ?? null,
    ...choice?.measured.casts[choice.cast.id],
  };
}

/** A tied tensor is stored once. */
export function storedBytesOf(placed: Placed[]): number {
  return sumOf(placed, ({ name, source }) => (name === source.name ? storedBytes(source.values) : 0));
}
