/** From the words of a command line to a command with its arguments and options. */

import { existsSync } from "node:fs";
import { Command, CommanderError, Option, type OptionValues } from "commander";
import { COMMANDS, QUESTIONS } from "../commands/index.js";
import type { CommandSpec } from "../commands/spec.js";
import { parseNumber } from "../numerics/literals.js";
import type { Flag } from "../options/flags.js";
import { wrapped } from "../output/terminal/layout.js";
import { InputError } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import { nearest } from "../support/suggestions.js";
import { quoted } from "../support/text.js";

type Parsed = { spec: CommandSpec; args: string[]; options: OptionValues } | { text: string; isUsage: boolean };

const NAME = "precision-scan";
const DESCRIPTION = "What happens to your gradients and weights in FP16, BF16, TF32 and narrower formats.";
/** Put before a negative number, which commander would take for a flag. No real argument can hold it. */
const NOT_A_FLAG = "\0";

function overview(width: number): string {
  const groups = Object.entries(QUESTIONS).map(([question, commands]) => [
    ...wrapped(question, width, ""),
    ...Object.entries(commands).flatMap(([name, [summary]]) => wrapped(summary, width, `  ${name.padEnd(9)}`)),
  ]);
  const closing = wrapped(`"${NAME} <command> --help" describes each. What follows is scan's.`, width, "");
  return [wrapped(DESCRIPTION, width, ""), ["Commands, by the question that they answer:"], ...groups, closing]
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

function descriptionOf(name: string): string {
  const [summary] = Object.values(QUESTIONS).flatMap((commands) => commands[name]?.[0] ?? []);
  return `${summary[0].toUpperCase()}${summary.slice(1)}.`;
}

/** There is no `name` if the words start with the default command's arguments. */
function chooseCommand(words: string[]): { name?: string; rest: string[] } {
  const [first, ...rest] = words;
  if (Object.hasOwn(COMMANDS, first)) return { name: first, rest };
  if (!/^[a-z]+$/.test(first) || existsSync(first)) return { rest: words };
  if (first === "help") return chooseCommand([...rest.slice(0, 1), "--help"]);
  const meant = nearest(first, Object.keys(COMMANDS));
  if (meant) throw new InputError(`there is no command or file named ${quoted(first)}. Did you mean ${meant}?`);
  return { rest: words };
}

function optionOf(syntax: string, flag: Flag): Option {
  if (typeof flag === "string") return new Option(syntax, flag);
  const option = new Option(syntax, flag.help);
  if (flag.kind === "repeatable") return option.argParser((value, earlier: string[] = []) => [...earlier, value]);
  return flag.kind === "required" ? option.makeOptionMandatory() : option.hideHelp();
}

export async function parse(words: string[], width: number): Promise<Parsed> {
  const { name, rest } = chooseCommand(words.length > 0 ? words : ["--help"]);
  const spec = await COMMANDS[name ?? "scan"]();
  const invocation = name ? `${NAME} ${name}` : NAME;
  let text = "";
  const command = new Command(invocation)
    .configureHelp({ commandDescription: () => (name ? descriptionOf(name) : overview(width)) })
    .exitOverride()
    .configureOutput({
      writeOut: (part) => {
        text += part;
      },
      writeErr: () => {},
      getOutHelpWidth: () => width,
      getOutHasColors: () => false,
    })
    .addHelpText("after", ["", "Examples:", ...spec.examples.map((example) => `  ${NAME} ${example}`)].join("\n"));
  for (const [syntax, help] of Object.entries(spec.arguments)) command.argument(syntax, help);
  for (const [heading, flags] of Object.entries(spec.flags)) {
    for (const [syntax, flag] of Object.entries(flags))
      command.addOption(optionOf(syntax, flag).helpGroup(`${heading}:`));
  }
  command
    .optionsGroup("Other:")
    .helpOption("-h, --help", "show this help")
    .version(packageVersion(), "-V, --version", "show the version");

  if (spec.takesProgram) command.usage(`${command.usage()} [-- <command...>]`);
  const dashes = spec.takesProgram ? rest.indexOf("--") : -1;
  if (dashes >= 0) command.setOptionValue("program", rest.splice(dashes).slice(1));

  const guard = (word: string): string =>
    spec.takesNumbers && word[0] === "-" && parseNumber(word) !== undefined ? NOT_A_FLAG + word : word;
  try {
    command.parse(rest.map(guard), { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return { text, isUsage: words.length === 0 };
    const message = error.message
      .replace(/^error: /, "")
      .replace(/\n\((.*)\)$/, ". $1")
      .replace(/[^.?]$/, "$&.");
    throw new InputError(`${message}\n"${invocation} --help" shows the usage.`);
  }
  return { spec, args: command.args.map((word) => word.replace(NOT_A_FLAG, "")), options: command.opts() };
}
