/** The flags that several commands share. Their values are checked by the commands, for the library too. */
import { Option } from "commander";

function repeatable(flags: string, description: string): Option {
  return new Option(flags, description).argParser((value: string, earlier: string[] = []) => [...earlier, value]);
}

function group(title: string, ...options: Option[]): Option[] {
  return options.map((option) => option.helpGroup(title));
}

export function formatsFlag(defaults: string): Option[] {
  const description = `comma-separated, each format[:option]... (default: ${defaults})`;
  return repeatableFlag("Formats:", "-f, --formats <casts>", description);
}

export function behaviourFlags(): Option[] {
  return group(
    "Formats:",
    new Option("--rounding <mode>", "nearest-even (default), nearest-away or toward-zero"),
    new Option("--ftz", "flush subnormal results to zero"),
    new Option("--saturate", "clamp an overflow to the largest value"),
  );
}

export function scaleFlag(description: string): Option[] {
  return group("Formats:", new Option("--scale <S>", `${description}: 65536, 2**16 or 2^16`));
}

export function filterFlags(verb = "scan"): Option[] {
  return group(
    "Input:",
    repeatable("--include <glob>", `${verb} only the tensors whose names match; repeatable`),
    repeatable("--exclude <glob>", `do not ${verb} the tensors whose names match; repeatable`),
  );
}

export function layoutFlags(): Option[] {
  return group(
    "Input:",
    new Option("--dtype <type>", "the type of a raw dump, or of bits saved as integers or void"),
    new Option("--shape <sizes>", "a raw dump's shape, such as 64,128"),
    new Option("--offset <bytes>", "where a raw dump's values start"),
    new Option("--as-stored", "read a quantised or sparse model as its stored parts, without decoding"),
  );
}

export function threadsFlag(): Option[] {
  return group("Input:", new Option("--threads <n>", "how many threads to use; it never changes a result"));
}

export function adviceFlags(): Option[] {
  return group(
    "Advice:",
    repeatable(
      "--role <[glob=]role>",
      "gradients, activation-gradients, activations, weights, optimizer-state or unknown; repeatable (default: guessed from the names)",
    ),
    new Option("--budget <share>", "the L2 error that the advice may spend; not a gate (default: 0.5%)"),
  );
}

export function gateFlags(): Option[] {
  return group(
    "Gate (exit code 1 if any tensor breaks it; a share is 0, 0.5% or 0.005):",
    new Option("--check", "every verdict must be exact, fits or holds"),
    new Option("--max-overflow <share>", "the most values that may overflow"),
    new Option("--max-underflow <share>", "the most that may round to zero"),
    new Option("--max-subnormal <share>", "the most that may round to a subnormal"),
    new Option("--max-l2-error <share>", "the largest L2 error"),
    new Option("--max-output-error <share>", "for a trial: the largest output error, in place of the default rules"),
    new Option("--min-headroom <n>", "the least room below overflow, in powers of two"),
    new Option("--baseline <report.json>", "nothing may be clearly worse than in this saved report"),
    new Option("--fail-on-missing", "every tensor of the baseline must be there"),
    new Option("--allow-unread", "let data that could not be read pass"),
    new Option("--config <file>", "settings and limits (default: ./precision-scan.config.json)"),
  );
}

type Flag = [syntax: string, description: string];

/** Flags that only one command has. */
export function ownFlags(title: string, ...own: Flag[]): Option[] {
  return group(title, ...own.map((flag) => new Option(...flag)));
}

export function recordingFlags(stepsDescription: string): Option[] {
  return ownFlags(
    "Recording:",
    ["--steps <list>", stepsDescription],
    ["--every <n>", "take the first step and every nth"],
    ["--stop", "end the program after the last of --steps"],
    ["--save <folder>", "keep the recording, which scan takes as an input"],
  );
}

export function repeatableFlag(title: string, ...flag: Flag): Option[] {
  return group(title, repeatable(...flag));
}

export function requiredFlag(title: string, ...flag: Flag): Option[] {
  return group(title, new Option(...flag).makeOptionMandatory());
}

export function outputFlags(...own: Flag[]): Option[] {
  return ownFlags("Output:", ...own, ["--json", "print the result as JSON, and nothing else on stdout"]);
}

export function reportFlags(
  kinds = "a .json, .html, .md, .xml (JUnit) or .csv report",
  listed = "tensor, finding and violation",
): Option[] {
  return [
    ...repeatableFlag("Output:", "-o, --output <file>", `write ${kinds}; repeatable`),
    ...outputFlags(
      ["--all", `list every ${listed}`],
      ["-q, --quiet", "print only warnings and a failed gate, on stderr"],
    ),
  ];
}
