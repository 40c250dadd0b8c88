import { expect, test } from "vitest";
import { InputError } from "../../src/index.js";
import { scan } from "../support/product.js";

const HUGE = { name: "w", data: Float32Array.of(1e9) };

test.each([
  [{ check: "true" }, 'the option check must be true or false, and is "true".'],
  [{ check: 1 }, "the option check must be true or false, and is 1."],
  [{ check: null }, "the option check must be true or false, and is null."],
  [{ ftz: "false" }, "ftz must be true or false"],
  [{ allowUnread: "no" }, "allowUnread must be true or false"],
  [{ maxOverflow: false }, "maxOverflow must be a number or a string"],
  [{ include: /w/ }, "include must be a string or a list of strings, and is an object"],
  [{ formats: ["fp16", 16] }, "formats must be a string or a list of strings"],
  [{ rounding: 0 }, "rounding must be one of"],
  [{ baseline: 0 }, "baseline must be a string"],
  [{ chek: true }, "Did you mean check?"],
  [null, "must be an object"],
  ["fp16", "must be an object"],
])("%j is refused", async (options, message) => {
  const error = await scan(HUGE, options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain(message);
});

test("numbers as text, the printing flags and options that are not set are accepted", async () => {
  const options = {
    scale: "2",
    threads: "1",
    maxOverflow: "0",
    all: true,
    quiet: 1,
    json: true,
    ftz: undefined,
    role: null,
  };
  expect(await scan(HUGE, options)).toMatchObject({ scale: 2, gate: { passed: false } });
});

test("the options about coverage and headroom are accepted", async () => {
  const options = { allowUnread: true, failOnMissing: false, asStored: true, minHeadroom: "2" };
  expect((await scan(HUGE, options)).total.count).toBe(1);
});
