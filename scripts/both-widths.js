// A transform for asc. WebAssembly exports no generic function, so this exports each of the SIMD kernel's passes twice:
// `survey<F>` as `survey32` for float32 lanes, and as `survey64` for float64.

const FOLDER = "src/measure/simd/assembly";
/** Every generic function that these export is a pass. */
const FILES = ["block", "casts", "rounding", "runs"];
const PASS = /^export function (\w+)<F>\(([^)]*)\): (\w+)/gm;

function exportsOf(file, [, name, parameters, result]) {
  const names = parameters.replace(/: \w+/g, "");
  const instance = (bits) => `export function ${name}${bits}(${parameters}): ${result} {
    ${result === "void" ? "" : "return"} ${name}<f${bits}>(${names});
  }`;
  return [`import { ${name} } from "./${file}";`, instance(32), instance(64)];
}

export default class BothWidths {
  afterParse(parser) {
    const lines = FILES.flatMap((file) => {
      const { text } = parser.sources.find(({ internalPath }) => internalPath === `${FOLDER}/${file}`);
      return [...text.matchAll(PASS)].flatMap((pass) => exportsOf(file, pass));
    });
    parser.parseFile(lines.join("\n"), `${FOLDER}/both-widths.ts`, true);
  }
}
