// Run by breakerbox-cli's tests/demo.rs, which starts the demo. $SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch } from "./chromium.js";

const { DASHBOARD, SCREENSHOTS } = process.env;
assert.ok(DASHBOARD, "run these tests through .ci/dashboard");
const browser = await launch();
after(() => browser.close());

test("an overloaded service's card shows its limit, until it is relieved", async () => {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(60_000);
  const button = (name) => page.getByRole("button", { name, exact: true });
  const card = page.locator("#cards .card").filter({ has: button("search") });
  const limit = card.getByText(/In flight \d+ limit \d+/);
  await page.goto(DASHBOARD);
  await card.locator("path.succeeded[d^=M]").waitFor();
  assert.equal(await limit.isVisible(), false);

  await button("Overload search").click();
  await limit.waitFor();
  await card.getByText("Limiting").waitFor();
  await card.locator("path.rejected[d^=M]").waitFor();
  await card.locator(".rates .succeeded dd:not(.idle)").waitFor();
  assert.equal(await card.getAttribute("data-status"), "CLOSED");
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/overload.png` });

  await button("Relieve search").click();
  await limit.waitFor({ state: "hidden" });
});
