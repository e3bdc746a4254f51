// Real gateways, alone and on a real store. Run by breakerbox-cli's tests/demo.rs, which names the binary.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { DESKTOP, PHONE, button, card, launch, order, picture, reaches, see } from "./chromium.js";

const { BREAKERBOX } = process.env;
assert.ok(BREAKERBOX, "run these tests through .ci/dashboard");
const folder = mkdtempSync(join(tmpdir(), "breakerbox-"));
const browser = await launch();
const upstream = createServer((_, response) => response.writeHead(500).end()).listen(0, "127.0.0.1");
await once(upstream, "listening");
const children = [];
after(async () => {
  await Promise.all([browser.close(), ...children.map(kill)]);
  upstream.close();
  rmSync(folder, { recursive: true });
});

async function kill(child) {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

/** Starts a program, and returns it with its log up to a line for each of these texts. */
async function start(program, args, stream, texts) {
  const child = spawn(program, args, { cwd: folder });
  children.push(child);
  const log = [];
  for await (const line of createInterface(child[stream])) {
    log.push(line);
    if (texts.every((text) => log.some((each) => each.includes(text)))) return { child, log };
  }
  throw new Error(`${program} did not start:\n${log.join("\n")}`);
}

async function startStore() {
  const args = ["--port", "0", "--unixsocket", "socket", "--save", ""];
  return (await start("redis-server", args, "stdout", ["to accept connections"])).child;
}

async function startGateway({ inFleet, admin = "127.0.0.1:0" }) {
  const route = (name) => ({
    uri: `http://127.0.0.1:${upstream.address().port}`,
    predicates: [`Path=/${name}`],
    filters: [`CircuitBreaker=${name}`],
  });
  const breakerbox = {
    listen: "127.0.0.1:0",
    workers: 1,
    admin: { listen: admin },
    breakers: { orders: { "min-requests": 2, cooldown: "1h" }, trial: { "min-requests": 2, mode: "metrics-only" } },
    routes: ["orders", "trial"].map(route),
    ...(inFleet && { fleet: { url: `redis+unix://${folder}/socket` } }),
  };
  writeFileSync(join(folder, "gateway.yml"), JSON.stringify({ breakerbox }));
  const messages = ["gateway listening", "admin listening"];
  const { child, log } = await start(BREAKERBOX, ["gateway", "--log-format=json", "gateway.yml"], "stderr", messages);
  const [traffic, address] = messages.map((text) => JSON.parse(log.find((line) => line.includes(text))).address);
  const statuses = async (name) => {
    const all = [];
    while (all.length < 4) all.push((await fetch(`http://${traffic}/${name}`)).status);
    return all;
  };
  return { child, admin: address, statuses };
}

async function watch(gateway) {
  const page = await browser.newPage({ viewport: DESKTOP });
  await page.goto(`http://${gateway.admin}/`);
  await see(page, "Live");
  return page;
}

test("a frozen gateway is not live, and a restart says which override it has lifted", async () => {
  const gateway = await startGateway({ inFleet: false });
  const page = await watch(gateway);
  await card(page, "orders").click();
  gateway.child.kill("SIGSTOP");
  await see(page.locator("#details"), "Connection lost");
  await order(page, "Force open");
  await see(page.locator("#details"), "sent, and cannot be taken back");
  gateway.child.kill("SIGCONT");
  await see(page.locator("#details"), "Until reset or restart");

  await kill(gateway.child);
  const next = await startGateway({ inFleet: false, admin: gateway.admin });
  await see(page.locator("#details"), /The server restarted at .*: orders is no longer forced open\.$/);
  await page.keyboard.press("Escape");
  await see(page.locator("main"), "orders is no longer forced open");
  await picture(page, "restarted");
  await Promise.all([page.close(), kill(next.child)]);
});

test("a fleet's votes, orders and store", async () => {
  const store = await startStore();
  const [a, b, idle] = [await startGateway({ inFleet: true }), await startGateway({ inFleet: true }), await startGateway({ inFleet: true })];
  const [page, other] = [await watch(idle), await watch(a)];
  await see(page, "3 nodes · store reachable");
  for (const gateway of [a, b]) assert.deepEqual(await gateway.statuses("orders"), [500, 500, 503, 503]);
  await reaches(page, "orders", "OPEN");
  await see(card(page, "orders"), "Found down by 2 of 3 nodes");
  await see(page.locator("#outages"), "found down by other nodes");
  await see(other.locator("#outages"), "2 failed · 2 refused");
  await picture(page, "fleet");

  await card(page, "trial").click();
  await order(page, "Force open", "every node of the fleet, whose overrides outlast restarts");
  await reaches(other, "trial", "FORCED_OPEN");
  await kill(idle.child);
  await see(page.locator("#details"), "Connection lost");
  assert.equal(await page.locator("#fleet").isVisible(), false);
  const restarted = await startGateway({ inFleet: true, admin: idle.admin });
  await see(page, "store reachable");
  await see(page.locator("#details"), /^Until reset$/);
  assert.equal(await page.getByText("no longer").count(), 0);

  await order(page, "Reset", "is metrics only, as configured");
  for (const each of [page, other]) await reaches(each, "trial", "METRICS_ONLY");
  for (const gateway of [a, restarted]) assert.deepEqual(await gateway.statuses("trial"), [500, 500, 500, 500]);

  await kill(store);
  await see(page, "Store unreachable");
  assert.equal(await page.getByText("Found down").count(), 0);
  await button(page.locator("#details"), "Disable").click();
  await see(page, "the other nodes cannot be told now");
  await other.setViewportSize(PHONE);
  await picture(other, "fleet-phone");
});
