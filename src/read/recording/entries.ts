/** A recording is one entry, since it is read together with its run's other ranks. */

import { growing, type Source } from "../../bytes/source.js";
import { asUtf8 } from "../../bytes/text.js";
import type { Entry, ReadContext } from "../reader.js";
import { headerOf } from "./file.js";

export async function* recordingEntries(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const text = context.held.adopt(await asUtf8(growing(source), context));
  yield { name: "", recording: { header: headerOf(text), text } };
}
