/** Whether the counts show that few updates are lost. What they cannot show does not pass. */

import { castLabel } from "../../numerics/casts.js";
import { unreadAmong } from "../../report/coverage.js";
import { MOST_LOST_SHARE } from "../../report/optimizer-step.js";
import { counted, listedNames, percent } from "../../support/text.js";
import type { Doubt, LostUpdates, UpdatesResult, Violation } from "./result.js";

type Counted = Omit<UpdatesResult, "gate">;

export function shareOf({ updates, lost }: LostUpdates): number {
  return updates === 0 ? 0 : lost / updates;
}

/** Why the counts give no answer, if they do not. `found` is the doubt about where the updates came from. */
export function doubtAbout(total: Counted["total"], found: Doubt | undefined): Doubt | undefined {
  if (found && found.code !== "distance-unknown") return found;
  const casts = Object.values(total.casts);
  if (casts[0].updates === 0) return { code: "no-update", reason: "no weight changes" };
  // However many steps made the change, each alone is lost at least as often.
  if (casts.some((own) => shareOf(own) >= MOST_LOST_SHARE)) return undefined;
  const { leftOut } = total;
  const turnsOnLeftOut = ({ updates, lost }: LostUpdates): boolean =>
    shareOf({ updates: updates + leftOut, lost: lost + leftOut }) >= MOST_LOST_SHARE;
  if (!casts.some(turnsOnLeftOut)) return found;
  return { code: "left-out", reason: `the answer turns on the ${counted(leftOut, "weight")} left out` };
}

export function gateOf({ total, cannotTell, skipped }: Counted, allowUnread: boolean): UpdatesResult["gate"] {
  const violations: Violation[] = [];
  const fail = (limit: Violation["limit"], message: string, cast?: string): void =>
    void violations.push({ limit, cast, message });
  for (const [id, own] of Object.entries(total.casts)) {
    const loss = `${castLabel(id)} loses ${percent(shareOf(own))} of the updates, and the limit is ${percent(MOST_LOST_SHARE)}.`;
    if (shareOf(own) >= MOST_LOST_SHARE) fail("lostUpdates", loss, id);
    if (own.overflow) fail("overflow", `${castLabel(id)} overflows at ${counted(own.overflow, "weight")}.`, id);
  }
  if (cannotTell) fail("cannotTell", `Cannot tell: ${cannotTell.reason}.`);
  if (total.nonFinite > 0) fail("nonFinite", `NaN or Inf is in ${counted(total.nonFinite, "weight")}.`);
  const missing = skipped.filter(({ code }) => code === "missing");
  if (missing.length > 0) fail("missing", `The later checkpoint lacks ${listedNames(missing)}.`);
  const unread = allowUnread ? [] : unreadAmong(skipped);
  if (unread.length > 0) fail("unread", `Could not be read: ${listedNames(unread)}.`);
  return { passed: violations.length === 0, violations };
}
