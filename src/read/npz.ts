/** NumPy's NPZ: a zip of NPY files. */
import { NPY_MAGIC, npyMembers } from "./npy.js";
import { type Member, type ReadContext, startsWith } from "./reader.js";
import { release, type Source } from "./source.js";
import { openMember, peekMember, type ZipMember } from "./zip.js";

export async function* npzMembers(archive: Source, members: ZipMember[], context: ReadContext): AsyncGenerator<Member> {
  for (const member of members) {
    const name = member.name.replace(/\.npy$/, "");
    if (name === member.name && !startsWith(peekMember(archive, member), NPY_MAGIC)) {
      yield { name, skip: "not an NPY array" };
      continue;
    }
    // An unwanted name can still hold wanted ones, if it is a pickled dict.
    if (!context.wants(name) && !peekMember(archive, member).includes("|O")) {
      yield { name };
      continue;
    }
    const source = await openMember(archive, member, context);
    try {
      yield* npyMembers(source, name, context);
    } finally {
      release(source);
    }
  }
}
