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
