// Times how long the HTML report of 140,000 tensors takes to open: node bench/open-page.js <path of Chromium>
import { statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { FOLDER, input, median, ourSeconds } from "./harness.js";

const report = join(FOLDER, "report.html");
ourSeconds([input("140000.safetensors"), "-o", report]);
const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-quic"] });
const times = [];
for (let run = 0; run < 5; run++) {
  const page = await browser.newPage();
  const began = performance.now();
  await page.goto(pathToFileURL(report).href);
  await page.locator("#tensor-table .name").first().waitFor();
  times.push((performance.now() - began) / 1000);
  await page.close();
}
await browser.close();
console.log(`${Math.round(statSync(report).size / 1e6)} MB, drawn after ${median(times).toFixed(1)} s`);
