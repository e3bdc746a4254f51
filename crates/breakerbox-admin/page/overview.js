// The top panel: the headline, a tile for each route, and the chart of all traffic.

import { find, make, rebuildOnChange, setText } from "./dom.js";
import { showTraffic } from "./traffic.js";

export class Overview {
  #ranges = [...find("#ranges").querySelectorAll("button")];

  /** @param {typeof import("./address.js").setOptions} choose */
  constructor(choose) {
    for (const button of this.#ranges) button.addEventListener("click", () => choose({ range: button.value || null }));
  }

  /** @param {import("./api.js").Data | null} data */
  show(data) {
    find("#overview").dataset.level = data?.level;
    setText(find("#headline"), data?.headline ?? "");
    setText(find("#subline"), data?.detail ?? "");
    showMosaic(data?.page.tiles ?? []);
    showTraffic(find("#all-traffic"), data, true);
    // The pressed button follows the chart that is drawn. While the connection is lost, that may differ from the
    // viewer's choice.
    const range = data?.chart.slotSeconds === 60 ? "hour" : "";
    for (const button of this.#ranges) button.ariaPressed = String(button.value === range);
  }
}

/** @param {import("./api.js").Level[]} levels */
function showMosaic(levels) {
  const mosaic = find("#mosaic");
  mosaic.dataset.size = levels.length <= 16 ? "large" : levels.length <= 150 ? "medium" : "small";
  rebuildOnChange(mosaic, levels, () =>
    levels.map((level) => {
      const tile = make("i", "");
      tile.dataset.level = level;
      return tile;
    }),
  );
}
