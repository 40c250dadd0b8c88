/** Where a tensor lies in a stack of numbered layers. The page's script uses this too, so it imports nothing. */

/** The first number in a name, with the word before it: "layers.3". */
export function firstLayerIn(name: string): string | undefined {
  return /(?:^|[./])([^./]*[._]\d+)(?=$|[./])/.exec(name)?.[1];
}

/** "layers.3.mlp.up_proj" is the "mlp.up_proj" of layer 3 in "layers.#". A layer's experts are all of one kind. */
export function placeInStack(name: string): { stack: string; layer: string; kind: string } | undefined {
  const [, stack, layer, rest = "weight"] = /^(|.*?[._/])(\d+)(?:[./](.+))?$/s.exec(name) ?? [];
  return layer ? { stack: `${stack}#`, layer, kind: rest.replace(/(?<=experts[._])\d+/, "*") } : undefined;
}
