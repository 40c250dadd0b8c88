/** The plans that can be had, each at a size that can be typed. */

import type { Cast } from "../../numerics/casts.js";
import { parseBytes } from "../../options/quantities.js";
import { schemesOf } from "../../output/checkpoint/packing.js";
import { type Casts, valuesIn } from "../../output/checkpoint/storage.js";
import {
  choose,
  fitsBudget,
  frontierOf,
  leastDamaging,
  narrowestFirst,
  type Option,
  totalOf,
  type Unit,
} from "./choice.js";
import type { CastOption } from "./damage.js";
import { type Limit, tooFewBits } from "./request.js";
import type { Target } from "./target.js";

/** Its bits are the average for a planned value, and its bytes are the whole model's. */
export interface Choice extends Option {
  casts: Casts;
  /** What `--bits` or `--size` must be to give it, if any value does. */
  value?: string;
}

/** The sizes that are listed, in bits a value. Most of the choice is among the first few. */
const MARKS = [2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 10, 12, 16, 24, 32];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** The sets of menus to choose among: all of them as they are, or one set for each packed scheme. */
function alternativesOf(menus: CastOption[][], { casts, hasOneScheme }: Target): CastOption[][][] {
  const alternatives = (hasOneScheme ? schemesOf(casts) : [])
    .map((scheme) => menus.map((menu) => menu.filter(({ cast }) => !cast.scaling || cast === scheme)))
    .filter((own) => own.every((menu) => menu.length > 0));
  return alternatives.length > 0 ? alternatives : [menus];
}

/** The points of several frontiers that no smaller point is as good as. */
function envelopeOf(frontiers: Option[][], unit: Unit): Option[] {
  if (frontiers.length === 1) return frontiers[0];
  const points: Option[] = [];
  for (const point of narrowestFirst(frontiers.flat(), unit))
    if (point.damage < (points.at(-1)?.damage ?? Infinity)) points.push(point);
  return points;
}

function roundedUp(value: number, decimals: number): number {
  return Math.ceil(Number((value * 10 ** decimals).toPrecision(15))) / 10 ** decimals;
}

/** With four digits: "31.25MiB". */
function sizeAtLeast(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), BYTE_UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${roundedUp(amount, power === 0 ? 0 : 3 - Math.floor(Math.log10(amount)))}${BYTE_UNITS[power]}`;
}

export function isSameChoice(left: Choice, right: Choice): boolean {
  return [...left.casts].every(([tensor, cast]) => right.casts.get(tensor) === cast);
}

export class Sizes {
  /** As a choice has them, with bytes that are never too few. */
  readonly frontier: Option[];
  /** Of the planned values. */
  readonly count: number;
  private readonly alternatives: CastOption[][][];
  private readonly restBytes: number;
  private readonly headerBytes: number;

  constructor(
    private readonly target: Target,
    /** For each of the scope's groups. */
    readonly menus: CastOption[][],
    readonly unit: Unit,
  ) {
    this.menus = menus.map((menu) => narrowestFirst(menu, unit));
    this.count = valuesIn(target.scope.planned());
    this.alternatives = alternativesOf(this.menus, target);
    this.restBytes = target.restBytes();
    this.headerBytes = target.checkpoint?.headerBytes ?? 0;
    const frontiers = this.alternatives.map((own) => frontierOf(own, unit));
    this.frontier = envelopeOf(frontiers, unit).map((point) => this.ofWholeModel(point));
  }

  private ofWholeModel({ bits, bytes, damage }: Option): Option {
    return { bits: bits / this.count, bytes: Math.ceil(bytes) + this.restBytes, damage };
  }

  private choiceOf(options: CastOption[], value?: string): Choice {
    const casts: Casts = new Map(options.flatMap(({ cast, damages }) => [...damages.keys()].map((own) => [own, cast])));
    const point = this.ofWholeModel(totalOf(options));
    return { ...point, bytes: this.target.checkpoint?.bytesUnder(casts) ?? point.bytes, casts, value };
  }

  /** The best that a value of the flag allows, or else the smallest. */
  private within(value: string): Choice {
    const { unit } = this;
    const [smallest] = this.frontier;
    const budget =
      unit === "bits"
        ? Math.max(Number(value), smallest.bits) * this.count
        : Math.max(parseBytes(value, "--size") - this.headerBytes, smallest.bytes) - this.restBytes;
    const fitting = this.alternatives.filter((menus) => fitsBudget(menus, budget, unit));
    return this.choiceOf(leastDamaging(fitting.map((menus) => choose(menus, budget, unit))), value);
  }

  /** The plan at a point of the frontier, with whatever the rounding of its size buys. */
  at({ bits, bytes }: Option): Choice {
    return this.within(this.unit === "bits" ? String(roundedUp(bits, 2)) : sizeAtLeast(bytes + this.headerBytes));
  }

  /** For `--bits` or `--size`. Its value is the plan's own size, where that gives the same plan. */
  limitedTo({ value, text }: Limit): Choice {
    if (this.unit === "bits" && !this.alternatives.some((menus) => fitsBudget(menus, value * this.count, "bits")))
      throw tooFewBits(value, this.frontier[0].bits, "the narrowest plan for these tensors");
    const asked = this.within(this.unit === "bits" ? String(value) : text);
    const tight = this.at(asked);
    if (isSameChoice(asked, tight)) return tight;
    return asked.bytes > value && this.unit === "bytes" ? { ...asked, value: sizeAtLeast(asked.bytes) } : asked;
  }

  /** Undefined if some tensor cannot take the cast. */
  uniform(cast: Cast): Choice | undefined {
    const options = this.menus.flat().filter((option) => option.cast === cast);
    return options.length === this.menus.length ? this.choiceOf(options) : undefined;
  }

  /** A few plans near round numbers of bits, the smallest first, with the chosen one among them. */
  listed(chosen?: Choice): Choice[] {
    const { frontier, unit } = this;
    const marked = MARKS.flatMap((mark) => frontier.findLast(({ bits }) => bits <= mark) ?? []);
    const choices = [...new Set([frontier[0], ...marked, frontier[frontier.length - 1]])]
      .map((point) => this.at(point))
      .filter((choice, index, all) => index === 0 || !isSameChoice(choice, all[index - 1]));
    if (!chosen) return choices;
    const others = choices.filter(({ bits }, index) => Math.abs(bits - chosen.bits) > (index === 0 ? 0 : 0.2));
    return narrowestFirst(chosen.value ? [...others, chosen] : others, unit);
  }
}
