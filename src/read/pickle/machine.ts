/** Python's pickle machine, protocols 1 to 5, with every call left unmade. The opcodes have their names from `pickletools`. */

import { damaged, type Source } from "../../bytes/source.js";
import type { InputError } from "../../support/errors.js";
import { LIMITS, overLimit } from "../../support/limits.js";
import { Walk } from "../walk.js";
import { Bytes, Float, Global, LONGEST_TEXT, type Pickled, PyObject } from "./objects.js";

const STOP = 0x2e;
const NEWLINE = 0x0a;

function isListOrDict(value: Pickled): boolean {
  return value instanceof PyObject && (value.type === "list" || value.type === "dict");
}

class Machine extends Walk {
  readonly stack: Pickled[] = [];
  readonly marks: number[] = [];
  readonly memo = new Map<number, Pickled>();
  readonly persistentIds: PyObject[] = [];
  private objects = 0;

  constructor(
    source: Source,
    private readonly hint?: string,
  ) {
    super(source, "pickle");
  }

  override damaged(why: string): InputError {
    return damaged(this.source.label, "pickle", `${why}, at byte ${this.position}`, this.hint);
  }

  line(): string {
    const bytes: number[] = [];
    for (let byte = this.byte(); byte !== NEWLINE; byte = this.byte())
      if (bytes.push(byte) > LONGEST_TEXT) throw this.damaged("a line has no end (pickle protocol 0 is not read)");
    return Buffer.from(bytes).toString("utf8");
  }

  /** Counts whatever takes memory of its own. */
  private allocate(): void {
    if (++this.objects > LIMITS.pickleObjects.most) throw overLimit(this.source.label, LIMITS.pickleObjects);
  }

  push(value: Pickled): void {
    if (typeof value !== "number" && typeof value !== "boolean" && value !== null) this.allocate();
    this.stack.push(value);
  }

  /** How much lies above the last mark. Nothing below it may be popped. */
  get height(): number {
    return this.stack.length - (this.marks.length > 0 ? this.marks[this.marks.length - 1] : 0);
  }

  top(): Pickled {
    if (this.height === 0) throw this.damaged("its stack is empty");
    return this.stack[this.stack.length - 1];
  }

  pop(count: number): Pickled[] {
    if (this.height < count) throw this.damaged("its stack is empty");
    return this.stack.splice(-count);
  }

  popToMark(): Pickled[] {
    const mark = this.marks.pop();
    if (mark === undefined) throw this.damaged("a mark is missing");
    return this.stack.splice(mark);
  }

  private target(): PyObject {
    const target = this.top();
    if (target instanceof PyObject) return target;
    throw this.damaged("it adds to something that is not a container");
  }

  add(field: "items" | "pairs", values: Pickled[]): void {
    if (field === "pairs" && values.length % 2 !== 0) throw this.damaged("a key has no value");
    if (field === "pairs" && values.some((key, index) => index % 2 === 0 && isListOrDict(key)))
      throw this.damaged("a key is a list or a dict");
    const target = this.target();
    const present = target[field];
    if (present) for (const value of values) present.push(value);
    else target[field] = values;
  }

  build([state]: Pickled[]): void {
    this.target().state = state;
  }

  pushContainer(type: "list" | "dict" | "set", values?: Pickled[]): void {
    this.push(new PyObject(type));
    if (values) this.add(type === "dict" ? "pairs" : "items", values);
  }

  pushCall([callable, args, keywords]: Pickled[]): void {
    if (!Array.isArray(args)) throw this.damaged("a call has no arguments");
    const isCallable = callable instanceof Global || (callable instanceof PyObject && !isListOrDict(callable));
    if (!isCallable) throw this.damaged("it calls something that is no function");
    const type = callable instanceof Global ? callable.name : "object";
    this.push(new PyObject(type, keywords === undefined ? args : [args, keywords]));
  }

  pushInstance([callable, ...args]: Pickled[]): void {
    this.pushCall([callable, args]);
  }

  pushGlobal([module, name]: Pickled[]): void {
    if (typeof module !== "string" || typeof name !== "string") throw this.damaged("a class has no name");
    this.push(new Global(`${module}.${name}`));
  }

  pushPersistent([id]: Pickled[]): void {
    // Old whole-model files give each class as ("module", class, file, source).
    const standsForClass = Array.isArray(id) && id[1] instanceof Global && id.length === 4;
    const reference = new PyObject("persistent", Array.isArray(id) ? id : [id]);
    if (!standsForClass) this.persistentIds.push(reference);
    this.push(standsForClass ? id[1] : reference);
  }

  pushText(length: number): void {
    this.push(length > LONGEST_TEXT ? new Bytes(this.span(length)) : this.utf8(length));
  }

  pushBytes(length: number): void {
    this.push(new Bytes(this.span(length)));
  }

  pushLong(length: number): void {
    if (length > LONGEST_TEXT) throw this.damaged("an integer is absurdly long");
    const hex = Buffer.from(this.bytes(length)).reverse().toString("hex");
    this.pushInteger(BigInt.asIntN(8 * length, BigInt(`0x0${hex}`)));
  }

  private pushInteger(integer: bigint): void {
    this.push(Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);
  }

  pushDecimal(line: string): void {
    if (!/^-?\d+L?$/.test(line)) throw this.damaged("an integer is not a number");
    if (line === "00" || line === "01") this.push(line === "01");
    else this.pushInteger(BigInt(line.replace("L", "")));
  }

  remember(key: number): void {
    // A memo entry for a new object is as good as free; one for an old object is not.
    if (this.memo.size >= this.objects) this.allocate();
    this.memo.set(key, this.top());
  }

  recall(key: number): void {
    const value = this.memo.get(key);
    if (value === undefined) throw this.damaged("it refers to an object that it never stored");
    this.stack.push(value);
  }
}

type Operation = (machine: Machine) => unknown;

const OPERATIONS: Record<string, [opcode: number, run: Operation]> = {
  PROTO: [0x80, (machine) => machine.byte()],
  FRAME: [0x95, (machine) => machine.unsigned(8)],
  MARK: [0x28, (machine) => machine.marks.push(machine.stack.length)],
  POP: [0x30, (machine) => (machine.height === 0 ? machine.popToMark() : machine.stack.pop())],
  POP_MARK: [0x31, (machine) => machine.popToMark()],
  DUP: [0x32, (machine) => machine.stack.push(machine.top())],

  NONE: [0x4e, (machine) => machine.push(null)],
  NEWTRUE: [0x88, (machine) => machine.push(true)],
  NEWFALSE: [0x89, (machine) => machine.push(false)],
  INT: [0x49, (machine) => machine.pushDecimal(machine.line())],
  LONG: [0x4c, (machine) => machine.pushDecimal(machine.line())],
  BININT: [0x4a, (machine) => machine.push(machine.unsigned(4) | 0)],
  BININT1: [0x4b, (machine) => machine.push(machine.byte())],
  BININT2: [0x4d, (machine) => machine.push(machine.unsigned(2))],
  LONG1: [0x8a, (machine) => machine.pushLong(machine.byte())],
  LONG4: [0x8b, (machine) => machine.pushLong(machine.unsigned(4))],
  BINFLOAT: [0x47, (machine) => machine.push(new Float(machine.bytes(8).readDoubleBE()))],

  SHORT_BINUNICODE: [0x8c, (machine) => machine.pushText(machine.byte())],
  BINUNICODE: [0x58, (machine) => machine.pushText(machine.unsigned(4))],
  BINUNICODE8: [0x8d, (machine) => machine.pushText(machine.unsigned(8))],
  SHORT_BINSTRING: [0x55, (machine) => machine.pushBytes(machine.byte())],
  BINSTRING: [0x54, (machine) => machine.pushBytes(machine.unsigned(4))],
  SHORT_BINBYTES: [0x43, (machine) => machine.pushBytes(machine.byte())],
  BINBYTES: [0x42, (machine) => machine.pushBytes(machine.unsigned(4))],
  BINBYTES8: [0x8e, (machine) => machine.pushBytes(machine.unsigned(8))],
  BYTEARRAY8: [0x96, (machine) => machine.pushBytes(machine.unsigned(8))],

  EMPTY_TUPLE: [0x29, (machine) => machine.push([])],
  TUPLE: [0x74, (machine) => machine.push(machine.popToMark())],
  TUPLE1: [0x85, (machine) => machine.push(machine.pop(1))],
  TUPLE2: [0x86, (machine) => machine.push(machine.pop(2))],
  TUPLE3: [0x87, (machine) => machine.push(machine.pop(3))],
  EMPTY_LIST: [0x5d, (machine) => machine.pushContainer("list")],
  LIST: [0x6c, (machine) => machine.pushContainer("list", machine.popToMark())],
  APPEND: [0x61, (machine) => machine.add("items", machine.pop(1))],
  APPENDS: [0x65, (machine) => machine.add("items", machine.popToMark())],
  EMPTY_DICT: [0x7d, (machine) => machine.pushContainer("dict")],
  DICT: [0x64, (machine) => machine.pushContainer("dict", machine.popToMark())],
  SETITEM: [0x73, (machine) => machine.add("pairs", machine.pop(2))],
  SETITEMS: [0x75, (machine) => machine.add("pairs", machine.popToMark())],
  EMPTY_SET: [0x8f, (machine) => machine.pushContainer("set")],
  ADDITEMS: [0x90, (machine) => machine.add("items", machine.popToMark())],
  FROZENSET: [0x91, (machine) => machine.pushContainer("set", machine.popToMark())],

  MEMOIZE: [0x94, (machine) => machine.remember(machine.memo.size)],
  BINPUT: [0x71, (machine) => machine.remember(machine.byte())],
  LONG_BINPUT: [0x72, (machine) => machine.remember(machine.unsigned(4))],
  BINGET: [0x68, (machine) => machine.recall(machine.byte())],
  LONG_BINGET: [0x6a, (machine) => machine.recall(machine.unsigned(4))],

  GLOBAL: [0x63, (machine) => machine.pushGlobal([machine.line(), machine.line()])],
  STACK_GLOBAL: [0x93, (machine) => machine.pushGlobal(machine.pop(2))],
  REDUCE: [0x52, (machine) => machine.pushCall(machine.pop(2))],
  NEWOBJ: [0x81, (machine) => machine.pushCall(machine.pop(2))],
  NEWOBJ_EX: [0x92, (machine) => machine.pushCall(machine.pop(3))],
  OBJ: [0x6f, (machine) => machine.pushInstance(machine.popToMark())],
  BUILD: [0x62, (machine) => machine.build(machine.pop(1))],
  BINPERSID: [0x51, (machine) => machine.pushPersistent(machine.pop(1))],
};

const BY_OPCODE: (Operation | undefined)[] = [];
for (const [opcode, run] of Object.values(OPERATIONS)) BY_OPCODE[opcode] = run;

interface Pickle {
  root: Pickled;
  /** How many bytes it took. */
  length: number;
  /** Its references to data outside itself, which for PyTorch are the storages. */
  persistentIds: PyObject[];
}

/** Reads the pickle at the start of `source`. `hint` is said if it is damaged. */
export function unpickle(source: Source, hint?: string): Pickle {
  const machine = new Machine(source, hint);
  for (let operations = 0; operations < LIMITS.pickleOperations.most; operations++) {
    const opcode = machine.byte();
    if (opcode === STOP) return { root: machine.top(), length: machine.position, persistentIds: machine.persistentIds };
    const run = BY_OPCODE[opcode];
    if (!run) throw machine.damaged(`0x${opcode.toString(16)} is no opcode of protocols 1 to 5`);
    run(machine);
    if (operations % 1024 === 0) machine.limit(LIMITS.pickleObjects, machine.stack.length + machine.marks.length);
  }
  throw overLimit(source.label, LIMITS.pickleOperations);
}
