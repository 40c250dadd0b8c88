/** What `cast` gives. With `--json` it is printed as it is. */
import type { Skipped } from "../inputs/inputs.js";
import type { Operand } from "../inputs/open-tensors.js";
import type { CastFigures } from "../measure/figures.js";
import type { Warning } from "../support/errors.js";

export interface CastResult {
  output: string;
  /** False when a finite value would have become Inf or NaN. */
  written: boolean;
  warnings: Warning[];
  /** One that is carried as stored has a null `cast`, and no figures. */
  tensors: (Operand &
    Partial<CastFigures> & { writtenDtype: string; writtenBytes: number; aliasOf?: string; cast: string | null })[];
  /** Of the values alone, without any header. */
  storedBytes: number;
  writtenBytes: number;
  /** Over the tensors that are cast. Null for an overflow. */
  l2Error: number | null;
  /** The types that the output holds but does not name. */
  unrecordedDtypes: string[];
  notCarried: Skipped[];
}
