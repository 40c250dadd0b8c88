// Writes the JSON Schemas in docs/ from the zod schemas. A test fails when they are out of date.
import { writeFileSync } from "node:fs";
import { z } from "zod";
import { planSchema } from "../dist/commands/plan/schema.js";
import { configSchema } from "../dist/options/config.js";
import { recordingLineSchema } from "../dist/read/recording/format.js";
import { reportSchema } from "../dist/report/schema.js";

for (const [name, schema] of Object.entries({
  config: configSchema,
  plan: planSchema,
  recording: recordingLineSchema,
  report: reportSchema,
})) {
  const generated = z.toJSONSchema(schema, { target: "draft-7", io: "input" });
  writeFileSync(new URL(`../docs/${name}.schema.json`, import.meta.url), `${JSON.stringify(generated, null, 2)}\n`);
}
