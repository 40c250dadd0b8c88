import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file that the build makes. The path is the same from src/, where tests run, and from dist/. */
export function builtFile(name: string): string {
  return fileURLToPath(new URL(`../dist/${name}`, import.meta.url));
}

export function packageVersion(): string {
  const manifest: { version: string } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));
  return manifest.version;
}
