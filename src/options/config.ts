/** The config file. Saved ones must open in every later release, so a key may be added only as optional. */

import { readFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { z } from "zod";
import { parseDocument } from "../bytes/json-document.js";
import { decodeText } from "../bytes/text.js";
import { ROUNDINGS } from "../numerics/casts.js";
import { attempt, InputError, messageOf } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { printable, quoted } from "../support/text.js";
import { formatNames } from "./common.js";
import { parseOctaves, parseScale, parseShare } from "./quantities.js";

/** A value that is checked by the same code as its flag, and so refused in the same words. */
function checkedBy<T extends z.ZodType>(schema: T, parse: (value: z.output<T>, label: string) => unknown): T {
  return schema.superRefine((value, context) => {
    try {
      parse(value, "the value");
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });
}

const quantity = z.union([z.number(), z.string()], "expected a number or a string");
const texts = z.union([z.string(), z.array(z.string())], "expected a string or a list of strings");
const share = checkedBy(quantity, parseShare);

const limits = z
  .strictObject({
    overflow: share.optional().describe("The share of a tensor's non-zero values that may overflow."),
    underflow: share.optional().describe("The share that may round to zero."),
    subnormal: share.optional().describe("The share that may round to a subnormal."),
    l2Error: share.optional().describe("The largest relative L2 error."),
    headroom: checkedBy(quantity, parseOctaves)
      .optional()
      .describe("The fewest powers of two below overflow. It is no share."),
  })
  .describe('Shares such as 0, "0.5%" or 0.005. Each holds for every tensor in every selected format.');

const runLimits = limits
  .extend({ outputError: share.optional().describe("For a trial: the output error, in place of the default rules.") })
  .describe(limits.description ?? "");

const check = z.boolean().optional().describe("Fail unless every verdict is exact or fits.");

const override = z.strictObject({
  tensors: texts.describe("Globs on tensor names. * crosses dots and slashes."),
  limits: limits.optional(),
  check,
});

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    formats: checkedBy(texts, formatNames)
      .optional()
      .describe('The casts to simulate, such as ["fp16", "bf16:ftz"], or a trial\'s recipes.'),
    rounding: z.enum(ROUNDINGS).optional(),
    ftz: z.boolean().optional(),
    saturate: z.boolean().optional(),
    scale: checkedBy(quantity, parseScale).optional().describe('The loss scale: 1024 or "2^10".'),
    budget: share.optional().describe("The L2 error that the advice may spend. It is not a gate."),
    role: texts.optional().describe("Each is [<glob>=]<role>."),
    include: texts.optional().describe("Scan only the tensors whose names match one of these globs."),
    exclude: texts.optional().describe("Leave out the tensors whose names match one of these globs."),
    check,
    limits: runLimits.optional(),
    overrides: z.array(override).optional().describe("Other limits for some tensors. Later ones win."),
    allowNonFinite: z.boolean().optional().describe("Let NaN and Inf in the input pass the gate."),
    allowUnread: z.boolean().optional().describe("Let data that could not be read pass the gate."),
    failOnMissing: z.boolean().optional().describe("With a baseline: fail on a tensor that only it has."),
    baseline: z.string().optional().describe("A saved report to compare with, relative to this file."),
  })
  .meta({ title: "precision-scan config" });

export type Config = z.infer<typeof configSchema>;

function keysAt(path: PropertyKey[]): string[] {
  if (path.length === 0) return Object.keys(configSchema.shape);
  if (path.length === 1 && path[0] === "limits") return Object.keys(runLimits.shape);
  return Object.keys(path.at(-1) === "limits" ? limits.shape : override.shape);
}

function explain(issue: z.core.$ZodIssue): string {
  const place = issue.path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`))
    .join("")
    .slice(1);
  if (issue.code !== "unrecognized_keys")
    return `${place || "the whole file"}: ${issue.message.replace(/^Invalid \w+: (.*)/, "$1.")}`;
  const known = keysAt(issue.path);
  const [key] = issue.keys;
  const asLimit = Object.keys((issue.path[0] === "overrides" ? limits : runLimits).shape).find(
    (limit) => key.toLowerCase().replace(/^m(ax|in)|[-_]/g, "") === limit.toLowerCase(),
  );
  const hint = asLimit
    ? ` Did you mean ${known.includes(asLimit) ? "" : "limits."}${asLimit}?`
    : didYouMean(key, known);
  return `unknown key ${quoted(key)}${place && ` in ${place}`}.${hint}\nThe keys there are ${known.join(", ")}.`;
}

export function loadConfig(path: string): Config {
  const label = printable(path);
  const bytes = attempt(`read the config ${label}`, () => readFileSync(path));
  const data = parseDocument(decodeText(bytes), label);
  const { data: config, error } = configSchema.safeParse(data);
  if (!config) throw new InputError(`${label}: ${explain(error.issues[0])}`);
  const { baseline } = config;
  return baseline === undefined || isAbsolute(baseline)
    ? config
    : { ...config, baseline: join(dirname(path), baseline) };
}
