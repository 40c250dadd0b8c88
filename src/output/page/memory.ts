/**
 * What the reader chose, kept in the tab's history for Back and reload. All goes by name, since a reload may bring the
 * report of a new scan.
 */

export interface TablePlace {
  /** Without it, the rows are in the model's own order. */
  sorting?: { heading: string; reversed: boolean };
  page: number;
  /** The folded row that is open, by its first tensor, and the page of its list. */
  unfolded?: string;
  entryPage: number;
  chosen?: string;
}

export interface Choices {
  format: string;
  step: string;
  filter: string;
  fold: boolean;
  chip?: string;
  table: TablePlace;
}

// A sandboxed frame, as in a notebook, may be refused its history, and Safari refuses a page that writes it often.
// The page then works as ever, and forgets.

export function remember(choices: Choices): void {
  try {
    history.replaceState({ precisionScan: choices }, "");
  } catch {}
}

export function recall(): Choices | undefined {
  try {
    return history.state?.precisionScan;
  } catch {
    return undefined;
  }
}
