/** The input, an option or an output is unusable. The message says what was found and what to do. */
export class InputError extends Error {
  override readonly name = "InputError";
}

const SYSTEM_REASONS: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  EACCES: "permission is denied",
  EPERM: "permission is denied",
  EISDIR: "it is a folder",
  ENOTDIR: "part of its path is not a folder",
  ELOOP: "its symbolic links form a loop",
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EFBIG: "it would pass the file size limit",
  EMFILE: "too many files are open (see ulimit -n)",
  EROFS: "the file system is read-only",
};

export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Words a failed system call, such as "cannot read x: permission is denied". Other errors pass through. */
export function systemError(error: unknown, action: string, hint?: string): unknown {
  if (!(error instanceof Error && "syscall" in error)) return error;
  const reason = SYSTEM_REASONS[errorCode(error) ?? ""] ?? error.message;
  return new InputError(`cannot ${action}: ${reason}.${hint ? `\n${hint}` : ""}`);
}

export function attempt<T>(action: string, run: () => T, hint?: string): T {
  try {
    return run();
  } catch (error) {
    throw systemError(error, action, hint);
  }
}

export interface Warning {
  /** Null when it is about the run as a whole. */
  file: string | null;
  code: string;
  message: string;
}

/** About the run as a whole. Nothing if it concerns no tensor. */
export function warningOn(concerned: unknown[], code: string, message: string): Warning[] {
  return concerned.length > 0 ? [{ file: null, code, message }] : [];
}
