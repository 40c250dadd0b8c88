/** Small writers for files that no real writer would make, and for sizes too large to commit. */

export function bytesOf(data) {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

export function npyHeader(fields) {
  const header = Buffer.from(`\x93NUMPY\x01\x00..${fields}\n`, "latin1");
  header.writeUInt16LE(header.length - 10, 8);
  return header;
}

export function npy(data, shape = [data.length], { fortran = false, descr = `<f${data.BYTES_PER_ELEMENT}` } = {}) {
  const fields = `{'descr': '${descr}', 'fortran_order': ${fortran ? "True" : "False"}, 'shape': (${shape.map((size) => `${size},`).join(" ")})}`;
  return Buffer.concat([npyHeader(fields), bytesOf(data)]);
}

export function safetensorsHeader(json) {
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(Buffer.byteLength(json)));
  return Buffer.concat([length, Buffer.from(json)]);
}

/** Float32 vectors, by name. */
export function safetensors(tensors) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { length }]) => {
    end += 4 * length;
    return [name, { dtype: "F32", shape: [length], data_offsets: [end - 4 * length, end] }];
  });
  const data = Object.values(tensors).map((values) => bytesOf(Float32Array.from(values)));
  return Buffer.concat([safetensorsHeader(JSON.stringify(Object.fromEntries(entries))), ...data]);
}

/** Each tensor is its dtype's name, its shape, and its data, which is zeros if left out. */
export function storedTensors(tensors) {
  const header = {};
  const data = [];
  let end = 0;
  for (const [name, [dtype, shape, values]] of Object.entries(tensors)) {
    const size = shape.reduce((count, length) => count * length, Number.parseInt(dtype.replace(/^\D+/, ""), 10) / 8);
    header[name] = { dtype, shape, data_offsets: [end, end + size] };
    data.push(values ? bytesOf(values) : Buffer.alloc(size));
    end += size;
  }
  return Buffer.concat([safetensorsHeader(JSON.stringify(header)), ...data]);
}
