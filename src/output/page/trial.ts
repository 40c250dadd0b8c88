/** The script of a trial's part of the page, which may be all of it. */
import { fitTable } from "./dom.js";

/** Only a secure page may write to the clipboard. Any other selects the code, for the reader to copy. */
async function copy(code: Element, button: HTMLButtonElement): Promise<void> {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected";
  }
}

for (const button of document.querySelectorAll<HTMLButtonElement>(".paste button")) {
  const code = button.nextElementSibling;
  button.hidden = false;
  if (code) button.addEventListener("click", () => copy(code, button));
}

function fitTables(): void {
  for (const table of document.querySelectorAll<HTMLTableElement>(".trial table")) fitTable(table);
}

fitTables();
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);
