import { describe, expect, test } from "vitest";
import { cellAt, cornerWeights } from "../../src/hardware/texture-unit.js";
import { contentsOf, fileWith, folderWith, npy } from "../support/files.js";
import { cli, refusal } from "../support/product.js";

const RECORDING = "fixtures/hardware/h100-texture.npz";
const recorded = (await contentsOf(RECORDING)).tensors;
const json = (value) => fileWith("t.json", JSON.stringify(value));

async function texture(...words) {
  const save = `${folderWith()}/samples.npz`;
  const { json: result } = await cli(["texture", ...words, "--json", "--save", save]);
  return { ...result, samples: (await contentsOf(save)).tensors };
}

describe.each([1, 2, 3])("against an H100, in %d-D", (axes) => {
  test("every corner weight is reproduced exactly", () => {
    const at = recorded[`${axes}d/at`].values;
    const weights = Array.from({ length: at.length / axes }, (_, point) =>
      cornerWeights(cellAt(at.slice(point * axes, (point + 1) * axes), Array(axes).fill(99)).fractions),
    );
    expect(weights.flat().map((weight) => weight / 256)).toEqual(recorded[`${axes}d/weights`].values);
  });

  test.each(["normal", "tiny"])("at least 98% of the samples of the %s table are reproduced", async (name) => {
    const { samples } = await texture(`${RECORDING}::${axes}d/${name}/table`, "--at", `${RECORDING}::${axes}d/at`);
    for (const format of ["fp32", "fp16"]) {
      const real = recorded[`${axes}d/${name}/${format}`].values;
      expect(
        real.filter((value, index) => value === samples[format].values[index]).length / real.length,
        format,
      ).toBeGreaterThanOrEqual(0.98);
    }
  });
});

test("channels are filtered each by itself, and a point outside is clamped with a warning", async () => {
  const result = await texture(
    json([
      [0, 8],
      [4, 16],
    ]),
    "--channels",
    "--at",
    json([0.25, 7]),
  );
  expect(result).toMatchObject({
    samples: { fp16: { shape: [2, 2], values: [1, 10, 4, 16] } },
    texels: { fp32: { bytes: 16 }, fp16: { bytes: 8 } },
    warnings: [{ code: "points-clamped" }],
  });
});

test("the weights dominate in a rough table, and the texel format in a smooth one", async () => {
  expect((await texture(`${RECORDING}::2d/normal/table`)).dominant).toBe("weights");
  expect((await texture("fixtures/samples/srgb-curve.npy")).dominant).toBe("texels");
  expect((await cli(["texture", json([1, 70000])])).stdout).toContain("the table overflows FP16");
});

test("a table or points of the wrong shape are refused with the way out", async () => {
  expect(await refusal(["texture", json([[[[1, 2]]]])])).toMatch(/1 to 3 axes.*--channels/s);
  expect(await refusal(["texture", json([[1, 2]]), "--at", json([[0, 0, 0]])])).toMatch(
    /needs 2 coordinates in each row/,
  );
});

test("seeded points do not miss the one texel that overflows", async () => {
  const table = fileWith("t.npy", npy(new Float32Array(1024 * 1024).fill(1).fill(1e6, 12345, 12346), [1024, 1024]));
  expect(await texture(table)).toMatchObject({
    texels: { fp16: { hardware: { error: null } } },
    warnings: [{ code: "texel-overflow" }],
  });
});
