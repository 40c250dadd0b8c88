import { extname } from "node:path";
import { statOf } from "../../bytes/files.js";
import type { Options, Surroundings } from "../../options/common.js";
import { withContext } from "../../options/context.js";
import { CONTAINERS } from "../../output/tensor-files/containers.js";
import { InputError } from "../../support/errors.js";
import { listed, printable } from "../../support/text.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { type CastOptions, requestOf } from "./request.js";
import type { CastResult } from "./result.js";
import { castToFile } from "./to-file.js";
import { viewOf } from "./view.js";

export async function cast(path: string, options: CastOptions, surroundings: Surroundings): Promise<CastResult> {
  const { output } = options;
  const request = await requestOf(options, surroundings);
  const endsInSlash = /[\\/]$/.test(output);
  const container = endsInSlash ? undefined : CONTAINERS.get(extname(output).toLowerCase());
  if (container)
    return withContext(options, surroundings, (context) => castToFile(path, container, request, options, context));
  if (endsInSlash || statOf(output)?.isDirectory()) {
    const { castToFolder } = await import("./to-folder.js");
    return withContext(options, surroundings, (context) => castToFolder(path, request, options, context));
  }
  throw new InputError(
    `cannot tell what to write to ${printable(output)}: the kinds are ${listed([...CONTAINERS.keys()], 9)}.\n` +
      "For a compressed-tensors checkpoint, end a folder's name with /.",
  );
}

export async function run([path]: string[], options: Options, surroundings: Surroundings): Promise<Outcome> {
  // The flag for the output is mandatory.
  const data = await cast(path, options as CastOptions, surroundings);
  const outcome = outcomeOf(data, viewOf);
  return data.written ? outcome : { data, failure: outcome.render };
}
