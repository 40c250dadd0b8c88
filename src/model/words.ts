/** A test of a name, which any of the patterns passes. They all have the same flags. */
export function matching(...patterns: RegExp[]): (name: string) => boolean {
  const any = new RegExp(patterns.map(({ source }) => source).join("|"), patterns[0].flags);
  return (name) => any.test(name);
}

/** "fc1GradsAvg" as fc, 1, grads and avg. A rule matches whole words, since "writer" ends in "iter". */
export function wordsOf(text: string): string[] {
  return text.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g)?.map((word) => word.toLowerCase()) ?? [];
}

/** A dict's key, and not a module's name such as `gradient_head`, has no other words than these. */
const CONTAINER_WORD =
  /^(\w*grads?|gradients|activations?|optimi[sz]ers?|optim|opt|states?|dict|weights?|model|params?|named|base|\d+)$/;
/** Longer names are told by their two ends. */
const LONGEST_NAME = 1000;

/** For each component of a tensor's name, the words that say what the tensor is. A module's own name has none. */
export function tellingWords(name: string): string[] {
  const ends = name.length > LONGEST_NAME ? `${name.slice(0, 500)}.${name.slice(-500)}` : name;
  return ends.split(/[./]/).map((component, index, { length }) => {
    const words = wordsOf(component);
    // Many models have a module that is called just that.
    const isContainer = component !== "activation" && words.every((word) => CONTAINER_WORD.test(word));
    return isContainer || index === length - 1 ? words.join(" ") : "";
  });
}
