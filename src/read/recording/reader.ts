/** What the recorder saves. Its code loads only when a file needs it. */

import { decodeText } from "../../bytes/text.js";
import type { Reader } from "../reader.js";

export const recordingReader: Reader = {
  takes: "file",
  kind: "a precision-scan recording",
  extensions: [],
  // Anywhere in the head: one that another tool has rewritten must not be scanned as JSON's numbers, and pass.
  recognises: (head) => /"format"\s*:\s*"precision-scan-recording"/.test(decodeText(head)),
  async *read(source, context) {
    yield* (await import("./members.js")).recordingMembers(source, context);
  },
};
