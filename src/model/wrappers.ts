/** What wrapping a module adds to the names of its parameters. */

const WRAPPERS = [
  "module", // DataParallel, DistributedDataParallel, DeepSpeed
  "_orig_mod", // torch.compile
  "_checkpoint_wrapped_module", // PyTorch's activation checkpointing
  "_fsdp_wrapped_module", // FSDP
  "_fpw_module", // FairScale's FSDP
  "_forward_module", // Lightning
  "_original_module", // Lightning Fabric
  "_module", // Opacus
];
const WRAPPER = new RegExp(`(?<=^|\\.)(${WRAPPERS.join("|")})\\.`, "g");

export function withoutWrappers(name: string): string {
  return name.replace(WRAPPER, "");
}

/** Also without the `model.` under which a task's head or a trainer keeps it. */
export function innermostName(name: string): string {
  return withoutWrappers(name).replace(/^(model\.)+/, "");
}

/** Without the key under which a checkpoint holds its model, as Lightning's, Flax's and BasicSR's do. */
export function withoutModelKey(name: string): string {
  return name.replace(/^(\w*state_dict|params|weights|net)[./]/, "");
}

/** Without what nearly every name of a model starts with, as long as a layer is left. */
export function withoutCommonStart(name: string): string {
  return withoutWrappers(name).replace(/^((model|state_dict)\.)+(?=.+\.)/, "");
}

/** Whether one name is the other under a prefix, as a task's head or a wrapper adds. */
export function isSameName(left: string, right: string): boolean {
  const [one, other] = [left, right].map((name) => `.${withoutWrappers(name)}`);
  return one.endsWith(other) || other.endsWith(one);
}

/** A whole number that is the larger the more alike two names are. Renaming tends to keep the end, and the layer's number. */
export function nameLikeness(left: string, right: string): number {
  const [one, other] = [left, right].map((name) => withoutWrappers(name).split(".").reverse());
  const inPlace = one.filter((word, place) => word === other[place]).length;
  return inPlace + one.filter((word) => other.includes(word)).length;
}
