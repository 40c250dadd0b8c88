// Prints the seconds that JSON.parse takes on every line of the files.
import { readFileSync } from "node:fs";

let milliseconds = 0;
for (const path of process.argv.slice(2)) {
  const bytes = readFileSync(path);
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf("\n", start);
    const line = bytes.toString("utf8", start, end);
    const began = performance.now();
    JSON.parse(line);
    milliseconds += performance.now() - began;
    start = end + 1;
  }
}
console.log(milliseconds / 1000);
