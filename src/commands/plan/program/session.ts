/** Runs the user's program once, and holds it at its end for as long as its calls are being replayed. */

import { once } from "node:events";
import { createServer } from "node:net";
import { platform, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { backupsIn, restoreBackups, withNews } from "../../../program/backups.js";
import { runProgram } from "../../../program/program.js";
import { whyNotEntered } from "../../../program/scratch.js";
import { InputError, systemError } from "../../../support/errors.js";
import { printable } from "../../../support/text.js";
import type { Job, Planning } from "../plan.js";
import { type End, HungUp, Line, replayError } from "./line.js";
import { Fingerprints } from "./pairing.js";
import { Parts } from "./parts.js";

export interface Session {
  line: Line;
  parts: Parts;
  end: End;
  scratch: string;
}

/** A process that has called, and whose program may not have ended yet. */
type Caller = Pick<Session, "line" | "parts"> & { end?: End };

/** That of macOS, which has the shortest. */
const LONGEST_SOCKET_PATH = 103;

function addressIn(scratch: string): string {
  if (platform() === "win32") return `\\\\.\\pipe\\${basename(scratch)}`;
  const address = join(scratch, "line");
  if (Buffer.byteLength(address) <= LONGEST_SOCKET_PATH) return address;
  throw new InputError(`the path of ${printable(tmpdir())} is too long for a socket.\nSet TMPDIR to a shorter one.`);
}

/** Throws why no process came to its end with calls to replay. */
function refuseUnused(callers: Caller[], scratch: string): never {
  const { parts, end } = callers.find((caller) => caller.parts.kept.length > 0) ?? callers[0] ?? {};
  if (end?.failure) throw replayError(end.failure);
  parts?.refuseOtherWeights();
  if (end) throw replayError({ code: "cached", detail: null, site: null });
  if (parts)
    throw new InputError("the process that ran the model failed, or was ended, before its calls were replayed.");
  const noModule =
    "it called no torch.nn.Module that has parameters.\nRun the model on a few inputs, with PyTorch 2.6 or later.";
  throw new InputError(`nothing was seen of the program: ${whyNotEntered(scratch) ?? noModule}`);
}

/** Of several processes, the first that ends with calls is used. A program that fails gives no result. */
export async function withProgram(
  job: Job,
  scratch: string,
  use: (session: Session) => Promise<Planning>,
): Promise<Planning> {
  const { scope, filter, options, parent } = job;
  const fingerprints = new Fingerprints(scope.tensors);
  const address = addressIn(scratch);
  const callers: Caller[] = [];
  const conversations: Promise<void>[] = [];
  const errors: unknown[] = [];
  let used: Promise<Planning> | undefined;

  const converse = async (line: Line): Promise<void> => {
    const caller: Caller = { line, parts: new Parts(scope, filter, fingerprints) };
    callers.push(caller);
    caller.end = await caller.parts.listen(line);
    if (used || caller.end.calls.length === 0) return;
    used = use({ ...caller, end: caller.end, scratch });
    await used;
  };
  const server = createServer((socket) => {
    const line = new Line(socket);
    const conversation = converse(line).catch((error) => void errors.push(error));
    conversations.push(conversation.finally(() => line.close()));
  });
  try {
    await once(server.listen(address), "listening").catch((error) => {
      throw systemError(error, `listen at ${printable(address)}`);
    });
    const settings = { folder: scratch, backups: backupsIn(scratch), plan: { address } };
    const program = { command: options.program ?? [], settings, scratch, printsToStderr: Boolean(options.json) };
    const failure = await runProgram(program, parent);
    for (const { line } of callers) line.close();
    const restored = restoreBackups(settings.backups, failure, scratch);
    await Promise.all(conversations);
    if (failure) throw new InputError(withNews(`the program ${failure}, so there is no plan.`, restored));
    const error = errors.find((thrown) => !(thrown instanceof HungUp));
    if (error) throw error;
    const planning = await (used ?? refuseUnused(callers, scratch)).catch(() => {
      throw new InputError("the process that ran the model was ended before its calls were replayed.");
    });
    return { ...planning, warnings: [...planning.warnings, ...restored] };
  } finally {
    server.close();
  }
}
