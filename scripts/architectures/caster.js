// Runs casts for verify.py, one for each line of JSON on stdin, so that Node starts once.
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { run } from "../../dist/cli/run.js";
import { fusedNameOf, kindOfLayer, templateOf } from "../../dist/model/layers.js";
import { ARCHITECTURES } from "../../dist/output/checkpoint/verified.js";

const REQUESTS = {
  describe: ({ layers, prefix }) =>
    layers.map((layer) => ({
      template: templateOf(layer, prefix),
      fused: fusedNameOf(layer),
      kind: kindOfLayer(layer),
    })),

  /** Makes the row that is being tried the whole table. */
  assume: ({ row }) => ARCHITECTURES.splice(0, Infinity, row).length,

  async run({ words }) {
    let text = "";
    const output = new Writable({
      write(chunk, _encoding, done) {
        text += chunk;
        done();
      },
    });
    const streams = { stdin: Readable.from([]), stdout: output, stderr: output };
    return { status: await run({ argv: ["node", "precision-scan", ...words], env: {}, ...streams }), text };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  console.log(JSON.stringify(await REQUESTS[request.kind](request)));
}
