import { extname } from "node:path";
import { statOf } from "../../bytes/files.js";
import type { Surroundings } from "../../options/common.js";
import { CONTAINERS } from "../../output/tensor-files/containers.js";
import { InputError } from "../../support/errors.js";
import { listed, printable } from "../../support/text.js";
import { type CastCommandOptions, requestOf } from "./request.js";
import type { CastResult } from "./result.js";
import { castToFile } from "./to-file.js";

export async function cast(path: string, options: CastCommandOptions, surroundings: Surroundings): Promise<CastResult> {
  const { output } = options;
  const request = await requestOf(options, surroundings);
  const endsInSlash = /[\\/]$/.test(output);
  const container = endsInSlash ? undefined : CONTAINERS.get(extname(output).toLowerCase());
  if (container) return castToFile(path, container, request, options, surroundings);
  if (endsInSlash || statOf(output)?.isDirectory())
    return (await import("./to-folder.js")).castToFolder(path, request, options, surroundings);
  throw new InputError(
    `cannot tell what to write to ${printable(output)}: the kinds are ${listed([...CONTAINERS.keys()], 9)}.\n` +
      "For a compressed-tensors checkpoint, end a folder's name with /.",
  );
}
