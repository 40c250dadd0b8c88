import { guessRole, ROLES, type Role } from "../model/roles.js";
import { InputError } from "../support/errors.js";
import { globMatcher, type Matcher } from "../support/name-globs.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";

export function isGradient({ role }: { role: Role }): boolean {
  return role === "gradients" || role === "activation-gradients";
}

export interface RoleRule {
  glob?: string;
  matches: Matcher;
  role: Role;
}

/** Reads `[<glob>=]<role>`. */
export async function parseRoleRule(text: string): Promise<RoleRule> {
  const mark = text.lastIndexOf("=");
  const typed = text.slice(mark + 1).toLowerCase();
  const role = ROLES.find((known) => known === typed);
  if (!role)
    throw new InputError(
      `unknown role ${quoted(typed)}.${didYouMean(typed, ROLES)}\nThe roles are ${ROLES.join(", ")}.`,
    );
  if (mark < 0) return { matches: () => true, role };
  const glob = text.slice(0, mark);
  return { glob, matches: await globMatcher(glob), role };
}

/** A rule with a glob wins over one without, a later rule over an earlier one, and any over a tensor's own role. */
export function roleOf(
  tensor: { name: string } & ({ role: Role } | { file: string }),
  rules: readonly RoleRule[],
): Role {
  const rule =
    rules.findLast(({ glob, matches }) => glob !== undefined && matches(tensor.name)) ??
    rules.findLast(({ glob }) => glob === undefined);
  return rule?.role ?? ("role" in tensor ? tensor.role : guessRole(tensor));
}

/** A loss scale multiplies the loss, and so the gradients alone. A tensor of unknown role may be one. */
export function takesLossScale({ role }: { role: Role }): boolean {
  return role === "unknown" || isGradient({ role });
}
