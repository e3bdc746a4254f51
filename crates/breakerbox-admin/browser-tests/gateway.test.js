// Real gateways, alone and on a real store. Run by breakerbox-cli's tests/demo.rs, which names the binary.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE, button, card, chosenIs, order, picture, reaches, see } from "./chromium.js";
import { folder, kill, start, startGateway, startUpstream, watch } from "./programs.js";

const { uri } = await startUpstream(() => 500);

async function startStore() {
  const args = ["--port", "0", "--unixsocket", "socket", "--save", ""];
  return (await start("redis-server", args, "stdout", ["to accept connections"])).child;
}

function startNode({ inFleet, admin = "127.0.0.1:0" }) {
  return startGateway({
    admin: { listen: admin },
    breakers: { orders: { "min-requests": 2, cooldown: "1h" }, trial: { "min-requests": 2, mode: "metrics-only" } },
    routes: ["orders", "trial"].map((id) => ({ id, uri, predicates: [`Path=/${id}`], filters: [`CircuitBreaker=${id}`] })),
    ...(inFleet && { fleet: { url: `redis+unix://${folder}/socket` } }),
  });
}

test("a frozen gateway is not live, and a restart says which override it has lifted", async () => {
  const gateway = await startNode({ inFleet: false });
  const page = await watch(gateway);
  await card(page, "orders").click();
  await chosenIs(page, "Closed");
  gateway.child.kill("SIGSTOP");
  await see(page.locator("#details"), "Connection lost");
  await order(page, "Force open");
  await see(page.locator("#details"), "sent, and cannot be taken back");
  gateway.child.kill("SIGCONT");
  await see(page.locator("#details"), "until reset or restart");

  await kill(gateway.child);
  const next = await startNode({ inFleet: false, admin: gateway.admin });
  await see(page.locator("#details"), /The server restarted at .*: orders is no longer forced open\.$/);
  await page.keyboard.press("Escape");
  await see(page.locator("main"), "orders is no longer forced open");
  await picture(page, "restarted");
  await Promise.all([page.close(), kill(next.child)]);
});

test("a fleet's votes, orders and store", async () => {
  const store = await startStore();
  const [a, b, idle] = [await startNode({ inFleet: true }), await startNode({ inFleet: true }), await startNode({ inFleet: true })];
  const [page, other] = [await watch(idle), await watch(a)];
  await see(page, "3 nodes · store reachable");
  for (const gateway of [a, b]) assert.deepEqual(await gateway.statuses("/orders", 4), [500, 500, 503, 503]);
  await reaches(page, "orders", "Open");
  await see(card(page, "orders"), "Found down by 2 of 3 nodes");
  await see(page.locator("#outages"), "other nodes of the fleet decided so");
  await see(other.locator("#outages"), "2 failed (50%), 2 refused (50%)");
  await picture(page, "fleet");

  await card(page, "trial").click();
  await order(page, "Force open", "every node of the fleet, whose overrides outlast restarts");
  await reaches(other, "trial", "Forced open");
  await kill(idle.child);
  await see(page.locator("#details"), "Connection lost");
  assert.equal(await page.locator("#fleet").isVisible(), false);
  const restarted = await startNode({ inFleet: true, admin: idle.admin });
  await see(page, "store reachable");
  await see(page.locator("#details"), /until reset\.$/);
  assert.equal(await page.getByText("no longer").count(), 0);

  await order(page, "Reset", "is metrics only, as configured");
  for (const each of [page, other]) await reaches(each, "trial", "Metrics only");
  for (const gateway of [a, restarted]) assert.deepEqual(await gateway.statuses("/trial", 4), [500, 500, 500, 500]);

  await kill(store);
  await see(page, "Store unreachable");
  assert.equal(await page.getByText("Found down").count(), 0);
  await button(page.locator("#details"), "Disable").click();
  await see(page, "the other nodes cannot be told now");
  await other.setViewportSize(PHONE);
  await picture(other, "fleet-phone");
});
