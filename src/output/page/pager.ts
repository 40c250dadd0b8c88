import { grouped } from "../../support/text.js";
import { html } from "./dom.js";

export const PAGE_LENGTH = 25;

/** Shows a long list a page at a time. Its buttons outlive a redrawing, so that they keep the keyboard's focus. */
export class Pager {
  page = 0;
  private length = 0;
  private readonly position = html("span", { class: "note", role: "status" });
  private readonly previous = html("button", { type: "button" }, "Previous");
  private readonly next = html("button", { type: "button" }, "Next");
  readonly parts = [this.previous, this.next, this.position];

  constructor(onTurn: () => void) {
    const turn = (pages: number): void => {
      const place = (this.page + pages) * PAGE_LENGTH;
      if (place < 0 || place >= this.length) return;
      this.turnTo(place);
      onTurn();
    };
    this.previous.addEventListener("click", () => turn(-1));
    this.next.addEventListener("click", () => turn(1));
  }

  /** To the page that has the item at that place. */
  turnTo(place: number): void {
    this.page = Math.floor(place / PAGE_LENGTH);
  }

  /** `whole` says what all the items are. */
  shown<T>(items: T[], whole: string): T[] {
    this.length = items.length;
    if (this.page * PAGE_LENGTH >= items.length) this.page = 0;
    const start = this.page * PAGE_LENGTH;
    const end = Math.min(start + PAGE_LENGTH, items.length);
    const isPaged = items.length > PAGE_LENGTH;
    this.position.textContent = isPaged ? `${grouped(start + 1)} to ${grouped(end)} of ${whole}` : whole;
    this.previous.hidden = !isPaged;
    this.next.hidden = !isPaged;
    // A disabled button would drop the focus.
    this.previous.setAttribute("aria-disabled", String(start === 0));
    this.next.setAttribute("aria-disabled", String(end === items.length));
    return items.slice(start, end);
  }
}
