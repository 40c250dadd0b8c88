/** A trial's part of the Markdown report. */

import { bullets, plain, table } from "../../markdown-text.js";
import type { Paste } from "./paste.js";
import type { TrialView } from "./view.js";

/** A comment on a pull request has a limit on its length. */
const MOST = { modules: 8, pastes: 4 };

/** The fence is longer than any run of backticks in the code, so that a name in it cannot end the block. */
function pasteBlocks({ caption, code }: Paste): string[] {
  const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return [plain(caption), `${fence}python\n${code}\n${fence}`];
}

export function trialBlocks({ modules, remarks, pastes, grounds }: TrialView): string[] {
  const tables = modules.slice(0, MOST.modules).flatMap(({ name, headings, rows, causes }) => [
    name ? `**${plain(name)}**` : "",
    table(
      ["Recipe", ...headings],
      rows.map(({ label, cells }) => [label, ...cells]),
    ),
    bullets(causes),
  ]);
  return [
    ...tables,
    bullets([], modules.length - MOST.modules),
    ...remarks.map(plain),
    ...pastes.slice(0, MOST.pastes).flatMap(pasteBlocks),
    grounds.map(plain).join(" "),
  ];
}
