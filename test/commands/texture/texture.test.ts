import { describe, expect, test } from "vitest";
import { cellAt, cornerWeights } from "../../../src/commands/texture/texture-unit.js";
import { contentsOf, fileWith, folderWith, npy } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";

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

test("a channel 1e-7 the size of the others is not hidden in the pooled error", async () => {
  const values = Float32Array.from({ length: 256 * 4 }, (_, index) => {
    const channel = index % 4;
    return (2 + Math.sin(Math.floor(index / 4) / 20 + channel)) * (channel === 2 ? 1e-7 : 1);
  });
  const table = fileWith("t.npy", npy(values, [256, 4]));
  const texels = Array.from({ length: 256 }, (_, index) => index);
  // On a texel, a sample is that texel in FP16, whose subnormals are the multiples of 2^-24.
  const small = texels.map((texel) => values[4 * texel + 2]);
  const errors = small.map((value) => Math.round(value * 2 ** 24) / 2 ** 24 - value);
  const l2 = expect.closeTo(Math.hypot(...errors) / Math.hypot(...small), 10);
  const result = await texture(table, "--channels", "--at", json(texels));
  expect(result.texels.fp16.hardware.error.l2).toBeLessThan(3e-4);
  expect(result.texels.fp16.hardware.worstChannel).toEqual({ index: 2, l2 });
  expect(result.worstChannel).toEqual({ index: 2, l2, dominant: "texels" });
  const { stdout } = await cli(["texture", table, "--channels"]);
  expect(stdout).toMatch(/FP16 +hardware .* \d\.\de-4 +\d\.\de-2 in 2/);
  expect(stdout).toMatch(/Channel 2 fares far worse than the whole in FP16: \d\.\de-2, from the texel format/);
});

test("a small rough channel is blamed on the weights, and like channels get no line", async () => {
  const rows = (second) => json(Array.from({ length: 16 }, (_, index) => [1000, second(index)]));
  const rough = await cli(["texture", rows((index) => (-1) ** index), "--channels"]);
  expect(rough.stdout).toMatch(/Channel 1 fares far worse.*from the 256-level weights/);
  expect((await cli(["texture", rows(() => 0), "--channels"])).stdout).not.toContain("fares");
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

test("a table that a narrow terminal splits still tells its rows apart", async () => {
  const { stdout } = await cli(["texture", json([[1, 2]]), "--channels"], { terminal: { columns: 80 } });
  expect(stdout.match(/FP16 +hardware/g)).toHaveLength(2);
});
