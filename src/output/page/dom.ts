/** Elements are built from nodes and text, never from markup, so that a tensor's name cannot become any. */

type Attributes = Record<string, string | number>;
type Child = Node | string;

function filled<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

export function html<K extends keyof HTMLElementTagNameMap>(
  name: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return filled(document.createElement(name), attributes, children);
}

export function svg(name: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

export function find<T extends HTMLElement = HTMLElement>(selector: string): T {
  const element = document.querySelector<T>(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

export function button(attributes: Attributes, children: Child[], onClick: () => void): HTMLButtonElement {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/** The keyboard's focus passes to the new element that has the old one's id. */
export function refill(parent: Element, children: Child[]): void {
  const focused = document.activeElement?.id;
  parent.replaceChildren(...children);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** A table that is too wide would cut a figure short. It becomes a list, with each row's figures under its name. */
export function fitTable(table: Element): void {
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.clientWidth > (table.parentElement?.clientWidth ?? Infinity));
}
