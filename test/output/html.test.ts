import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { folderWith } from "../support/files.js";
import { HOSTILE_NAMES, hostileFile } from "../support/hostile.js";
import { noise, scan } from "../support/product.js";

const onPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
const GRADIENTS = "fixtures/samples/neural-field/*.npz";
const QUANTISED = "fixtures/containers/quantised/deepseek";
const RECIPES = "fp16,bf16,fp8-e4m3:per-row,mxfp4,nvfp4";
const DARK = { colorScheme: "dark" };

function vectors(named) {
  return Object.entries(named).map(([name, values]) => ({ name, data: Float32Array.from(values) }));
}

function layers(count) {
  return Array.from({ length: count }, (_, index) => ({ name: `layers.${index}.weight`, data: noise(8, 1, index) }));
}

describe.skipIf(!executablePath && !process.env.REQUIRE_BROWSER)("the HTML report in Chromium", () => {
  let browser: Browser;
  /** One tab for all the tests, since starting one takes longer than a test. */
  let page: Page;
  const trouble = [];
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
    page = await browser.newPage();
    page.on("request", (request) => request.url().endsWith("/report.html") || trouble.push(request.url()));
    for (const event of ["pageerror", "console", "dialog"])
      page.on(event, (detail) => trouble.push(`${event}: ${detail.text?.() ?? detail}`));
  });
  afterAll(() => browser?.close());

  /** Any error, dialog or request for anything but the file itself fails the test. */
  async function open(inputs, options = {}, { colorScheme = "light", viewport = { width: 1280, height: 720 } } = {}) {
    const output = `${folderWith()}/report.html`;
    const report = await scan(inputs, { ...options, output });
    onTestFinished(() => expect(trouble.splice(0)).toEqual([]));
    await page.setViewportSize(viewport);
    await page.emulateMedia({ media: null, colorScheme });
    await page.goto(pathToFileURL(output).href);
    const texts = (selector) => page.locator(selector).allTextContents();
    /** The rows of a table, each with its cells joined by " | ". */
    const rows = (section) =>
      page.$$eval(`${section} tbody tr`, (lines) =>
        lines.map(({ cells }) =>
          [...cells].map((cell) => (cell.querySelector(".name") ?? cell).textContent).join(" | "),
        ),
      );
    const sections = () => page.$$eval("main > section", (all) => all.map(({ id, ariaLabel }) => id || ariaLabel));
    return Object.assign(page, { output, report, texts, rows, sections, names: () => texts("#tensor-table .name") });
  }

  /** Whatever reaches past either edge of the page, whether or not a scrolling box hides it. */
  function cutOff(page) {
    return page.$$eval("main :is(p, li, th, td, td > span, .chart > svg, select, input)", (all) =>
      all
        .filter((element) => element.getBoundingClientRect().right > innerWidth + 0.5)
        .map(({ textContent }) => textContent),
    );
  }

  function isInSight(page, selector) {
    return page.$eval(selector, (element) => {
      const { top, bottom } = element.getBoundingClientRect();
      return top >= -1 && bottom <= innerHeight + 1;
    });
  }

  test("opens with the answer, above the rows that it rests on", async () => {
    const page = await open(GRADIENTS);
    expect(await page.sections()).toEqual(["Answer", "formats", "findings", "magnitudes", "loss-scale", "tensors"]);
    expect((await page.texts(".headline"))[0]).toContain("Use FP16 with a loss scale of 2^15");
    const [advised, unscaled] = await page.rows("#formats");
    expect(advised).toContain("FP16 at 2^15 advised | fits");
    expect(unscaled).toContain("FP16 unscaled | degraded | 0 | 9,899 (11.9%)");
    expect(await page.texts("#statuses button")).toEqual(["fits 9"]);
    expect(await page.locator("#magnitudes .bar").count()).toBeGreaterThan(20);
    expect(await page.locator("#loss-scale [role=img] :is(.curve, .window)").count()).toBe(4);
    expect(await page.locator("#ranges .bar").count()).toBe(9);
  });

  test("opens with a failed gate, and a scale that passes it", async () => {
    const inputs = "fixtures/samples/char-gpt/*.npz";
    const options = { formats: "fp16", maxUnderflow: "1%" };
    const page = await open(inputs, options);
    expect((await page.sections()).slice(0, 2)).toEqual(["Gate", "Answer"]);
    expect(await page.inputValue("#format")).toBe("FP16 unscaled");
    const scale = Number(/^--scale (\d+) would pass/.exec(await page.textContent(".remedy"))[1]);
    expect((await scan(inputs, { ...options, scale })).gate.passed).toBe(true);
    expect(await page.texts("#loss-scale text.strong")).toEqual([`2^${Math.log2(scale)}`]);
    const failing = ["head", "layers.1.up", "layers.{0-1}.qkv.bias"];
    expect([(await page.names()).slice(0, 3), await page.locator(".failing").count()]).toEqual([failing, 3]);
  });

  test("finds the gate's failures, whatever their verdicts and formats", async () => {
    // 1 + 2^-8 is exact in FP16, and halfway between two of BF16's values.
    const named = vectors({ exact: [1, 2], rounded: [1 + 2 ** -8], large: [2 ** 17] });
    const page = await open(named, { formats: "fp16,bf16", maxL2Error: "0.1%", role: "weights" });
    await page.selectOption("#format", "FP16");
    await page.getByRole("button", { name: "fails the gate 2" }).click();
    expect(await page.names()).toEqual(["large", "rounded"]);
    expect(await page.texts(".failing")).toEqual(["fails the gate", "fails the gate in BF16"]);
  });

  test("has a title that tells it from other reports", async () => {
    const titles = [];
    for (const run of ["healthy-bf16", "overflow-bf16"])
      titles.push(await (await open(`fixtures/recordings/${run}`, { formats: "fp16", check: true })).title());
    expect(titles[0]).toMatch(/^healthy-bf16\/.* · precision-scan$/);
    expect(titles[1]).toMatch(/^✕ overflow-bf16\//);
  });

  test("ranks recipes for a checkpoint, without its optimizer or a loss scale", async () => {
    const page = await open("fixtures/samples/digits-cnn/checkpoint.pt", { formats: RECIPES });
    expect(await page.sections()).not.toContain("loss-scale");
    expect((await page.rows("#formats"))[0]).toContain("FP16 advised | fits");
    expect(await page.textContent("#formats")).toMatch(/optimizer's.*left out.*"fits" means.*MXFP4.*clamped/s);
    const bits = await page.texts('#ranking [data-heading="Bits per value"]');
    expect(bits.map(Number).map(Math.floor)).toEqual([16, 16, 8, 4, 4]);
    expect(await page.locator("#tensor-table .verdict.warning").count()).toBe(0);
    expect(await page.texts("#tensor-table small")).toContainEqual(expect.stringContaining("left out"));
  });

  test("counts the scales of short rows", async () => {
    // A row of 80 has one scale of 32 bits, or three of 8.
    const page = await open(
      { name: "weight", data: noise(320, 1), shape: [4, 80] },
      { formats: "mxfp8,fp8-e4m3:per-row" },
    );
    expect((await page.texts('#ranking [data-heading="Bits per value"]')).sort()).toEqual(["8.3", "8.4"]);
  });

  test("sets a layer that holds Inf or NaN apart, and says where they are", async () => {
    const spoilt = vectors({ "layers.7.weight": [1, 2, -Infinity], "layers.9.weight": [Infinity, NaN, 3, NaN] });
    const page = await open(layers(30).with(7, spoilt[0]).with(9, spoilt[1]));
    expect(await page.names()).toEqual(["layers.7.weight", "layers.9.weight", "layers.{0-6,8,10-29}.weight"]);
    expect(await page.texts("#tensor-table .verdict")).toEqual(["holds Inf", "holds NaN", "fits"]);
    expect(await page.textContent(".alarm")).toContain('the first NaN in "layers.9.weight" is at [1]');
    await page.locator(".name").nth(1).click();
    expect(await page.textContent(".detail")).toContain("It holds 2 NaN, the first at [1], and 1 Inf, at [0].");
  });

  test("calls no tensor of NaN exact, and says where an overflow is", async () => {
    const page = await open(vectors({ n: [NaN, NaN], b: [1, 70000] }), { role: "weights" });
    expect(await page.texts("#tensor-table .verdict")).toEqual(["holds NaN", "overflow"]);
    expect(await page.textContent("#formats")).toContain('The first FP16 overflow in "b" is 70000 at [1].');
    expect(await page.innerText("main")).not.toContain("Plan by tensor");
    await page.locator(".name").last().click();
    expect(await page.textContent(".detail")).toContain("70000 at [1]");
  });

  test("tells gradients that are rounding noise from those that are degraded", async () => {
    const page = await open("fixtures/samples/zero-gradient-biases/weight-grads.npz", { scale: 32, formats: "fp16" });
    expect(await page.locator("#tensor-table .verdict.warning").count()).toBe(0);
    expect(await page.textContent("#loss-scale .note")).toContain("every gradient fits, apart from 2 that");
    const chip = page.getByRole("button", { name: "noise 2" });
    await chip.click();
    const noisy = (await page.names()).sort();
    expect(noisy.join()).toMatch(/^(?=.*k_proj\.bias)(?=.*conv\.bias)[^,]*,[^,]*$/);
    await chip.click();
    await page.fill("#filter", '"noise"');
    expect((await page.names()).sort()).toEqual(noisy);
    // In BF16 they fit.
    await open("fixtures/samples/zero-gradient-biases/weight-grads.npz", { formats: "bf16" });
    await page.fill("#filter", "noise");
    expect((await page.names()).sort()).toEqual(noisy);
  });

  test("lists what was not read, and names the scheme of what was decoded", async () => {
    const page = await open(["fixtures/inputs/unread.pt", QUANTISED]);
    const unread = page.report.skipped.filter(({ code }) => code === "unread");
    expect(await page.textContent("#unread")).toContain(unread[0].reason);
    const { quantised } = page.report.tensors.find((tensor) => tensor.quantised);
    expect(await page.textContent("#tensor-table")).toContain(`decoded from ${quantised}`);
  });

  test("marks a recording's first overflow, and leads from there to its line of code", async () => {
    const page = await open("fixtures/recordings/overflow-bf16", { formats: "fp16" });
    expect(await page.texts("#forward text.alert")).toEqual(["first overflow: layers.1.self_attn/bmm"]);
    expect((await page.names())[0]).toBe("layers.1.self_attn/bmm");
    const wide = page.report.tensors.filter(({ keptWide }) => keptWide).length;
    await page.getByRole("button", { name: `kept wide ${wide}` }).click();
    expect(new Set(await page.texts("#tensor-table .verdict"))).toEqual(new Set(["kept wide"]));
    await page.locator("#forward .over").first().click();
    expect(await page.textContent(".detail")).toMatch(/^layers.1.self_attn\/bmm at step 1 .* at tiny_llama.py:\d+/);
    expect(await isInSight(page, ".detail")).toBe(true);
  });

  test("marks a recording's estimates, and sorts what is not judged last", async () => {
    const page = await open("fixtures/recordings/overflow-bf16", { formats: "fp16" });
    expect(await page.textContent("#excuses")).toContain("≈ marks an estimate");
    for (const _ of ["worst first", "best first"]) {
      await page.getByRole("button", { name: "L2 error" }).click();
      expect(await page.locator("#tensor-table .aside").count()).toBe(0);
    }
    await page.fill("#filter", "fits");
    const errors = await page.texts('#tensor-table [data-heading="L2 error"]');
    expect(new Set(errors.map((error) => error[0]))).toEqual(new Set("≈"));
    await page.fill("#filter", "noise");
    await page.uncheck("#fold");
    expect(await page.textContent("#loss-scale .note")).toContain(
      `apart from ${(await page.names()).length} that may be`,
    );
  });

  test("calls a NaN that no overflow came before a NaN", async () => {
    const results = Array.from({ length: 8 }, (_, index) => [`layer${index}`, index === 5 ? [1, NaN] : [1, 2]]);
    const page = await open(vectors(Object.fromEntries(results)), { role: "activations" });
    expect(await page.texts("#forward text.alert")).toEqual(["first NaN: layer5"]);
  });

  test("lists a broken run from where it broke", async () => {
    const page = await open("fixtures/recordings/overflow-fp16");
    expect(await page.sections()).toEqual(["Answer", "forward", "tensors"]);
    expect((await page.rows("#tensors"))[0]).toContain("layers.0.mlp.down_proj/addmm | holds Inf");
    const counts = async (selector) => (await page.textContent(selector)).match(/[\d,]+ (NaN|Inf)/g);
    expect(await counts("header")).toEqual(await counts(".alarm"));
    expect(await page.textContent("header")).toMatch(/[\d,]+ unjudged Inf/);
  });

  test("draws the window of each step, and lists one step", async () => {
    // FP16 ends just under 2^16, so a largest value of 2^-4 can be scaled by 2^19, and one of 2^-8 by 2^23.
    const files = { "step-9/grads.json": "[0.0625]", "step-10/grads.json": "[0.00390625]" };
    const page = await open(`${folderWith(files)}/*/grads.json`);
    const tips = await page.texts("#steps [role=img] .normal title");
    expect(tips.map((tip) => /^Step (\d+): window .* to 2\^(\d+)/.exec(tip).slice(1))).toEqual([
      ["9", "19"],
      ["10", "23"],
    ]);
    expect(await page.sections()).not.toContain("loss-scale");
    await page.selectOption("#step", "10");
    expect(await page.texts('#tensor-table [data-heading="Largest"]')).toEqual(["3.9e-3"]);
  });

  test("sets a step that a GradScaler skipped apart", async () => {
    const page = await open("fixtures/recordings/scaler-fp16");
    expect(await page.texts("#steps [role=img] .alert")).toEqual(["✕"]);
    expect(await page.textContent("#statuses")).toMatch(/skipped \d+/);
    expect(await page.textContent("#statuses")).not.toMatch(/holds|overflow/);
  });

  test("folds repeated layers, but not the one that differs", async () => {
    const page = await open(layers(60).with(7, { name: "layers.7.weight", data: Float32Array.of(1e6) }), {
      formats: "fp16",
    });
    expect(await page.names()).toEqual(["layers.7.weight", "layers.{0-6,8-59}.weight"]);
    await page.locator(".name").last().click();
    await page.getByRole("button", { name: "Next" }).click();
    expect((await page.names()).slice(2, 4)).toEqual(["layers.26.weight", "layers.27.weight"]);
    await page.locator("#ranges .bar").last().click();
    expect(await page.textContent(".detail")).toContain("layers.59.weight");
  });

  test("filters by a folded row's label, whole, cut short or in part", async () => {
    const large = Float32Array.of(1e6);
    const page = await open(
      layers(60).map((layer, index) => (index % 2 ? { ...layer, data: large } : layer)),
      { formats: "fp16" },
    );
    const [cutShort] = await page.names();
    expect(cutShort).toMatch(/^layers.\{1,3,5,.*,…\}.weight$/);
    await page.fill("#filter", `${cutShort} overflow`);
    expect(await page.texts("#statuses button")).toEqual(["overflow 30"]);
    await page.uncheck("#fold");
    for (const filter of ["layers.{1-2,11}.weight", '"layers.{1-2,11}.weight"', "{1-2,11}", "l*.{1-2,11}.*t"]) {
      await page.fill("#filter", filter);
      expect(await page.names(), filter).toEqual(["layers.1.weight", "layers.11.weight", "layers.2.weight"]);
    }
  });

  test("is sorted, filtered and opened with the keyboard alone", async () => {
    const page = await open(GRADIENTS);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await press("Tab", "ArrowDown", "Tab");
    await page.keyboard.type("degraded");
    expect(await page.names()).toEqual(["4", "2", "0"]);
    await press("Tab", "Tab", "Enter");
    expect([await page.names(), await page.textContent("[aria-sort=ascending] button")]).toEqual([
      ["0", "2", "4"],
      "Name",
    ]);
    await press(...Array(await page.locator("#tensor-table thead th").count()).fill("Tab"), "Enter");
    expect(await page.locator(".detail [role=img]").getAttribute("aria-label")).toContain("Histogram");
    expect(await page.locator(":focus").getAttribute("aria-expanded")).toBe("true");
  });

  test("filters by a pattern, a role or a file, and undoes a sort", async () => {
    const page = await open(GRADIENTS);
    const inOrder = (wanted) => page.report.tensors.filter(wanted).map(({ name }) => name);
    const filters = {
      "*.BIAS": ({ name }) => name.endsWith(".bias"),
      "0*t": ({ name }) => name === "0.weight",
      gradients: ({ role }) => role === "gradients",
      "activation-grads.npz": ({ file }) => file.endsWith("activation-grads.npz"),
      "weight-*.npz 2.": ({ name }) => name.startsWith("2."),
      "": () => true,
    };
    for (const [filter, wanted] of Object.entries(filters)) {
      await page.fill("#filter", filter);
      expect(await page.names(), filter).toEqual(inOrder(wanted));
    }
    await page.selectOption("#format", "FP16 unscaled");
    const heading = page.getByRole("button", { name: "L2 error" });
    await heading.click();
    expect((await page.names())[0]).toBe("4");
    await heading.click();
    expect((await page.names()).at(-1)).toBe("4");
    await heading.click();
    expect(await page.names()).toEqual(inOrder(() => true));
  });

  test("is as the reader left it after Back, a reload, and a reload of a new scan", async () => {
    const page = await open(layers(70));
    await page.selectOption("#format", "BF16");
    await page.fill("#filter", "{5-69}");
    await page.getByRole("button", { name: "fits 65" }).click();
    await page.getByRole("button", { name: "Name" }).dblclick();
    await page.locator(".name").click();
    await page.getByRole("button", { name: "Next" }).click();
    await page.locator(".member .name").nth(2).click();
    const state = async () => [
      await page.inputValue("#format"),
      await page.inputValue("#filter"),
      await page.texts("[aria-pressed=true], [aria-sort=descending] button, [aria-expanded=true]"),
      await page.rows("#tensors"),
    ];
    const before = await state();
    expect(before[2]).toEqual(["fits 65", "Name", "layers.{5-69}.weight", "layers.42.weight"]);
    await page.goto("about:blank");
    await page.goBack();
    expect(await state()).toEqual(before);
    await page.reload();
    expect(await state()).toEqual(before);
    await scan(layers(70).slice(3), { formats: "bf16", output: page.output });
    await page.reload();
    expect((await state()).slice(0, 3)).toEqual(before.slice(0, 3));
  });

  test.each([
    ["as it is", ""],
    ["with no history", "<script>Object.defineProperty(window, 'history', { get() { throw new Error(); } })</script>"],
  ])("works in a notebook's sandboxed frame, %s", async (_, before) => {
    const page = await open(GRADIENTS);
    const source = readFileSync(page.output, "utf8").replace("<body>", `<body>${before}`);
    await page.goto("about:blank");
    await page.setContent('<iframe sandbox="allow-scripts" width="900" height="600"></iframe>');
    await page.$eval("iframe", (frame, srcdoc) => Object.assign(frame, { srcdoc }) && null, source);
    const frame = page.frameLocator("iframe");
    await frame.locator("#filter").fill("bias");
    await frame.getByRole("button", { name: "Name" }).click();
    await frame.locator("#ranges .choosable").last().click();
    expect(await frame.locator(".detail").textContent()).toMatch(/^4\.bias/);
    expect(await frame.locator(".name").allTextContents()).toEqual(["0.bias", "2.bias", "4.bias"]);
    // There even a link to "#x" leads to the notebook's own address, and the report is gone.
    expect(await frame.locator("[href]:not(link), form").count()).toBe(0);
    expect([page.url(), page.frames()[1].url()]).toEqual(["about:blank", "about:srcdoc"]);
  });

  test("keeps in sight what it opens or turns to, and keeps a selection", async () => {
    const page = await open(layers(60), {}, { viewport: { width: 1000, height: 500 } });
    await page.uncheck("#fold");
    const name = page.locator(".name").nth(20);
    await name.evaluate((button) => button.scrollIntoView({ block: "end" }));
    await name.click();
    expect(await isInSight(page, ".detail")).toBe(true);
    await page.getByRole("button", { name: "Next" }).click();
    expect([(await page.names())[0], await isInSight(page, "#tensor-table tbody tr")]).toEqual([
      "layers.25.weight",
      true,
    ]);
    const cell = page.locator('#tensor-table [data-heading="L2 error"]').first();
    const { x, y, width, height } = await cell.boundingBox();
    await page.mouse.move(x + 2, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + width - 2, y + height / 2);
    await page.mouse.up();
    expect((await page.evaluate(() => String(getSelection()))).trim()).toBe(await cell.textContent());
  });

  test("prints whole on A4, in light colours", async () => {
    const long = layers(3).map(({ name, data }) => ({ name: `${"a_long_name.".repeat(8)}${name}.grad`, data }));
    const page = await open([...long, ...vectors({ "x.grad": [1e-9, 1e-6, 1e6] })], { formats: RECIPES }, DARK);
    await page.locator(".name").first().click();
    const chartWidth = () => page.getAttribute("#magnitudes [role=img]", "width");
    const onScreen = await chartWidth();
    await page.evaluate(() =>
      addEventListener("beforeprint", () => {
        window.printedWidth = Number(document.querySelector("#magnitudes [role=img]").getAttribute("width"));
      }),
    );
    await page.pdf({ format: "A4" });
    // 210 mm, less the margins, at 96 pixels to the inch.
    const paper = Math.floor(((210 - 2 * 12) / 25.4) * 96);
    expect(await page.evaluate(() => window.printedWidth)).toBeLessThanOrEqual(paper);
    expect(await chartWidth()).toBe(onScreen);
    await page.emulateMedia({ media: "print" });
    await page.setViewportSize({ width: paper, height: 1000 });
    expect(await cutOff(page)).toEqual([]);
    // Chromium repeats the headings on each sheet, but leaves a button among them blank.
    expect(await page.innerText("#tensor-table thead")).toMatch(/Name\s+Verdict.*L2 error/s);
    expect(await page.locator("thead button:visible").count()).toBe(0);
    expect(await page.$eval("body", (body) => getComputedStyle(body).backgroundColor)).toBe("rgb(255, 255, 255)");
  });

  test("cuts no figure or name short on a phone", async () => {
    const page = await open("fixtures/recordings/scaler-fp16", {}, { viewport: { width: 390, height: 800 } });
    await page.locator(".name").first().click();
    await page.locator(".member .name").first().click();
    expect(await cutOff(page)).toEqual([]);
    const small = await page.$$eval("button, select, [type=search], summary, label:has(#fold)", (all) =>
      all
        .filter((target) => target.checkVisibility() && Math.min(target.offsetWidth, target.offsetHeight) < 44)
        .map(({ outerHTML }) => outerHTML),
    );
    expect(small).toEqual([]);
    const cell = page.locator('#tensor-table [data-heading="L2 error"]').first();
    expect(await cell.evaluate((element) => getComputedStyle(element, "::before").content)).toContain("L2 error");
  });

  test("keeps names as text", async () => {
    const page = await open(hostileFile(), { check: true });
    await page.getByRole("button", { name: "Verdict" }).dblclick();
    expect((await page.names()).toSpliced(2, 1)).toEqual(HOSTILE_NAMES.toSpliced(2, 1));
    expect([await page.locator("img, b, a").count(), await page.locator("h1").textContent()]).toEqual([
      0,
      "<b>&.safetensors",
    ]);
  });

  test.each(["light", "dark"])("fits a phone, with enough contrast in %s", async (colorScheme) => {
    const page = await open(hostileFile(), { check: true }, { colorScheme, viewport: { width: 360, height: 700 } });
    await page.locator(".name").first().click();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(await cutOff(page)).toEqual([]);
    const colours = await page.evaluate(() => [
      getComputedStyle(document.body).backgroundColor,
      ...[...document.querySelectorAll("p, th, small, .verdict, button")].map(
        (element) => getComputedStyle(element).color,
      ),
      ...[...document.querySelectorAll("text")].map((element) => getComputedStyle(element).fill),
      ...[...document.querySelectorAll(".controls button")].map((element) => getComputedStyle(element).borderTopColor),
      getComputedStyle(document.querySelector("#filter"), "::placeholder").color,
      getComputedStyle(document.querySelector(".zone.normal:not(.backdrop)")).stroke,
    ]);
    const luminance = (colour) =>
      [0.2126, 0.7152, 0.0722].reduce(
        (sum, weight, index) => sum + weight * ((colour.match(/\d+/g)[index] / 255 + 0.055) / 1.055) ** 2.4,
        0.05,
      );
    const [paper, ...inks] = colours.map(luminance);
    expect(paper > 0.5).toBe(colorScheme === "light");
    expect(Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)))).toBeGreaterThan(4.5);
  });

  test("builds only one page of a large model's table", async () => {
    const page = await open(layers(3000));
    expect(await page.names()).toEqual(["layers.{0-2999}.weight"]);
    await page.uncheck("#fold");
    expect(await page.names()).toHaveLength(25);
    expect(await page.locator("*").count()).toBeLessThan(3000);
    expect(readFileSync(page.output).length / 3000).toBeLessThan(200);
  });

  test("draws a trial's error along the model, in each recipe, within a phone's width", async () => {
    const page = await open("fixtures/trials/tagger", {}, { viewport: { width: 390, height: 800 } });
    const { recipes } = page.report.trial;
    expect(await page.locator("#recipes-0 [role=img] .series").count()).toBe(recipes.length);
    const layers = recipes.at(-1).along.map(({ name }) => name);
    const tips = await page.texts("#recipes-0 .dot.warning.whole title");
    expect(tips.map((tip) => /^BF16 whole, (.*): [\d.]+%$/.exec(tip)[1])).toEqual(layers);
    expect(await page.texts("#recipes-0 text.strong")).toEqual(["head"]);
    expect(await cutOff(page)).toEqual([]);
  });

  test("a trial's fix is copied exactly, or selected where the page may not copy", async () => {
    const page = await open("fixtures/trials/tagger", { formats: "bf16:whole" });
    const { code } = page.report.trial.recipes[0].fix;
    const button = page.locator(".paste button").first();
    await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    onTestFinished(() => page.context().clearPermissions());
    await button.click();
    await page.getByText("Copied", { exact: true }).waitFor();
    expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(code);

    await page.evaluate(() => Object.defineProperty(navigator, "clipboard", { value: undefined }));
    await button.click();
    expect(await button.textContent()).toBe("Selected");
    expect(await page.evaluate(() => getSelection().getRangeAt(0).toString())).toBe(code);
  });

  test.each([
    ["only zeros and NaN", [0, NaN], {}],
    ["the whole range of float64", [5e-324, 1.7e308], {}],
    ["only scaled casts", [1, 2], { formats: "mxfp4" }],
  ])("draws %s without an error", async (_, values, options) => {
    const page = await open({ name: "grad", data: Float64Array.from(values) }, options);
    await page.locator(".name").click();
    expect(await page.locator(".detail").count()).toBe(1);
  });
});
