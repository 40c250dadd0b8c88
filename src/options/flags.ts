/** The flags that several commands share. Their values are checked by the commands, for the library too. */

/** What the help says of a flag, and with it the flag's kind, unless it is an ordinary one. */
export type Flag = string | { kind: "repeatable" | "required" | "hidden"; help: string };

/** By their syntax, such as "-o, --output <file>". */
export type Flags = Record<string, Flag>;

export function repeatable(help: string): Flag {
  return { kind: "repeatable", help };
}

export function formats(defaults = "fp16,bf16,tf32"): Flags {
  return { "-f, --formats <casts>": repeatable(`comma-separated, each format[:option]... (default: ${defaults})`) };
}

export const BEHAVIOUR: Flags = {
  "--rounding <mode>": "nearest-even (default), nearest-away or toward-zero",
  "--ftz": "flush subnormal results to zero",
  "--saturate": "clamp an overflow to the largest value",
};

export function scale(help: string): Flags {
  return { "--scale <S>": `${help}: 65536, 2**16 or 2^16` };
}

export function filters(verb: string): Flags {
  return {
    "--include <glob>": repeatable(`${verb} only the tensors whose names match; repeatable`),
    "--exclude <glob>": repeatable(`do not ${verb} the tensors whose names match; repeatable`),
  };
}

export const LAYOUT: Flags = {
  "--dtype <type>": "the type of a raw dump, or of bits saved as integers or void",
  "--shape <sizes>": "a raw dump's shape, such as 64,128",
  "--offset <bytes>": "where a raw dump's values start",
  "--as-stored": "read a quantised or sparse model as its stored parts, without decoding",
};

export const THREADS: Flags = { "--threads <n>": "how many threads to use; it never changes a result" };

export const ADVICE: Flags = {
  "--role <[glob=]role>": repeatable(
    "gradients, activation-gradients, activations, weights, optimizer-state or unknown; repeatable (default: guessed from the names)",
  ),
  "--budget <share>": "the L2 error that the advice may spend; not a gate (default: 0.5%)",
};

export const AS_JSON: Flags = { "--json": "print the result as JSON, and nothing else on stdout" };

export function outputs(kinds: string, listed: string): Flags {
  return {
    "-o, --output <file>": repeatable(`write ${kinds}; repeatable`),
    "--all": `list every ${listed}`,
    "-q, --quiet": "print only warnings and a failed gate, on stderr",
    ...AS_JSON,
  };
}

/** Those of every command that gives a report, under their headings. */
export const FOR_A_REPORT: Record<string, Flags> = {
  Advice: ADVICE,
  "Gate (exit code 1 if any tensor breaks it; a share is 0, 0.5% or 0.005)": {
    "--check": "every verdict must be exact, fits or holds",
    "--max-overflow <share>": "the most values that may overflow",
    "--max-underflow <share>": "the most that may round to zero",
    "--max-subnormal <share>": "the most that may round to a subnormal",
    "--max-l2-error <share>": "the largest L2 error",
    "--max-output-error <share>": "for a trial: the largest output error, in place of the default rules",
    "--min-headroom <n>": "the least room below overflow, in powers of two",
    "--baseline <report.json>": "nothing may be clearly worse than in this saved report",
    "--fail-on-missing": "every tensor of the baseline must be there",
    "--allow-unread": "let data that could not be read pass",
    "--config <file>": "settings and limits (default: ./precision-scan.config.json)",
  },
  Output: outputs("a .json, .html, .md, .xml (JUnit) or .csv report", "tensor, finding and violation"),
};

export function recording(stepsHelp: string): Flags {
  return {
    "--steps <list>": stepsHelp,
    "--every <n>": "take the first step and every nth",
    "--stop": "end the program after the last of --steps",
    "--save <folder>": "keep the recording, which scan takes as an input",
  };
}
