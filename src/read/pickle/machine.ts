/** Python's pickle machine, protocols 1 to 5, with every call left unmade. The opcodes have their names from `pickletools`. */

import type { Source } from "../../bytes/source.js";
import { checkLimit, LIMITS, overLimit } from "../../support/limits.js";
import { Cursor } from "./cursor.js";
import { Bytes, Float, Global, LONGEST_TEXT, type Pickled, PyObject } from "./objects.js";

const STOP = 0x2e;

function isListOrDict(value: Pickled): boolean {
  return value instanceof PyObject && (value.type === "list" || value.type === "dict");
}

class Machine {
  readonly stack: Pickled[] = [];
  readonly marks: number[] = [];
  readonly memo = new Map<number, Pickled>();
  readonly persistentIds: PyObject[] = [];
  private objects = 0;

  constructor(readonly cursor: Cursor) {}

  /** Counts whatever takes memory of its own. */
  allocate(): void {
    this.objects++;
    if (this.objects > LIMITS.pickleObjects.most) throw overLimit(this.cursor.source.label, LIMITS.pickleObjects);
  }

  push(value: Pickled): void {
    if (typeof value !== "number" && typeof value !== "boolean" && value !== null) this.allocate();
    this.stack.push(value);
  }

  /** The stack's height at the last mark. Nothing below it may be popped. */
  get floor(): number {
    return this.marks.length > 0 ? this.marks[this.marks.length - 1] : 0;
  }

  top(): Pickled {
    if (this.stack.length <= this.floor) throw this.cursor.damaged("its stack is empty");
    return this.stack[this.stack.length - 1];
  }

  pop(): Pickled {
    const value = this.top();
    this.stack.pop();
    return value;
  }

  popMany(count: number): Pickled[] {
    return Array.from({ length: count }, () => this.pop()).reverse();
  }

  popToMark(): Pickled[] {
    const mark = this.marks.pop();
    if (mark === undefined) throw this.cursor.damaged("a mark is missing");
    return this.stack.splice(mark);
  }

  target(): PyObject {
    const target = this.top();
    if (target instanceof PyObject) return target;
    throw this.cursor.damaged("it adds to something that is not a container");
  }

  private checkPairs(pairs: Pickled[]): void {
    if (pairs.length % 2 !== 0) throw this.cursor.damaged("a key has no value");
    for (let index = 0; index < pairs.length; index += 2)
      if (isListOrDict(pairs[index])) throw this.cursor.damaged("a key is a list or a dict");
  }

  add(field: "items" | "pairs", values: Pickled[]): void {
    if (field === "pairs") this.checkPairs(values);
    const target = this.target();
    const present = target[field];
    if (present) for (const value of values) present.push(value);
    else target[field] = values;
  }

  pushContainer(type: "list" | "dict" | "set", values?: Pickled[]): void {
    this.push(new PyObject(type));
    if (values) this.add(type === "dict" ? "pairs" : "items", values);
  }

  call([callable, args]: Pickled[]): void {
    if (!Array.isArray(args)) throw this.cursor.damaged("a call has no arguments");
    const isCallable = callable instanceof Global || (callable instanceof PyObject && !isListOrDict(callable));
    if (!isCallable) throw this.cursor.damaged("it calls something that is no function");
    this.push(new PyObject(callable instanceof Global ? callable.name : "object", args));
  }

  pushText(length: number): void {
    this.push(length > LONGEST_TEXT ? new Bytes(this.cursor.span(length)) : this.cursor.utf8(length));
  }

  pushBytes(length: number): void {
    this.push(new Bytes(this.cursor.span(length)));
  }

  pushLong(length: number): void {
    if (length > LONGEST_TEXT) throw this.cursor.damaged("an integer is absurdly long");
    const hex = Buffer.from(this.cursor.bytes(length)).reverse().toString("hex");
    this.pushInteger(BigInt.asIntN(8 * length, BigInt(`0x0${hex}`)));
  }

  pushInteger(integer: bigint): void {
    this.push(Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);
  }

  pushDecimal(line: string): void {
    if (!/^-?\d+L?$/.test(line)) throw this.cursor.damaged("an integer is not a number");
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
    if (value === undefined) throw this.cursor.damaged("it refers to an object that it never stored");
    this.stack.push(value);
  }

  build(): void {
    const state = this.pop();
    this.target().state = state;
  }

  stackGlobal(): void {
    const [module, name] = this.popMany(2);
    if (typeof module !== "string" || typeof name !== "string") throw this.cursor.damaged("a class has no name");
    this.push(new Global(`${module}.${name}`));
  }

  persistent(id: Pickled): void {
    // Old whole-model files give each class as ("module", class, file, source).
    const standsForClass = Array.isArray(id) && id[1] instanceof Global && id.length === 4;
    const reference = new PyObject("persistent", Array.isArray(id) ? id : [id]);
    if (!standsForClass) this.persistentIds.push(reference);
    this.push(standsForClass ? id[1] : reference);
  }
}

type Operation = (machine: Machine, cursor: Cursor) => unknown;

const OPERATIONS: Record<string, [opcode: number, run: Operation]> = {
  PROTO: [0x80, (_, cursor) => cursor.byte()],
  FRAME: [0x95, (_, cursor) => cursor.unsigned(8)],
  MARK: [0x28, (machine) => machine.marks.push(machine.stack.length)],
  POP: [0x30, (machine) => (machine.floor === machine.stack.length ? machine.popToMark() : machine.pop())],
  POP_MARK: [0x31, (machine) => machine.popToMark()],
  DUP: [0x32, (machine) => machine.stack.push(machine.top())],

  NONE: [0x4e, (machine) => machine.push(null)],
  NEWTRUE: [0x88, (machine) => machine.push(true)],
  NEWFALSE: [0x89, (machine) => machine.push(false)],
  INT: [0x49, (machine, cursor) => machine.pushDecimal(cursor.line())],
  LONG: [0x4c, (machine, cursor) => machine.pushDecimal(cursor.line())],
  BININT: [0x4a, (machine, cursor) => machine.push(cursor.unsigned(4) | 0)],
  BININT1: [0x4b, (machine, cursor) => machine.push(cursor.byte())],
  BININT2: [0x4d, (machine, cursor) => machine.push(cursor.unsigned(2))],
  LONG1: [0x8a, (machine, cursor) => machine.pushLong(cursor.byte())],
  LONG4: [0x8b, (machine, cursor) => machine.pushLong(cursor.unsigned(4))],
  BINFLOAT: [0x47, (machine, cursor) => machine.push(new Float(cursor.bytes(8).readDoubleBE()))],

  SHORT_BINUNICODE: [0x8c, (machine, cursor) => machine.pushText(cursor.byte())],
  BINUNICODE: [0x58, (machine, cursor) => machine.pushText(cursor.unsigned(4))],
  BINUNICODE8: [0x8d, (machine, cursor) => machine.pushText(cursor.unsigned(8))],
  SHORT_BINSTRING: [0x55, (machine, cursor) => machine.pushBytes(cursor.byte())],
  BINSTRING: [0x54, (machine, cursor) => machine.pushBytes(cursor.unsigned(4))],
  SHORT_BINBYTES: [0x43, (machine, cursor) => machine.pushBytes(cursor.byte())],
  BINBYTES: [0x42, (machine, cursor) => machine.pushBytes(cursor.unsigned(4))],
  BINBYTES8: [0x8e, (machine, cursor) => machine.pushBytes(cursor.unsigned(8))],
  BYTEARRAY8: [0x96, (machine, cursor) => machine.pushBytes(cursor.unsigned(8))],

  EMPTY_TUPLE: [0x29, (machine) => machine.push([])],
  TUPLE: [0x74, (machine) => machine.push(machine.popToMark())],
  TUPLE1: [0x85, (machine) => machine.push(machine.popMany(1))],
  TUPLE2: [0x86, (machine) => machine.push(machine.popMany(2))],
  TUPLE3: [0x87, (machine) => machine.push(machine.popMany(3))],
  EMPTY_LIST: [0x5d, (machine) => machine.pushContainer("list")],
  LIST: [0x6c, (machine) => machine.pushContainer("list", machine.popToMark())],
  APPEND: [0x61, (machine) => machine.add("items", machine.popMany(1))],
  APPENDS: [0x65, (machine) => machine.add("items", machine.popToMark())],
  EMPTY_DICT: [0x7d, (machine) => machine.pushContainer("dict")],
  DICT: [0x64, (machine) => machine.pushContainer("dict", machine.popToMark())],
  SETITEM: [0x73, (machine) => machine.add("pairs", machine.popMany(2))],
  SETITEMS: [0x75, (machine) => machine.add("pairs", machine.popToMark())],
  EMPTY_SET: [0x8f, (machine) => machine.pushContainer("set")],
  ADDITEMS: [0x90, (machine) => machine.add("items", machine.popToMark())],
  FROZENSET: [0x91, (machine) => machine.pushContainer("set", machine.popToMark())],

  MEMOIZE: [0x94, (machine) => machine.remember(machine.memo.size)],
  BINPUT: [0x71, (machine, cursor) => machine.remember(cursor.byte())],
  LONG_BINPUT: [0x72, (machine, cursor) => machine.remember(cursor.unsigned(4))],
  BINGET: [0x68, (machine, cursor) => machine.recall(cursor.byte())],
  LONG_BINGET: [0x6a, (machine, cursor) => machine.recall(cursor.unsigned(4))],

  GLOBAL: [0x63, (machine, cursor) => machine.push(new Global(`${cursor.line()}.${cursor.line()}`))],
  STACK_GLOBAL: [0x93, (machine) => machine.stackGlobal()],
  REDUCE: [0x52, (machine) => machine.call(machine.popMany(2))],
  NEWOBJ: [0x81, (machine) => machine.call(machine.popMany(2))],
  NEWOBJ_EX: [0x92, (machine) => machine.call(withKeywords(machine.popMany(3)))],
  OBJ: [0x6f, (machine) => machine.call(withRest(machine.popToMark()))],
  BUILD: [0x62, (machine) => machine.build()],
  BINPERSID: [0x51, (machine) => machine.persistent(machine.pop())],
};

function withKeywords([callable, args, keywords]: Pickled[]): Pickled[] {
  return [callable, [args, keywords]];
}

function withRest([callable = null, ...args]: Pickled[]): Pickled[] {
  return [callable, args];
}

const BY_OPCODE: (Operation | undefined)[] = [];
for (const [opcode, run] of Object.values(OPERATIONS)) BY_OPCODE[opcode] = run;

export interface Pickle {
  root: Pickled;
  /** How many bytes it took. */
  length: number;
  /** Its references to data outside itself, which for PyTorch are the storages. */
  persistentIds: PyObject[];
}

/** Reads the pickle at the start of `source`. `hint` is said if it is damaged. */
export function unpickle(source: Source, hint?: string): Pickle {
  const cursor = new Cursor(source, hint);
  const machine = new Machine(cursor);
  for (let operations = 0; operations < LIMITS.pickleOperations.most; operations++) {
    const opcode = cursor.byte();
    if (opcode === STOP) return { root: machine.pop(), length: cursor.position, persistentIds: machine.persistentIds };
    const run = BY_OPCODE[opcode];
    if (!run) throw cursor.damaged(`0x${opcode.toString(16)} is no opcode of protocols 1 to 5`);
    run(machine, cursor);
    if (operations % 1024 === 0)
      checkLimit(source.label, LIMITS.pickleObjects, machine.stack.length + machine.marks.length);
  }
  throw overLimit(source.label, LIMITS.pickleOperations);
}
