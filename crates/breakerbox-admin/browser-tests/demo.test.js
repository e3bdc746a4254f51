// Run by breakerbox-cli's tests/demo.rs, which starts the demo.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { DESKTOP, button, card, launch, picture, reaches, see } from "./chromium.js";

const { DASHBOARD } = process.env;
assert.ok(DASHBOARD, "run these tests through .ci/dashboard");
const browser = await launch();
after(() => browser.close());

test("an overloaded service's card shows its limit and the share refused, and the overload is kept", async () => {
  const page = await browser.newPage({ viewport: DESKTOP });
  page.setDefaultTimeout(60_000);
  const browsing = card(page, "browsing");
  await page.goto(DASHBOARD);
  await browsing.locator("path.served[d^=M]").waitFor();
  await see(browsing, "no limit now");

  await button(page, "Overload store").click();
  await see(browsing, /\d+ in flight, of at most \d+/);
  await see(browsing.locator(".state"), "Overloaded");
  await see(browsing, /\d+% refused \(the upstream was overloaded\)/);
  await see(page.locator("#subline"), "1 overloaded");
  await browsing.locator("path.refused[d^=M]").waitFor();
  await browsing.locator(".rates .served dd:not(.idle)").waitFor();
  await reaches(page, "browsing", "Closed");
  await reaches(page, "checkout", "Closed");
  await see(card(page, "checkout").locator(".state"), "Serving");
  await picture(page, "overload");

  await button(page, "Relieve store").click();
  await see(browsing, "no limit now");
  await see(page.locator("#outages"), "Overload, lasted");
});
