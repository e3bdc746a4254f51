// Banners. Each banner is shown both on the page and in the details, because the details cover the page.

import { find, fromTemplate, keepFocus, setText } from "./dom.js";

export class Notice {
  #banners;

  /** @param {() => void} [onDismiss] Without this callback, the viewer cannot dismiss the banner. */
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

  /** @param {string} text An empty text hides the banner. */
  show(text) {
    for (const banner of this.#banners) {
      banner.hidden = text === "";
      setText(find("p", banner), text);
    }
  }
}
