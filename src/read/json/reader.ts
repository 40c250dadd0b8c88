/** JSON and JSON Lines. Their code loads only when a file needs it. */

import { decodeText } from "../../bytes/text.js";
import type { Reader } from "../reader.js";

export const jsonReader: Reader = {
  takes: "file",
  kind: "JSON",
  extensions: [".json", ".jsonl", ".ndjson", ".jsonc"],
  recognises: (head) => /^\s*([[{]|\/[/*])/.test(decodeText(head)),
  resembles: () => true,
  guessed: (head) => !/^[\s -~]*$/.test(decodeText(head).slice(0, 64)),
  async *read(source, context) {
    yield* (await import("./members.js")).jsonMembers(source, context);
  },
};
