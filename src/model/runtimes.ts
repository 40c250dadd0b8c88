/** The framework that a file comes from, by its extension. */

/** ONNX, llama.cpp, Keras and Flax. */
export function isOutsidePytorch(file: string): boolean {
  return /\.(onnx|gguf|keras|h5|hdf5|msgpack)(\.gz)?$/i.test(file);
}

export function isOnnxFile(file: string): boolean {
  return /\.onnx(\.gz)?$/i.test(file);
}
