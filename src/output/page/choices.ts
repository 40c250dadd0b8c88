/**
 * What the reader chose, kept in the tab's history for Back and reload. All goes by name, since a reload may bring the
 * report of a new scan.
 */

interface Choices {
  format: string;
  step: string;
  filter: string;
  fold: boolean;
  chip?: string;
  /** Without it, the rows are in the model's own order. */
  sorting?: { heading: string; reversed: boolean };
  page: number;
  /** The folded row that is open, by its first tensor, and the page of its list. */
  unfolded?: string;
  memberPage: number;
  chosen?: string;
}

// A sandboxed frame, as in a notebook, may be refused its history, and Safari refuses a page that writes it often.
// The page then works as ever, and forgets.

function recall(): Choices | undefined {
  try {
    return history.state?.choices;
  } catch {
    return undefined;
  }
}

export function remember(): void {
  try {
    history.replaceState({ choices }, "");
  } catch {}
}

const sorting = { heading: "Verdict", reversed: false };
export const choices: Choices = recall() ?? {
  format: "",
  step: "",
  filter: "",
  fold: true,
  sorting,
  page: 0,
  memberPage: 0,
};
