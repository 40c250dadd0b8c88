import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { InputError } from "./errors.js";

export const CONFIG_NAME = "precision-scan.config.json";

/** In the CommonJS bundles the build puts a path in place of the URL. */
const here: string = import.meta.url;
/** The bundles lie in dist/. As a module, this file is a folder deeper: in src/ for the tests, or in dist/. */
const root = here.startsWith("file:") ? fileURLToPath(new URL("../..", here)) : join(here, "..", "..");

export function packageFile(path: string): string {
  return join(root, path);
}

export function builtFile(name: string): string {
  return join(root, "dist", name);
}

export function packageVersion(): string {
  const manifest: { version: string } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  return manifest.version;
}

interface Memory {
  buffer: ArrayBuffer;
  grow(pages: number): void;
}

/** Node has this global, but only the DOM's type library declares it. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Record<string, unknown> };
};

/** Node's flag for WebAssembly that checks its own bounds, and so reserves only the addresses that it may use. */
export const NO_RESERVE_FLAG = "--disable-wasm-trap-handler";

/** A fresh instance of a WebAssembly module that the build makes. */
export function instantiate(name: string): { exports: Record<string, unknown>; memory: Memory } {
  const module = new WebAssembly.Module(readFileSync(builtFile(name)));
  try {
    const { exports } = new WebAssembly.Instance(module);
    return { exports, memory: exports.memory as Memory };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new InputError(
      `there is not enough address space for WebAssembly.\nRaise ulimit -v, or run Node 20.15 or newer with ${NO_RESERVE_FLAG}.`,
    );
  }
}
