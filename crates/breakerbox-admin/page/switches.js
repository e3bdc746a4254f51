// The demo's buttons, which break, overload and mend its upstreams.

import { flipSwitch } from "./api.js";
import { find, make, rebuildOnChange, setText } from "./dom.js";

/**
 * @param {import("./api.js").Page["switches"]} switches
 * @param {() => void} refresh
 */
export function showSwitches(switches, refresh) {
  find("#switches").hidden = switches.length === 0;
  const list = find("#switch-list");
  const names = switches.map(({ name }) => name);
  rebuildOnChange(list, names, () =>
    names.map((name) => {
      const button = make("button", "");
      // After a failure, the refresh shows either the true position or the lost connection.
      button.addEventListener("click", () => flipSwitch(name, !button.matches(".broken")).then(refresh, refresh));
      return button;
    }),
  );
  switches.forEach(({ label, broken }, index) => {
    list.children[index].classList.toggle("broken", broken);
    setText(list.children[index], label);
  });
}
