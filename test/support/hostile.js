import { fileWith, safetensors } from "./files.js";

export const HOSTILE_NAMES = [
  "</script><img src=x onerror=alert(1)>",
  '=cmd|"/c calc"!A0, `x`',
  "\x1b[2J\x9b\0line\nbreak\u202e",
  "[click](https://example.com) @team ]]> &amp;",
  "<!--<script>",
  "-1+__proto__",
  `${"层".repeat(70)}😀`,
];

/** Every tensor in it overflows FP16, so that each name is shown. */
export function hostileFile() {
  return fileWith("<b>&.safetensors", safetensors(Object.fromEntries(HOSTILE_NAMES.map((name) => [name, [70000, 1]]))));
}
