// Banners. Each is on the page and in the details too, which cover the page.

import { find, fromTemplate, keepFocus, setText } from "./dom.js";

export class Notice {
  #banners;

  /** @param {() => void} [onDismiss] Without it, the viewer cannot dismiss the banner. */
  constructor(onDismiss) {
    this.#banners = [...document.querySelectorAll(".notices")].map((place) => {
      const banner = place.appendChild(find(".notice", fromTemplate("notice-template")));
      find("button", banner).hidden = !onDismiss;
      find("button", banner).addEventListener("click", () => {
        onDismiss?.();
        keepFocus(() => this.show(""));
      });
      return banner;
    });
  }

  /** @param {string} text Empty to take it away. */
  show(text) {
    for (const banner of this.#banners) {
      banner.hidden = text === "";
      setText(find("p", banner), text);
    }
  }
}
