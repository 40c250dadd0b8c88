/** JUnit XML: a suite for each cast, and a test for each tensor. A test fails only by breaking the gate. */

import { type Place, placeKey } from "../../inputs/matching.js";
import type { Report, Violation } from "../../report/schema.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { counted, grouped } from "../../support/text.js";
import { escapeMarkup } from "../markup.js";

/** GitLab refuses a file over 30 MB. A failed test takes some 500 bytes, so this many leave room for long names. */
const MOST_TESTS = 20_000;
/** What stands for the file of a test that several were folded into. */
const ALL_FILES = "all files";
/** The suite of the violations that belong to no cast. */
const INPUT = "input";

interface Test {
  file: string;
  name: string;
  failures?: Pick<Violation, "limit" | "message">[];
  skipped?: string;
}

interface Suite {
  name: string;
  cases: Test[];
}

function suitesOf({ casts, tensors, skipped, gate, runs = [], trial }: Report): Suite[] {
  // CI knows a test by its file, so that must not follow the worst rank.
  const firstRanks = new Map(runs.flatMap(({ ranks }) => ranks.map(({ file }) => [file, ranks[0].file])));
  const fileOf = ({ file }: Place): string => firstRanks.get(file) ?? file;
  const violationsIn = groupBy(gate?.violations ?? [], ({ cast }) => cast ?? INPUT);
  /** A violation may be about what was never measured: unread data, or a tensor that only the baseline has. */
  const casesOf = (cast: string, measured: Place[]): Test[] => {
    const broken = groupBy(violationsIn.get(cast) ?? [], placeKey);
    const cases = new Map<string, Test>(
      measured.map((place) => [placeKey(place), { file: fileOf(place), name: place.name }]),
    );
    for (const [key, failures] of broken)
      cases.set(key, { file: fileOf(failures[0]), name: failures[0].name, failures });
    return [...cases.values()];
  };
  const input = casesOf(INPUT, []);
  const failed = new Set(violationsIn.get(INPUT)?.map(placeKey));
  const passedOver = skipped.filter((entry) => !failed.has(placeKey(entry)));
  // A trial has a suite for each recipe, and a test for each module. Its ranges show only where they break a limit.
  const modules = trial?.modules
    .filter(({ recipes }) => recipes.length > 0)
    .map(({ name }) => ({ file: runs[0].ranks[0].file, name }));
  const recipes: string[] = trial?.recipes.map(({ id }) => id) ?? [];
  const measuredIn = (id: string): Place[] => (recipes.includes(id) ? (modules ?? []) : []);
  const ids = new Set([...recipes, ...casts.map(({ id }) => id)]);
  return [
    ...[...ids].map((id) => ({ name: id, cases: casesOf(id, trial ? measuredIn(id) : tensors) })),
    { name: INPUT, cases: input },
    { name: "skipped", cases: passedOver.map(({ file, name, reason }) => ({ file, name, skipped: reason })) },
  ].filter(({ cases }) => cases.length > 0);
}

/** Keeps the first `most` failures, and gives one test each for the other failures, the passes and the skipped. */
function folded({ name, cases }: Suite, most: number): Suite {
  if (cases.length <= most) return { name, cases };
  const failed = cases.filter(({ failures }) => failures);
  const skipped = cases.filter((test) => test.skipped !== undefined).length;
  const passed = cases.length - failed.length - skipped;
  const kept = failed.slice(0, most);
  const nextFailure = failed.at(most)?.failures?.[0];
  if (nextFailure) {
    const message = `the gate fails ${grouped(failed.length - most)} more, which the JSON report lists`;
    kept.push({ file: ALL_FILES, name: "other failures", failures: [{ limit: nextFailure.limit, message }] });
  }
  if (passed > 0) kept.push({ file: ALL_FILES, name: counted(passed, "passing tensor") });
  if (skipped > 0)
    kept.push({ file: ALL_FILES, name: counted(skipped, "member"), skipped: "the JSON report says why" });
  return { name, cases: kept };
}

function withinLimit(suites: Suite[]): Suite[] {
  if (sumOf(suites, ({ cases }) => cases.length) <= MOST_TESTS) return suites;
  return suites.map((suite) => folded(suite, Math.floor(MOST_TESTS / suites.length)));
}

function totals(cases: Suite["cases"]): string {
  const failures = cases.filter((test) => test.failures);
  const skipped = cases.filter((test) => test.skipped !== undefined);
  return `tests="${cases.length}" failures="${failures.length}" errors="0" skipped="${skipped.length}"`;
}

export function* renderJunit(report: Report): Generator<string> {
  const suites = withinLimit(suitesOf(report));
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
      } else if (skipped === undefined) yield `${open}/>\n`;
      else yield `${open}>\n      <skipped message="${escapeMarkup(skipped)}"/>\n    </testcase>\n`;
    }
    yield "  </testsuite>\n";
  }
  yield "</testsuites>\n";
}
