/** How the table of tensors folds. The first rows are folded ahead, since that would slow a large page's opening. */
import { type Folded, foldByName } from "../../../support/fold-names.js";
import type { Kind, Result } from "./page-data.js";

/** Only tensors that are alike in verdict, role and gate fold together, so that a row hides no exception. */
export function foldAlike<T extends { name: string; kind: Kind; result: Result }>(
  tensors: T[],
  view: number,
): Folded<T>[] {
  return foldByName(
    tensors,
    ({ name }) => name,
    ({ result, kind }) => `${result.status}${kind.role}${kind.failsIn?.includes(view) ? "!" : ""}`,
  );
}
