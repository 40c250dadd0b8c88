/** JUnit XML: a suite for each cast, and a test for each tensor. A test fails only by breaking the gate. */

import type { Report, Violation } from "../report/schema.js";
import { groupBy } from "../support/collections.js";
import { escapeMarkup } from "./markup.js";

interface Suite {
  name: string;
  cases: { file: string; name: string; failures?: Violation[]; skipped?: string }[];
}

function suitesOf({ casts, tensors, skipped, gate }: Report): Suite[] {
  const keyOf = (cast: string | null, file: string, name: string): string => `${cast}\0${file}\0${name}`;
  const broken = groupBy(gate?.violations ?? [], ({ cast, file, name }) => keyOf(cast, file, name));
  const casesOf = (cast: string | null): Suite["cases"] =>
    tensors.map(({ file, name }) => ({ file, name, failures: broken.get(keyOf(cast, file, name)) }));
  return [
    ...casts.map(({ id }) => ({ name: id, cases: casesOf(id) })),
    { name: "input", cases: casesOf(null).filter(({ failures }) => failures) },
    { name: "skipped", cases: skipped.map(({ file, name, reason }) => ({ file, name, skipped: reason })) },
  ].filter(({ cases }) => cases.length > 0);
}

function totals(cases: Suite["cases"]): string {
  const failures = cases.filter((test) => test.failures);
  const skipped = cases.filter((test) => test.skipped !== undefined);
  return `tests="${cases.length}" failures="${failures.length}" errors="0" skipped="${skipped.length}"`;
}

export function* renderJunit(report: Report): Generator<string> {
  const suites = suitesOf(report);
  yield '<?xml version="1.0" encoding="UTF-8"?>\n';
  yield `<testsuites name="precision-scan" ${totals(suites.flatMap(({ cases }) => cases))}>\n`;
  for (const suite of suites) {
    yield `  <testsuite name="${escapeMarkup(suite.name)}" ${totals(suite.cases)}>\n`;
    for (const { file, name, failures, skipped } of suite.cases) {
      // GitLab tells tests apart by class and name alone.
      const open = `    <testcase classname="${escapeMarkup(`${file} (${suite.name})`)}" name="${escapeMarkup(name)}"`;
      if (failures) {
        const messages = failures.map(({ message }) => escapeMarkup(message));
        const body = messages.map((message) => `${escapeMarkup(`${name} (${suite.name})`)}: ${message}`).join("\n");
        yield `${open}>\n      <failure type="${failures[0].limit}" message="${messages.join("; ")}">${body}</failure>\n    </testcase>\n`;
      } else
        yield skipped === undefined
          ? `${open}/>\n`
          : `${open}>\n      <skipped message="${escapeMarkup(skipped)}"/>\n    </testcase>\n`;
    }
    yield "  </testsuite>\n";
  }
  yield "</testsuites>\n";
}
