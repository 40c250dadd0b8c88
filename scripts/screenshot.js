// Makes the README's picture of the HTML report: node scripts/screenshot.js <path of Chromium>
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const folder = mkdtempSync(join(tmpdir(), "precision-scan-"));
const report = join(folder, "report.html");
execFileSync(process.execPath, ["bin/precision-scan.js", "fixtures/recordings/healthy-bf16", "-o", report]);
const browser = await chromium.launch({ executablePath: process.argv[2] });
const page = await browser.newPage({ viewport: { width: 1040, height: 800 } });
await page.goto(pathToFileURL(report).href);
const secondChart = await page.locator("section:has(svg)").nth(1).boundingBox();
const clip = { x: 0, y: 0, width: 1040, height: secondChart.y + secondChart.height + 16 };
await page.screenshot({ path: "docs/report.png", fullPage: true, clip });
await browser.close();
rmSync(folder, { recursive: true });
