/**
 * Stands in for a PyTorch program, so that the command's side is tested with Node alone. Its one output moves by
 * `surprise` times the root of Σ importance · (q − w)², where a tensor's importance is 4 to the power of its place.
 *
 *     node stand-in.js MODEL.safetensors SCENARIO_AS_JSON
 */
import { once } from "node:events";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { pathToFileURL } from "node:url";

function decoded(bytes, dtype) {
  const own = Uint8Array.from(bytes).buffer;
  if (dtype === "float32") return new Float32Array(own);
  const [fractionBits, bias] = dtype === "float16" ? [10, 15] : [7, 127];
  return Float32Array.from(new Uint16Array(own), (code) => {
    const exponent = (code & 0x7fff) >> fractionBits;
    const fraction = (code % 2 ** fractionBits) / 2 ** fractionBits;
    return (code >> 15 ? -1 : 1) * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - bias);
  });
}

export function weightsIn(path) {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__, ...header } = JSON.parse(file.subarray(8, start));
  return Object.entries(header).map(([name, { shape, data_offsets: offsets }]) => ({
    name,
    shape,
    values: decoded(file.subarray(start + offsets[0], start + offsets[1]), "float32"),
  }));
}

export const importanceAt = (place) => 4 ** (place % 5) / 1000;

/** What a loader or a program may do to the file's tensors. */
const CHANGES = {
  rename: (weights) => weights.map((weight, place) => ({ ...weight, name: `net.p${place}` })),
  bf16: (weights) =>
    weights.map((weight) => {
      const bits = new Uint32Array(weight.values.buffer).map((code) => (code + 0x7fff + ((code >> 16) & 1)) & ~0xffff);
      return { ...weight, values: new Float32Array(bits.buffer) };
    }),
  join: (weights) =>
    weights.flatMap((weight) => {
      if (weight.name.includes("up_proj")) return [];
      const up = weights.find(({ name }) => name !== weight.name && name === weight.name.replace("gate", "up"));
      if (!up) return weight;
      return { name: `${weight.name}_up`, shape: [2, ...up.shape], values: [...weight.values, ...up.values] };
    }),
  split: (weights) =>
    weights.flatMap((weight) => {
      const { name, shape, values } = weight;
      if (!name.includes("q_proj")) return weight;
      const half = (at) => values.slice((at * values.length) / 2, ((at + 1) * values.length) / 2);
      return [0, 1].map((at) => ({ name: `${name}.${at}`, shape: [shape[0] / 2, shape[1]], values: half(at) }));
    }),
  tune: (weights) =>
    weights.map((one) =>
      one.name.includes("1.mlp.down") ? { ...one, values: one.values.map((value) => value * 1.01) } : one,
    ),
  tuneAll: (weights) => weights.map((one) => ({ ...one, values: one.values.map((value) => value + 1) })),
  adapter: (weights) => [...weights, { name: "lora_A.weight", shape: [2, 3], values: [1, 2, 3, 4, 5, 6] }],
  layer0: (weights) => weights.filter(({ name }) => name.includes("layers.0.")),
  layer1: (weights) => weights.filter(({ name }) => name.includes("layers.1.")),
};

async function main(
  path,
  { modules = [[]], calls = 8, surprise = 1, spread = 1, caller = null, log, failure, status = 0, dies },
) {
  if (log) appendFileSync(log, "ran\n");
  const socket = connect(JSON.parse(process.env.PRECISION_SCAN_RECORD).plan.address);
  await once(socket, "connect");
  const chunks = socket[Symbol.asyncIterator]();
  let held = Buffer.alloc(0);
  const take = async (lengthOf) => {
    while (!lengthOf()) {
      const { value, done } = await chunks.next();
      if (done) process.exit(status);
      held = Buffer.concat([held, value]);
    }
    const taken = held.subarray(0, lengthOf());
    held = held.subarray(taken.length);
    return taken;
  };
  const hear = async () => JSON.parse(await take(() => held.indexOf("\n") + 1));
  const say = (message) => socket.write(`${JSON.stringify(message)}\n`);

  const parts = new Set();
  for (const changes of modules) {
    const weights = changes.reduce((own, change) => CHANGES[change](own), weightsIn(path));
    say({
      kind: "module",
      name: "Net",
      caller,
      weights: weights.map(({ name, shape }) => ({ name, shape, isParameter: true })),
    });
    let request = await hear();
    for (; request.kind === "sample"; request = await hear()) {
      const sample = ([name, places]) => places.map((at) => weights.find((one) => one.name === name).values[at]);
      say({ values: request.samples.map(sample) });
    }
    if (request.part !== null) parts.add(request.part);
  }
  say({ kind: "end", calls: [...parts].flatMap((part) => Array(calls).fill(part)), failure: null });

  const loaded = new Map();
  const learnt = new Set();
  let reference;
  const answers = {
    async load({ tensors }) {
      for (const [index, dtype, size] of tensors)
        loaded.set(index, decoded(await take(() => held.length >= size && size), dtype));
    },
    expect() {
      reference = new Map(loaded);
    },
    learn({ call }) {
      if (dies) process.exit(0);
      learnt.add(call);
      return failure && { failure };
    },
    write({ path: target, shapes }) {
      const roots = shapes.map(([index]) =>
        Buffer.from(loaded.get(index).map(() => Math.sqrt(importanceAt(index))).buffer),
      );
      let end = 0;
      const entries = shapes.map(([index, shape], at) => {
        end += roots[at].length;
        return [index, { dtype: "F32", shape, data_offsets: [end - roots[at].length, end] }];
      });
      const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
      writeFileSync(
        target,
        Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header, ...roots]),
      );
    },
    measure({ call }) {
      let damage = 0;
      for (const [index, values] of loaded)
        for (const [at, value] of values.entries())
          damage += importanceAt(index) * (value - reference.get(index)[at]) ** 2;
      const error = (learnt.has(call) ? 1 : surprise / spread ** (call % 2)) * Math.sqrt(damage);
      return {
        broke: null,
        outputs: [
          { name: "logits", kind: "logits", error },
          { name: "ids", kind: "integer", error: 0.4 },
        ],
      };
    },
  };
  for (;;) {
    const request = await hear();
    say((await answers[request.kind](request)) ?? {});
  }
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) await main(process.argv[2], JSON.parse(process.argv[3]));
