import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

/** What a plan does to a program's outputs is measured on what `cast` itself writes. */
export function planCommand(cast: CommandSpec): CommandSpec {
  return {
    arguments: {
      "<weights...>": "a model, with a program after -- that runs it; or with --gradients, or Adam's state",
    },
    takesProgram: true,
    flags: {
      Formats: {
        ...flags.formats("int4:group-32,int8 and 16 bits with a program, else nvfp4,fp8-e4m3:per-row,bf16"),
        ...flags.BEHAVIOUR,
      },
      "Plan (with none of the first three, only the curve)": {
        "--max-output-error <share>": "the smallest plan that moves the program's outputs by no more, such as 10%",
        "--size <bytes>": "the best plan with which the whole model fits, such as 70MiB or 4GB",
        "--bits <average>": "the best with at most these bits a planned value, scales included",
        "--for <target>": "compressed-tensors (the default for a model's folder with a program), or file",
        "--unverified": "for compressed-tensors, also plan what is not known to load",
      },
      Input: {
        "--gradients <input>": flags.repeatable("one batch's gradients, named as the weights; repeatable"),
        ...flags.filters("plan"),
        ...flags.LAYOUT,
        ...flags.THREADS,
      },
      Output: flags.outputs("a .json plan for cast, or an .html or .md report", "tensor"),
    },
    examples: [
      "plan model/ --max-output-error 10% -o plan.json -- python run.py",
      "plan model/ --size 4GB -o plan.json -o plan.html -- python run.py",
      "plan checkpoint.pt --bits 5",
    ],
    run: async (paths, options, surroundings) => (await import("./run.js")).run(paths, options, surroundings, cast),
  };
}
