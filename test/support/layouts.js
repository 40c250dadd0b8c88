/**
 * Each container, written from its specification around any list of members. A member is `{ name, kind, data }`:
 * "floats" are float32, "integers" are int32, and "opaque" is floating data in a form that the product does not decode.
 */
import { gzipSync } from "node:zlib";
import { npy, safetensorsHeader, storedTensors } from "./writers.js";

const join = (...parts) =>
  Buffer.concat(parts.flat(Infinity).map((part) => (typeof part === "string" ? Buffer.from(part, "latin1") : part)));

function little(bytes, value) {
  const buffer = Buffer.alloc(8);
  buffer.writeBigUInt64LE(BigInt(value));
  return buffer.subarray(0, bytes);
}
const u16 = (value) => little(2, value);
const u32 = (value) => little(4, value);
const u64 = (value) => little(8, value);
const wordsOf = ({ data }) => data.length / 4;

function zip(files) {
  const bodies = [];
  const directory = [];
  for (const [name, data] of files) {
    const crc = gzipSync(data).subarray(-8, -4);
    const fields = ["\x14\0", Buffer.alloc(8), crc, u32(data.length), u32(data.length), u16(name.length), u16(0)];
    directory.push("PK\x01\x02\x14\0", fields, Buffer.alloc(10), u32(join(bodies).length), name);
    bodies.push("PK\x03\x04", fields, name, data);
  }
  const counts = [u16(files.length), u16(files.length), u32(join(directory).length), u32(join(bodies).length)];
  return join(bodies, directory, "PK\x05\x06", u32(0), counts, u16(0));
}

function npyOf(member) {
  if (member.kind === "opaque") return npy(member.data, [member.data.length / 16], { descr: "<f16" });
  return npy(member.data, [wordsOf(member)], { descr: member.kind === "floats" ? "<f4" : "<i4" });
}

const text = (value) => ["X", u32(value.length), value];
const int = (value) => ["J", u32(value)];
const tuple = (...items) => ["(", items, "t"];
const call = (name, ...args) => [`c${name.replace(/\.(?=\w+$)/, "\n")}\n`, tuple(...args), "R"];
const bytes = (data) => ["B", u32(data.length), data];
const pickled = (value) => join("\x80\x03", value, ".");
const dict = (members, contentOf) => ["}(", members.map((member) => [text(member.name), contentOf(member)]), "u"];

function arrayInPickle(member) {
  if (member.kind === "opaque") return call("vendor.Tensor", bytes(member.data));
  const dtype = call("numpy.dtype", text(member.kind === "floats" ? "f4" : "i4"));
  return call("numpy._core.numeric._frombuffer", bytes(member.data), dtype, tuple(int(wordsOf(member))), text("C"));
}

function tensorInPickle(member) {
  const type = { floats: "Float", integers: "Int", opaque: "QInt32" }[member.kind];
  const id = tuple(text("storage"), `ctorch\n${type}Storage\n`, text(member.name), text("cpu"), int(wordsOf(member)));
  const builder = member.kind === "opaque" ? "_rebuild_qtensor" : "_rebuild_tensor_v2";
  return call(`torch._utils.${builder}`, [id, "Q"], int(0), tuple(int(wordsOf(member))), tuple(int(1)));
}

function torchZip(members, listed = members) {
  const storages = members.map(({ name, data }) => [`a/data/${name}`, data]);
  return zip([["a/data.pkl", pickled(dict(listed, tensorInPickle))], ...storages]);
}

function torchLegacy(members) {
  const magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  const keys = ["](", members.map(({ name }) => text(name)), "e"];
  return join(
    [magic, int(1001), "}", dict(members, tensorInPickle), keys].map(pickled),
    members.map((member) => [u64(wordsOf(member)), member.data]),
  );
}

function distributed(members) {
  const object = (name, fields) => [
    call(`torch.distributed.checkpoint.metadata.${name}`),
    "}(",
    Object.entries(fields).map(([key, value]) => [text(key), value]),
    "ub",
  ];
  const chunks = members.map((member) =>
    zip([
      ["a/data.pkl", pickled(tensorInPickle(member))],
      [`a/data/${member.name}`, member.data],
    ]),
  );
  const description = (member) => {
    const dtype = { floats: "float32", integers: "int32", opaque: "qint32" }[member.kind];
    const size = tuple(int(wordsOf(member)));
    const chunk = object("ChunkStorageMetadata", { offsets: tuple(int(0)), sizes: size });
    const properties = object("TensorProperties", { dtype: `ctorch\n${dtype}\n` });
    return object("TensorStorageMetadata", { properties, size, chunks: tuple(chunk) });
  };
  const places = members.map(({ name }, index) => [
    object("MetadataIndex", { fqn: text(name), offset: tuple(int(0)) }),
    object("Info", {
      relative_path: text("__0_0.distcp"),
      offset: int(join(chunks.slice(0, index)).length),
      length: int(chunks[index].length),
    }),
  ]);
  const metadata = object("Metadata", {
    state_dict_metadata: dict(members, description),
    storage_data: ["}(", places, "u"],
  });
  return { "__0_0.distcp": join(chunks), ".metadata": pickled(metadata) };
}

function safetensors(members) {
  let end = 0;
  const entries = members.map(({ name, kind, data }) => {
    end += data.length;
    const [dtype, count] =
      kind === "opaque" ? ["F4", 2 * data.length] : [kind === "floats" ? "F32" : "I32", data.length / 4];
    return [name, { dtype, shape: [count], data_offsets: [end - data.length, end] }];
  });
  return join(
    safetensorsHeader(JSON.stringify(Object.fromEntries(entries))),
    members.map(({ data }) => data),
  );
}

function json(members) {
  const contentOf = (member) => {
    const shape = [wordsOf(member)];
    if (member.kind === "opaque") return { shape, data: member.data.toString("base64") };
    const data = Array.from({ length: shape[0] }, (_, index) => member.data.readFloatLE(4 * index));
    return { shape, data, dtype: member.kind === "floats" ? "float32" : "int32" };
  };
  return Buffer.from(JSON.stringify(Object.fromEntries(members.map((member) => [member.name, contentOf(member)]))));
}

/** A weight of one row, in a scheme that is decoded or in one that is not. */
function quantised(members) {
  const tensors = members.flatMap(({ name, kind, data }) => {
    if (kind === "integers") return [[name, ["I32", [data.length / 4], data]]];
    if (kind === "opaque") return [[`${name}.qweight`, ["I32", [1, data.length / 4], data]]];
    const ones = new Uint8Array(data.length / 4).fill(0x38);
    return [
      [`${name}.weight`, ["F8_E4M3", [1, ones.length], ones]],
      [`${name}.weight_scale`, ["F32", [1], data.subarray(0, 4)]],
    ];
  });
  return storedTensors(Object.fromEntries(tensors));
}

function onnx(members) {
  const varint = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))]);
  const number = (field, value) => Buffer.from([field << 3, ...varint(value)]);
  const nested = (field, ...parts) => [Buffer.from([(field << 3) | 2, ...varint(join(parts).length)]), parts];
  const initializers = members.map(({ name, kind, data }) => {
    // FLOAT, INT32 and FLOAT4E2M1.
    const type = { floats: 1, integers: 6, opaque: 23 }[kind];
    const count = kind === "opaque" ? 2 * data.length : data.length / 4;
    return nested(5, number(1, count), number(2, type), nested(8, name), nested(9, data));
  });
  return join(number(1, 11), nested(2, "onnx"), nested(7, initializers), nested(8, number(2, 23)));
}

function gguf(members) {
  let offset = 0;
  const infos = members.map(({ name, kind, data }) => {
    offset += data.length;
    // F32, I32 and Q8_K, whose blocks of 256 values take 292 bytes.
    const type = { floats: 0, integers: 26, opaque: 15 }[kind];
    const count = kind === "opaque" ? 256 * Math.ceil(data.length / 292) : data.length / 4;
    const stored = kind === "opaque" ? Buffer.alloc((count / 256) * 292) : data;
    const padded = join(stored, Buffer.alloc(-stored.length & 31));
    const info = [u64(name.length), name, u32(1), u64(count), u32(type), u64(offset - data.length)];
    offset += padded.length - data.length;
    return { info, padded };
  });
  const header = join(
    "GGUF",
    u32(3),
    u64(members.length),
    u64(0),
    infos.map(({ info }) => info),
  );
  return join(
    header,
    Buffer.alloc(-header.length & 31),
    infos.map(({ padded }) => padded),
  );
}

function flax(members) {
  const big = (value) => Buffer.from(u32(value)).reverse();
  const short = (value) => [Buffer.of(0xa0 + value.length), value];
  const entries = members.map(({ name, kind, data }) => {
    const dtype = { floats: "float32", integers: "int32", opaque: "float4_e2m1fn" }[kind];
    const count = kind === "opaque" ? data.length : data.length / 4;
    const array = join("\x93\x91\xce", big(count), short(dtype), "\xc6", big(data.length), data);
    return [short(name), "\xc9", big(array.length), "\x01", array];
  });
  return join(Buffer.of(0x80 + members.length), entries);
}

const inPairs = (members) => members.flatMap((_, index) => (index % 2 === 0 ? [members.slice(index, index + 2)] : []));
const plainPickle = (members) => pickled(dict(members, arrayInPickle));
const withoutOpaque = (members) => members.filter(({ kind }) => kind !== "opaque");

/** Each gives a folder's files. */
export const LAYOUTS = {
  "appended NPY": (members) => ({ "x.npy": join(members.map(npyOf)) }),
  NPZ: (members) => ({ "x.npz": zip(members.map((member) => [`${member.name}.npy`, npyOf(member)])) }),
  "NPZ with other members": (members) => ({
    "x.npz": zip(
      members.map((member) =>
        member.kind === "opaque" ? [member.name, member.data] : [`${member.name}.npy`, npyOf(member)],
      ),
    ),
  }),
  safetensors: (members) => ({ "x.safetensors": safetensors(members) }),
  "quantised safetensors": (members) => ({ "x.safetensors": quantised(members) }),
  ONNX: (members) => ({ "x.onnx": onnx(members) }),
  GGUF: (members) => ({ "x.gguf": gguf(members) }),
  Flax: (members) => ({ "x.msgpack": flax(members) }),
  pickle: (members) => ({ "x.pkl": plainPickle(members) }),
  "PyTorch zip": (members) => ({ "x.pt": torchZip(members) }),
  "PyTorch zip with storages that no tensor uses": (members) => ({ "x.pt": torchZip(members, withoutOpaque(members)) }),
  "legacy PyTorch": (members) => ({ "x.pt": torchLegacy(members) }),
  "several saves": (members) => ({
    "x.pt": join(
      inPairs(members).map((pair, index) => [torchZip, torchLegacy, plainPickle][(index + members.length) % 3](pair)),
    ),
  }),
  "distributed checkpoint": distributed,
  JSON: (members) => ({ "x.json": json(members) }),
  folder: (members) =>
    Object.fromEntries(
      members.map((member) => {
        if (member.kind === "opaque") return [`deeper/${member.name}.bin`, member.data];
        return [`${member.name}.safetensors`, safetensors([member])];
      }),
    ),
};
