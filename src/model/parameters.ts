/** The kinds of parameter that are not a layer's matrix. */

export function isBias(name: string): boolean {
  return /bias/i.test(name);
}
