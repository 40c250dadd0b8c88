import { expect, test } from "vitest";
import { scan } from "../../src/index.js";
import { fileWith, folderWith, npy } from "../support/files.js";
import { refusal } from "../support/product.js";

const latin1 = (text) => Buffer.from(text, "latin1");

test.each([
  ["ckpt-1.data-00000-of-00001", latin1("\0\0\x80\x3f"), "tf.train.load_checkpoint", "unread"],
  ["ckpt-1.index", latin1("\0\0\x06\x08\x01\x1a\x02\x08\x01"), "tf.train.load_checkpoint", "unread"],
  ["model.tflite", latin1("\x1c\0\0\0TFL3"), "tf.lite.Interpreter", "unread"],
  ["manifest.ocdbt", latin1("\x0c\xdb\x3a\x2a\x75\0\0\0"), "StandardCheckpointer", "unread"],
  ["weights.mat", "MATLAB 5.0 MAT-file Platform: posix", "scipy.io.loadmat", "unread"],
  ["weights.mat", "MATLAB 7.3 MAT-file, Platform: GLNXA64", "h5py.File", "unread"],
  ["values.txt", "# saved\r\n1.0e+00 -2.5\r\nnan .5\r\n", "np.loadtxt", "other-file"],
  ["values.dat", "1\n2\n3\n", "np.loadtxt", "other-file"],
  ["values.csv", "a,b\n1,2\n", "np.loadtxt", "other-file"],
])("%s comes with the lines that convert it", async (name, content, lines, code) => {
  const message = await refusal([fileWith(name, content)]);
  expect(message).toContain(lines);
  expect(message).not.toContain("--dtype");
  const { skipped } = await scan(folderWith({ [name]: content, "a.npy": npy(Float32Array.of(1)) }));
  expect(skipped).toMatchObject([{ name, code }]);
});

test("a number to a line is read when the file is named as JSON Lines", async () => {
  expect((await scan(fileWith("losses.jsonl", "1.5\n2.5\n3.5\n"))).total.count).toBe(3);
});

test("an Orbax folder's bare chunks are unread, and the folder comes with the lines that convert it", async () => {
  const checkpoint = { "ckpt/_METADATA": '{"tree_metadata": {}}', "ckpt/w/0.0": latin1("\x28\xb5\x2f\xfd\xa0\0\x01") };
  expect(await refusal([folderWith(checkpoint)])).toContain("StandardCheckpointer");
  const { skipped } = await scan(folderWith({ ...checkpoint, "a.npy": npy(Float32Array.of(1)) }));
  expect(skipped.map(({ code }) => code)).toEqual(["other-file", "unread"]);
});
