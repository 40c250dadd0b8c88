import { Option } from "commander";

/** A flag that only one command has, and that may be given more than once. */
export function repeatableFlag(title: string, syntax: string, description: string): Option[] {
  const option = new Option(syntax, description).helpGroup(title);
  return [option.argParser((value: string, earlier: string[] = []) => [...earlier, value])];
}
