// Run by breakerbox-cli's tests/demo.rs, which starts the demo.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { DESKTOP, button, card, launch, picture, see } from "./chromium.js";

const { DASHBOARD } = process.env;
assert.ok(DASHBOARD, "run these tests through .ci/dashboard");
const browser = await launch();
after(() => browser.close());

test("an overloaded service's card shows its limit until it is relieved, and its refusals after", async () => {
  const page = await browser.newPage({ viewport: DESKTOP });
  page.setDefaultTimeout(60_000);
  const search = card(page, "search");
  await page.goto(DASHBOARD);
  await search.locator("path.succeeded[d^=M]").waitFor();
  await see(search, "no limit now");

  await button(page, "Overload search").click();
  await see(search, /In flight \d+ · [1-9][\d,]* refused limit \d+/);
  await see(search, "Limiting");
  await see(page.locator("#subline"), "1 limiting");
  await search.locator("path.rejected[d^=M]").waitFor();
  await search.locator(".rates .succeeded dd:not(.idle)").waitFor();
  assert.equal(await search.getAttribute("data-status"), "CLOSED");
  await picture(page, "overload");

  await button(page, "Relieve search").click();
  await see(search, /[1-9][\d,]* refused no limit now/);
});
