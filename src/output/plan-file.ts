/** What `plan` writes and `cast` reads. Saved plans must apply in every later release. */

export const PLAN_VERSION = 1;
/** The one kind of checkpoint that a plan can be made for. */
export const PLAN_TARGET = "compressed-tensors";
