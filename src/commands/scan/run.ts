import { type Input, Inputs } from "../../inputs/inputs.js";
import { type Options, readOptionsOf, type Surroundings } from "../../options/common.js";
import { prepareOutputs } from "../../options/outputs.js";
import { settingsOf } from "../../options/settings.js";
import { OUTPUT_KINDS } from "../../output/report/kinds.js";
import type { Assessed } from "../../report/assemble.js";
import { scanInputs } from "../../report/scan-inputs.js";

export async function scan(
  inputs: readonly Input[],
  given: Options,
  surroundings: Surroundings = {},
): Promise<Assessed> {
  const settings = await settingsOf(given);
  const { options, filter, judging } = settings;
  const found = await Inputs.find(inputs, { ...readOptionsOf(options, surroundings), selects: filter.selects });
  const writeOutputs = prepareOutputs(OUTPUT_KINDS, options, [...found.paths(), judging.gate.baseline?.path]);
  const assessed = await scanInputs(found, settings);
  await writeOutputs(assessed);
  return assessed;
}
