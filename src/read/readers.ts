/** Every kind of container that we read. The zip, pickle and JSON code is loaded only when a file needs it. */
import { decodeText } from "./json/encoding.js";
import { npyReader } from "./npy.js";
import { type Reader, startsWith } from "./reader.js";
import { safetensorsReader } from "./safetensors.js";

const zipReader: Reader = {
  kind: "a zip archive, as NPZ files are",
  extensions: [".npz"],
  recognises: (head) => startsWith(head, "PK\x03\x04") || startsWith(head, "PK\x05\x06"),
  async *read(source, context) {
    const members = await (await import("./zip.js")).listZip(source);
    const folder = members.find(({ name }) => /^([^/]*\/)?data\.pkl$/.test(name))?.name.replace(/data\.pkl$/, "");
    if (folder === undefined) yield* (await import("./npz.js")).npzMembers(source, members, context);
    else yield* (await import("./pickle/files.js")).torchZipMembers(source, members, folder, context);
  },
};

const pickleReader: Reader = {
  kind: "a PyTorch checkpoint",
  extensions: [".pt", ".pth"],
  recognises: (head) => (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) || startsWith(head, "L1195"),
  guessed: (head) => !head.subarray(0, 32).includes("\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", 0, "latin1"),
  async *read(source, context) {
    yield* (await import("./pickle/files.js")).pickleFileMembers(source, context);
  },
};

export const jsonReader: Reader = {
  kind: "JSON",
  extensions: [".json", ".jsonl", ".ndjson", ".jsonc"],
  recognises: (head) => /^\s*([[{]|\/[/*])/.test(decodeText(head)),
  guessed: (head) => !/^[\s -~]*$/.test(decodeText(head).slice(0, 64)),
  async *read(source, context) {
    yield* (await import("./json/members.js")).jsonMembers(source, context);
  },
};

/** In the order in which they are tried: the surest signs first. */
export const READERS: readonly Reader[] = [npyReader, zipReader, safetensorsReader, pickleReader, jsonReader];
