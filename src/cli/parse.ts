/** From the words of a command line to a command with its arguments and options. */

import { existsSync } from "node:fs";
import { Command, CommanderError, type OptionValues } from "commander";
import { COMMANDS, QUESTIONS } from "../commands/index.js";
import type { CommandSpec } from "../commands/spec.js";
import { parseNumber } from "../numerics/literals.js";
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
  const groups = QUESTIONS.map(({ question, commands }) => [
    ...wrapped(question, width, ""),
    ...commands.flatMap(({ name, summary }) => wrapped(summary, width, `  ${name.padEnd(9)}`)),
  ]);
  const closing = wrapped(`"${NAME} <command> --help" describes each. What follows is scan's.`, width, "");
  return [wrapped(DESCRIPTION, width, ""), ["Commands, by the question that they answer:"], ...groups, closing]
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

function examples(spec: CommandSpec): string {
  return ["", "Examples:", ...spec.examples.map((example) => `  ${NAME} ${example}`)].join("\n");
}

function chooseCommand(words: string[]): { spec: CommandSpec; rest: string[]; isTop: boolean } {
  const [first = "", ...rest] = words;
  const spec = COMMANDS.find(({ name }) => name === first);
  if (spec) return { spec, rest, isTop: false };
  if (first === "help" && !existsSync(first)) return chooseCommand([...rest.slice(0, 1), "--help"]);
  const names = COMMANDS.map(({ name }) => name);
  const meant = /^[a-z]+$/.test(first) && !existsSync(first) && nearest(first, names);
  if (meant) throw new InputError(`there is no command or file named ${quoted(first)}. Did you mean ${meant}?`);
  return { spec: COMMANDS[0], rest: words, isTop: true };
}

export function parse(words: string[], width: number): Parsed {
  const { spec, rest, isTop } = chooseCommand(words.length > 0 ? words : ["--help"]);
  const invocation = isTop ? NAME : `${NAME} ${spec.name}`;
  let text = "";
  const command = new Command(invocation)
    .configureHelp({
      commandDescription: () => (isTop ? overview(width) : `${spec.summary[0].toUpperCase()}${spec.summary.slice(1)}.`),
    })
    .exitOverride()
    .configureOutput({
      writeOut: (part) => {
        text += part;
      },
      writeErr: () => {},
      getOutHelpWidth: () => width,
      getOutHasColors: () => false,
    })
    .addHelpText("after", () => examples(spec));
  for (const [syntax, description] of spec.arguments) command.argument(syntax, description);
  for (const option of spec.flags().flat()) command.addOption(option);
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
