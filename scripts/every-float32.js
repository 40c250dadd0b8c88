// Holds the scalar rounder to an H100 on all 2^32 float32 inputs, for each recorded conversion instruction.
import { rounder } from "../dist/index.js";
import { digestOf, RECORDED_CASTS } from "../test/support/h100-digest.js";

for (const { cast, instruction, digests } of RECORDED_CASTS) {
  const round = rounder(cast);
  const wrong = [...digests.keys()].filter((block) => digestOf(round, block) !== digests[block]);
  console.log(
    `${instruction.padEnd(30)}${cast.padEnd(34)}${digests.length - wrong.length} of ${digests.length} blocks match`,
  );
  if (wrong.length > 0) process.exitCode = 1;
}
