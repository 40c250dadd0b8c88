// Prints the seconds that JSON.stringify alone takes to write a report again: rewrite-json.js REPORT.json
import { readFileSync } from "node:fs";

const report = JSON.parse(readFileSync(process.argv[2], "utf8"));
const began = performance.now();
for (const item of [...report.tensors, ...report.advice.plan]) JSON.stringify(item);
console.log((performance.now() - began) / 1000);
