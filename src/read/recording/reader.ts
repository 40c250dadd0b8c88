import { decodeText } from "../../bytes/text.js";
import type { Reader } from "../reader.js";
export const recordingReader: Reader = {
  takes: "file",
  kind: "a precision-scan recording",
  extensions: [],
  recognises: (head) => /^\s*\{\s*"format"\s*:\s*"precision-scan-recording"/.test(decodeText(head)),
  async *read(source, context) {
    yield* (await import("./members.js")).recordingMembers(source, context);
  },
};
