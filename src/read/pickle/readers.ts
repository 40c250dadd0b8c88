/** The containers that are built around a pickle. Their code loads only when a file needs it. */

import { startsWith } from "../../bytes/source.js";
import type { Reader, ZipReader } from "../reader.js";

export const pickleReader: Reader = {
  takes: "file",
  kind: "a PyTorch checkpoint",
  extensions: [".pt", ".pth"],
  recognises: (head) => (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) || startsWith(head, "L1195"),
  guessed: (head) => !head.subarray(0, 32).includes("\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", 0, "latin1"),
  async *read(source, context) {
    yield* (await import("../appended/records.js")).recordMembers(source, context);
  },
};

export const MAIN_PICKLE = /^([^/]*\/)?data\.pkl$/;

export const torchZipReader: ZipReader = {
  takes: "zip",
  recognises: (names) => names.some((name) => MAIN_PICKLE.test(name)),
  async *read(archive, members, context) {
    yield* (await import("./files.js")).torchZipMembers(archive, members, "", context);
  },
};
