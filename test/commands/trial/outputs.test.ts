import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../support/files.js";
import { HOSTILE_NAMES } from "../../support/hostile.js";
import { cli } from "../../support/product.js";
import { changed, folderOf, judged, linesOf, said, trialPath } from "../../support/trials.js";

async function written(path, ...flags) {
  const folder = folderWith();
  const kinds = ["json", "html", "md", "xml", "csv"];
  const { stdout, status } = await cli([path, ...flags, ...kinds.flatMap((kind) => ["-o", join(folder, `r.${kind}`)])]);
  const files = kinds.map((kind) => [kind, readFileSync(join(folder, `r.${kind}`), "utf8")]);
  return { stdout, status, folder, ...Object.fromEntries(files) };
}

test("every output has the answer, the source and the fix", async () => {
  const { stdout, html, md, xml, json } = await written(trialPath("tagger"), "--check");
  const { code } = JSON.parse(json).trial.recipes.at(-1).fix;
  for (const text of [stdout, html, md]) {
    expect(text).toContain("Use FP16 whole. BF16 needs head in FP32.");
    expect(text.replace(/\s+/g, " ")).toMatch(
      /rounding of head\/addmm \(.*?trials\.py:\d+\), whose results lie near -100/,
    );
  }
  for (const text of [
    stdout,
    md,
    html.replaceAll("&#39;", "'").replaceAll("&quot;", '"').replace("<pre>import", "\nimport"),
  ])
    expect(text).toContain(`\n${code}`);
  expect(html.match(/class="meter/g)).toHaveLength(5);
  expect(html).toMatch(/BF16 \w+ gains most, to [\d.]+%, in (head|Tagger)/);
  expect(xml).toContain('<testsuites name="precision-scan" tests="5" failures="2"');
  expect(xml).toContain('<failure type="outputError"');
});

test.each(["tagger", "pipeline", "fine-tuning", "loudness"])(
  "%s has three lines at most before its table, at 80 columns",
  async (name) => {
    const lines = (await cli([trialPath(name)], { env: { COLUMNS: "80" } })).stdout.split("\n");
    expect(lines.indexOf("", 2) - 2).toBeLessThanOrEqual(3);
    expect(lines.filter((line) => /^ {2}\S/.test(line) && line.length > 80)).toEqual([]);
  },
);

test.each([
  ["plain", "bf16:autocast", 'with torch.autocast("cuda", dtype=torch.bfloat16):'],
  ["plain", "fp16:autocast", "scaler = torch.amp.GradScaler()"],
  ["trainer", "bf16:autocast", "bf16=True"],
  ["trainer", "tf32", "tf32=True"],
  ["lightning", "bf16:autocast", 'precision="bf16-mixed"'],
  ["lightning", "fp16:autocast", 'precision="16-mixed"'],
])("a %s program in %s is given %s", async (program, recipe, line) => {
  const folder = changed("fine-tuning", (call) => Object.assign(call, { program }));
  expect(await said(folder, "-f", recipe)).toContain(line);
});

test("on CUDA, each recipe's time and memory stand beside FP32's", async () => {
  const folder = changed("upcast", (call) => {
    Object.assign(call, { device: "cuda", fp32: { seconds: 0.04, peakBytes: 2 ** 31 } });
    for (const recipe of call.recipes) recipe.cost = { seconds: 0.0125, peakBytes: 2 ** 30 };
  });
  const text = await said(folder);
  expect(text).toMatch(/FP32 40 ms 2\.0 GiB TF32 \S+ holds 12\.5 ms 1\.0 GiB/);
  expect(text).not.toContain("worked out on");
});

test("it says where the weights were already narrow, and where no small part is to blame", async () => {
  const folder = changed("tagger", (call, recipes) => {
    call.weights.dtype = "bfloat16";
    Object.assign(recipes["bf16:whole"], { blame: [], fix: null });
  });
  expect(await said(folder)).toMatch(/In BF16 whole, the error is spread.*were already bfloat16/);
});

test("replays without any results, as of a plain function, give every output", async () => {
  const lines = linesOf("tides").filter(({ kind }) => kind !== "step");
  Object.assign(lines[1], { module: "tide_at", model: "tide_at", weights: { count: 0, dtype: null } });
  const { stdout, status, html, md, xml, folder } = await written(folderOf(lines), "--check");
  expect(status).toBe(1);
  for (const text of [stdout, html, md]) expect(text).toContain("Use FP16 whole, with the input hour in FP32.");
  expect(xml).toContain('name="tide_at"');
  expect(html).not.toContain('id="tensors"');
  expect((await cli(["report", join(folder, "r.json"), "--check"])).stdout).toBe(stdout);
});

test.each(HOSTILE_NAMES.slice(0, 5))("%j from the program stays text", async (name) => {
  const path = changed("tides", (call, recipes) => {
    Object.assign(call, { module: name, model: name });
    recipes.tf32.broke = { cause: "raised", message: name, site: name };
    for (const { blame, fix, along } of call.recipes) {
      for (const part of [...(blame ?? []), ...along]) Object.assign(part, { name, site: name });
      if (fix) Object.assign(fix, { modules: [name], code: `x = 1\n\`\`\`\n# ${name}\n` });
    }
  });
  const { stdout, html, md, xml } = await written(path, "--check");
  for (const text of [stdout, html, md, xml]) expect(text).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  for (const text of [html, xml]) expect(text).not.toMatch(/<img|<!--<script/);
  expect(md.replace(/````python\n.*?\n````/gs, "")).not.toMatch(/<img|<!--|```|\[click\]\(|@team/);
  expect((await judged(path)).trial.modules[0].name).toBe(name);
});

test("the page does not blame the whole model for being worse than its pooler", async () => {
  // BERT's output is its last layer's, and its pooler runs between the two.
  const errors = { "layer.9": 0.002, "layer.10": 0.005, "layer.11": 0.0144, pooler: 0.001, BertModel: 0.0144 };
  const along = Object.entries(errors).map(([name, error]) => ({ name, error }));
  const folder = changed("tagger", (_, recipes) => Object.assign(recipes["bf16:whole"], { along }));
  expect((await written(folder, "-f", "bf16:whole")).html).toContain("gains most, to 1.4%, in layer.11.");
});

test("a given limit is called the limit", async () => {
  expect(await said(trialPath("tagger"), "--max-output-error", "0.1%")).toContain("and its limit is 0.1%.");
});
