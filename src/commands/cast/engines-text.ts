/** Which engines take a checkpoint, in words. */

import { castLabel } from "../../numerics/casts.js";
import { groupBy } from "../../support/collections.js";
import { listed, quoted } from "../../support/text.js";
import type { EngineSupport, Obstacle } from "./checkpoint/engines.js";

const OBSTACLES: Record<Obstacle["code"], (cast: string, layer: string) => string> = {
  scheme: (cast) => `no kernel is known for ${cast}`,
  "expert-scheme": (cast) => `no kernel is known for experts in ${cast}`,
  shape: (cast, layer) => `the shape of ${layer} does not suit the kernel for ${cast}`,
  fused: (_, layer) => `${layer} is fused with a layer in another cast`,
};

function noteOn(alike: EngineSupport[]): string {
  const [{ obstacle, quantisesActivations, run }] = alike;
  const names = alike.map(({ name, version }) => `${name} ${version}`).join(" and ");
  const engines = run ? names : `${names} (read, not run)`;
  if (obstacle)
    return `Not for ${engines}: ${OBSTACLES[obstacle.code](castLabel(obstacle.cast), quoted(obstacle.layer))}.`;
  const casts = listed(quantisesActivations.map((id) => castLabel(id)));
  const activations = casts
    ? `On Blackwell, activations are quantised too under ${casts}`
    : "Activations stay in 16 bits";
  return `The packing suits ${engines}. ${activations}.`;
}

/** Engines that agree share a line. */
export function engineNotes(engines: EngineSupport[]): string[] {
  const answerOf = ({ obstacle, quantisesActivations, run }: EngineSupport): string =>
    JSON.stringify([obstacle, quantisesActivations, run]);
  return [...groupBy(engines, answerOf).values()].map(noteOn);
}
