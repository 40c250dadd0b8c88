/** All that a run's lines say besides their results, and what the recording lacks. */

import type { Skipped } from "../../inputs/inputs.js";
import { checkedLine, isKnown, type ListedLine } from "../../read/recording/file.js";
import type { Line } from "../../read/recording/format.js";
import { parseLine } from "../../read/recording/results.js";
import { unread } from "../../read/skips.js";
import { distinct, groupBy, sumOf } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { runsOf } from "../../support/fold-names.js";
import { listed } from "../../support/text.js";
import { unreadReason } from "../trial/wording.js";
import type { Names, Rank } from "./ranks.js";
import type { ReadStep } from "./reading.js";
import type { Run } from "./schema.js";
import { thinUpdates, type UpdateStep, updatesAt } from "./updates.js";

function missingAmong(ranks: readonly Rank[]): number[] {
  const length = ranks.reduce((most, { header }) => Math.max(most, header.worldSize ?? 0), 0);
  const present = new Set(ranks.map(({ header }) => header.rank));
  return Array.from({ length }, (_, rank) => rank).filter((rank) => !present.has(rank));
}

function lackText({ code, step, reason }: Run["partial"][number]): string {
  if (code === "lost") return `step ${step} is not in the recording: ${reason}`;
  return code === "failed" ? `the program ${reason}` : reason;
}

export class Journal {
  readonly warnings: Warning[] = [];
  private readonly unread = new Map<string, Skipped>();
  /** The steps that still have each parameter's update. */
  private detailed: UpdateStep[] = [];
  private readonly run: Run;

  constructor(
    private readonly ranks: readonly Rank[],
    private readonly names: Names,
    private readonly isThinned: boolean,
  ) {
    this.run = {
      ranks: ranks.map(({ header, file }) => ({ rank: header.rank, file })),
      missingRanks: missingAmong(ranks),
      stepsTaken: null,
      partial: [],
      steps: [],
      updates: [],
      unjudged: [],
      evaluations: [],
    };
    for (const rank of ranks) this.open(rank);
  }

  /** Takes in the lines that belong to no step. */
  private open(rank: Rank): void {
    const { header, file, lines, isCut } = rank;
    for (const place of lines) {
      if (!isKnown(place))
        this.addUnread(file, `${place.kind} lines`, "a kind of line that this release does not know");
      else if (place.step === undefined) this.add(rank, checkedLine(place, parseLine(place)), place);
    }
    if (header.version === 1) for (const warning of header.warnings) this.warn(file, warning);
    else if (isCut || lines.at(-1)?.kind !== "end") {
      const fact = isCut ? "the recording's last line has no line break" : "the recording has no end";
      const reason = `${fact}: the program is still running, or was killed`;
      this.run.partial.push({ code: "unended", rank: header.rank, reason });
    }
  }

  /** Every rank says the same, and once is enough. */
  private warn(file: string, { code, message }: Omit<Warning, "file">): void {
    if (!this.warnings.some((warning) => warning.message === message)) this.warnings.push({ file, code, message });
  }

  private addUnread(file: string, name: string, reason: string): void {
    if (!this.unread.has(name)) this.unread.set(name, { file, name, ...unread(reason) });
  }

  private add({ file, header, lines }: Rank, line: Line, place: ListedLine): void {
    const { run } = this;
    const { rank } = header;
    for (const { name, reason } of "results" in line ? line.unread : [])
      if (this.names.selects(name)) this.addUnread(file, name, reason);
    switch (line.kind) {
      case "step":
        // Version 1 has no other sign of a failure.
        if (line.unfinished && header.version === 1)
          run.partial.push({ code: "failed", rank, reason: `failed in step ${line.step}` });
        break;
      case "update":
        run.unjudged = distinct([...run.unjudged, ...line.unjudged]);
        break;
      case "replay": {
        const { kind: _kind, ...call } = line;
        run.replays ??= [];
        run.replays.push({ ...call, rank });
        if (call.unread) this.addUnread(file, call.module, unreadReason(call.unread));
        break;
      }
      case "warning":
        this.warn(file, line);
        break;
      case "lost":
        run.partial.push({ code: "lost", rank, step: line.step, reason: line.reason });
        break;
      case "end":
        if (line.steps !== null) run.stepsTaken = Math.max(run.stepsTaken ?? 0, line.steps);
        if (line.failure !== null && place === lines.at(-1))
          run.partial.push({ code: "failed", rank, reason: line.failure });
    }
  }

  addStep({ step, lines: read }: ReadStep): void {
    for (const { line, place } of read) this.add(this.ranks[place.origin], line, place);
    const lines = read.map(({ line }) => line);
    const steps = lines.filter((line) => line.kind === "step");
    if (steps.length > 0) {
      this.run.steps.push({
        step,
        ...(steps.some(({ scaleUnknown }) => scaleUnknown) && { scaleUnknown: true }),
        ...(steps.some(({ unfinished }) => unfinished) && { unfinished: true }),
      });
    }
    const evaluations = lines.filter((line) => line.kind === "evaluation");
    if (evaluations.length > 0) {
      const passes = sumOf(evaluations, (line) => line.passes);
      this.run.evaluations.push({ step, passes, recordedPasses: sumOf(evaluations, (line) => line.recordedPasses) });
    }
    const updates = lines.flatMap((line) => (line.kind === "update" ? line.updates : []));
    const admitted = updates.filter(({ name }) => this.names.admits(name));
    if (admitted.length === 0) return;
    const added = updatesAt(step, admitted);
    this.run.updates.push(added);
    if (this.isThinned) this.detailed = thinUpdates([...this.detailed, added]);
  }

  /** No filter hides what the recording lacks, since that could hold any name. */
  close(): { run: Run; skipped: Skipped[] } {
    const { run, ranks } = this;
    const { missingRanks, partial } = run;
    if (missingRanks.length > 0) {
      const name = `${missingRanks.length === 1 ? "rank" : "ranks"} ${listed(runsOf(missingRanks), 5)}`;
      this.addUnread(ranks[0].file, name, "missing from the recording's files");
    }
    if (partial.length > 0) {
      const { file } = ranks.find(({ header }) => header.rank === partial[0].rank) ?? ranks[0];
      const ofEachKind = [...groupBy(partial, ({ code }) => code).values()].map(([first]) => lackText(first));
      this.addUnread(file, "the rest of the run", ofEachKind.join("; "));
    }
    return { run, skipped: [...this.unread.values()] };
  }
}
