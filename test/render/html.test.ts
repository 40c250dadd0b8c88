import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { folderWith } from "../support/files.js";
import { HOSTILE_NAMES, hostileFile } from "../support/hostile.js";
import { noise, scan } from "../support/product.js";

const onPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
const GRADIENTS = "fixtures/samples/neural-field/*.npz";

describe.skipIf(!executablePath && !process.env.REQUIRE_BROWSER)("the HTML report in Chromium", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  });
  afterAll(() => browser?.close());

  /** Any error, dialog or request for anything but the file itself fails the test. */
  async function open(inputs, options = {}, settings = {}) {
    const output = `${folderWith()}/report.html`;
    await scan(inputs, { ...options, output });
    const [page, url, trouble] = [await browser.newPage(settings), pathToFileURL(output).href, []];
    page.on("request", (request) => request.url() !== url && trouble.push(request.url()));
    for (const event of ["pageerror", "console", "dialog"])
      page.on(event, (detail) => trouble.push(`${event}: ${detail.text?.() ?? detail}`));
    onTestFinished(async () => {
      await page.close();
      expect(trouble).toEqual([]);
    });
    await page.goto(url);
    return Object.assign(page, { output, names: () => page.locator("#tensor-table .name").allTextContents() });
  }

  test("opens with the answer, and draws each chart", async () => {
    const page = await open(GRADIENTS);
    expect(await page.locator("section").first().textContent()).toMatch(
      /^Use FP16 with a loss scale of 2\^15.*GradScaler\(init_scale=2\*\*15\)$/,
    );
    expect(await page.locator("#magnitudes .bar").count()).toBeGreaterThan(20);
    expect(await page.locator("#loss-scale [role=img] :is(.curve, .window)").count()).toBe(4);
    expect(await page.locator("#ranges .bar").count()).toBe(9);
  });

  test("is sorted, filtered and opened with the keyboard alone", async () => {
    const page = await open(GRADIENTS);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await press("Tab", "Tab", "Tab");
    await page.keyboard.type("degraded");
    expect(await page.names()).toEqual(["4", "2", "0"]);
    await press("Tab", "Tab", "Enter");
    expect([await page.names(), await page.locator("[aria-sort=ascending]").textContent()]).toEqual([
      ["0", "2", "4"],
      "Tensor",
    ]);
    await press(...Array(8).fill("Tab"), "Enter");
    expect(await page.locator(".detail [role=img]").getAttribute("aria-label")).toContain("Histogram");
    expect(await page.locator(":focus").getAttribute("aria-expanded")).toBe("true");
  });

  test("shows the chosen format's figures, with the worst first", async () => {
    const page = await open(GRADIENTS);
    await page.getByRole("button", { name: "L2 error" }).click();
    expect((await page.names())[0]).toBe("4");
    await page.selectOption("#cast", "BF16");
    expect(new Set(await page.locator("#tensor-table .verdict").allTextContents())).toEqual(new Set(["fits"]));
  });

  test("keeps names as text", async () => {
    const page = await open(hostileFile(), { check: true });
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
    const colours = await page.evaluate(() => [
      getComputedStyle(document.body).backgroundColor,
      ...[...document.querySelectorAll("p, th, .verdict, .name")].map((element) => getComputedStyle(element).color),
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
    const page = await open(
      Array.from({ length: 3000 }, (_, index) => ({ name: `layer.${index}`, data: noise(8, 1, index) })),
    );
    await page.getByRole("button", { name: "Next" }).click();
    expect((await page.names())[0]).toBe("layer.25");
    expect(await page.locator("*").count()).toBeLessThan(3000);
    expect(readFileSync(page.output).length / 3000).toBeLessThan(200);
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
