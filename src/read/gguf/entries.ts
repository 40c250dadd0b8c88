/** The tensors of a GGUF model, in one file or split over several. */

import type { Source } from "../../bytes/source.js";
import { ggufPartNames } from "../../model/files.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, grouped, quoted } from "../../support/text.js";
import { trailingBytes } from "../other-data.js";
import type { Entry, Parts, ReadContext, Siblings } from "../reader.js";
import { type Header, readHeader } from "./header.js";

function readPart(part: Source, index: number, count: number): Header {
  const header = readHeader(part);
  const { "split.no": ownIndex = index, "split.count": ownCount } = header.settings;
  if (!ownCount || (ownIndex === index && ownCount === count)) return header;
  throw new InputError(
    `${part.label} is named as part ${index + 1} of ${count}, and says that it is part ${ownIndex + 1} of ${ownCount}.\n` +
      "Give the parts their own names back.",
  );
}

function readWhole(source: Source): Header {
  const header = readHeader(source);
  const { "split.no": index = 0, "split.count": count = 0 } = header.settings;
  if (count <= 1) return header;
  throw new InputError(
    `${source.label} is part ${index + 1} of ${count} of a model, and its name does not lead to the others.\n` +
      "Keep the parts in one folder, under their names, which end like -00001-of-00002.gguf.",
  );
}

/** Every part is checked before any tensor is given. */
function readParts({ label }: Source, names: string[], { openSibling }: Siblings): Header[] {
  const headers = names.map((name, index) => {
    const part = openSibling(name);
    if (part) return readPart(part, index, names.length);
    throw new InputError(`the part ${quoted(name)} of ${label} is missing.\nDid the download finish?`);
  });
  const found = sumOf(headers, ({ tensors }) => tensors.length);
  const declared = headers
    .map(({ settings }) => settings["split.tensors.count"])
    .find((count) => count && count !== found);
  if (!declared) return headers;
  const fact = `the parts of ${label} hold ${counted(found, "tensor")}, and should hold ${grouped(declared)}.`;
  throw new InputError(`${fact}\nAre they all of the same model?`);
}

export function partsOf(_: Source, { fileName }: Siblings): Parts | undefined {
  const names = ggufPartNames(fileName);
  return names && { lead: names[0], others: names.slice(1) };
}

export function read(source: Source, context: ReadContext): Entry[] {
  const names = ggufPartNames(context.fileName);
  const headers = names ? readParts(source, names, context) : [readWhole(source)];
  return headers.flatMap(({ tensors, rest }, index) =>
    tensors.concat(trailingBytes(rest, names?.[index] ?? "", "the last tensor", context)),
  );
}
