// The page's figures beside what the clients of a real gateway received. Run by breakerbox-cli's tests/demo.rs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { DESKTOP, PHONE, becomes, button, card, chosenIs, order, picture, see } from "./chromium.js";
import { kill, startGateway, startUpstream, watch } from "./programs.js";

const count = (statuses, ...wanted) => statuses.filter((status) => wanted.includes(status)).length;
const figure = (text) => Number(text.replaceAll(",", ""));

/** The rows of a card's table, with the counts in all. */
async function counts(page, name) {
  const cells = (rows) => rows.map((row) => [row.firstChild.textContent, row.lastChild.textContent]);
  const rows = await card(page, name).locator(".counts tbody tr").evaluateAll(cells);
  return Object.fromEntries(rows.map(([label, total]) => [label, figure(total)]));
}

/** What the bars of the headline's chart add up to: served, failed and refused. */
async function charted(page) {
  const { chart } = await (await page.waitForResponse(/status/)).json();
  return [0, 1, 2].map((kind) => Math.round(chart.points.reduce((sum, rates) => sum + rates[kind], 0)));
}

/** A test with a gateway of its own, whose page must never say "rejected" or "evidence". */
function scene(title, name, prepare) {
  test(title, async () => {
    const { settings, run } = await prepare();
    const gateway = await startGateway(settings);
    const page = await watch(gateway);
    await run(page, gateway);
    assert.doesNotMatch(await page.locator("main").innerText(), /reject|evidence/i);
    for (const [size, viewport] of [["desktop", DESKTOP], ["phone", PHONE]]) {
      await page.setViewportSize(viewport);
      assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), viewport.width);
      await picture(page, `${name}-${size}`, { fullPage: true });
    }
    await Promise.all([page.close(), kill(gateway.child)]);
  });
}

/** A route to a service with an instance for each of these answers. */
async function balanced(answers, filters) {
  const instances = await Promise.all(answers.map(startUpstream));
  const settings = { services: { shop: instances.map(({ uri }) => uri) }, routes: [{ id: "shop", uri: "lb://shop", filters }] };
  return { instances, settings };
}

const part = (page, name, text) => card(page, name).locator(".parts li").filter({ hasText: text });

scene("a rate limiter's refusals and the retries behind it", "rate-limit", async () => {
  const { uri, seen } = await startUpstream((_, number) => (number % 2 === 0 ? 500 : 200));
  const limiter = { name: "RequestRateLimiter", args: { "redis-rate-limiter": { replenishRate: 1, burstCapacity: 30 } } };
  const run = async (page, gateway) => {
    const statuses = await gateway.statuses("/", 150);
    const [served, refused] = [count(statuses, 200), count(statuses, 429)];
    assert.equal(served + refused, 150);
    await see(page.locator("#overview[data-level=bad]"), "1 route rate limited");
    await becomes(() => counts(page, "api"), { Served: served, "Refused: over the rate limit": refused, Retries: seen.failed });
    await becomes(() => charted(page), [served, 0, refused]);
    await see(page.locator("#subline"), `${Math.round((refused / 150) * 100)}% refused (over the rate limit)`);
    await see(page.locator("#outages"), "Rate limit, ");
  };
  return { settings: { routes: [{ id: "api", uri, filters: [limiter, "CircuitBreaker", "Retry=1"] }] }, run };
});

scene("requests to a service of two instances count once", "instances", async () => {
  const { instances, settings } = await balanced([() => 200, () => 200], ["CircuitBreaker"]);
  const run = async (page, gateway) => {
    assert.equal(count(await gateway.statuses("/", 40), 200), 40);
    await becomes(() => charted(page), [40, 0, 0]);
    await becomes(() => counts(page, "shop"), { Served: 40 });
    for (const { address, seen } of instances) await see(part(page, "shop", address), `${seen.served} attempts in 10 s, 0% failed.`);
    await see(page.locator("#overview[data-level=good]"), "1 route: 1 serving.");
  };
  return { settings, run };
});

scene("a route with no breaker shows its failures, and a request with no route its refusal", "no-breaker", async () => {
  const { uri } = await startUpstream((_, number) => (number < 10 ? 200 : 503));
  const run = async (page, gateway) => {
    assert.equal(count(await gateway.statuses("/plain", 30), 503), 20);
    assert.equal(await gateway.get("/elsewhere"), 404);
    await becomes(() => counts(page, "plain"), { Served: 10, "Failed: the answer was an error": 20 });
    await becomes(() => counts(page, "(no route)"), { Served: 0, "Refused: no route matched": 1 });
    await becomes(() => charted(page), [10, 20, 1]);
    await see(page.locator("#overview[data-level=bad]"), "1 route failing");
    await see(page.locator("#outages"), /20 failed \(\d+%\), 0 refused/);
  };
  return { settings: { routes: [{ id: "plain", uri, predicates: ["Path=/plain"] }] }, run };
});

scene("instances that all answer 500 are all failing", "all-failing", async () => {
  const { instances, settings } = await balanced([() => 500, () => 500], ["CircuitBreaker"]);
  const run = async (page, gateway) => {
    const statuses = await gateway.statuses("/", 40);
    const [failed, refused] = [count(statuses, 500), count(statuses, 503)];
    await becomes(() => counts(page, "shop"), {
      Served: 0,
      "Failed: the answer was an error": failed,
      "Refused: the circuit was open": refused,
    });
    await becomes(() => charted(page), [0, failed, refused]);
    for (const { address, seen } of instances) {
      await see(part(page, "shop", address).and(page.locator("[data-level=bad]")), `${seen.failed} attempts in 10 s, 100% failed.`);
    }
  };
  return { settings, run };
});

scene("an instance that fails half its calls comes first, and can be taken out", "half-failing", async () => {
  const { instances, settings } = await balanced([() => 200, (_, number) => (number % 2 === 0 ? 200 : 500)], ["CircuitBreaker"]);
  const run = async (page, gateway) => {
    const statuses = await gateway.statuses("/", 100);
    const [failed, { address, seen }] = [count(statuses, 500), instances[1]];
    assert.ok(failed > 10 && failed === seen.failed);
    await becomes(() => counts(page, "shop"), { Served: 100 - failed, "Failed: the answer was an error": failed });
    await see(card(page, "shop").locator(".summary"), `${failed}% failed`);
    const [first, attempts] = [card(page, "shop").locator(".parts li").first(), seen.served + failed];
    await see(first, address);
    await see(first, `${attempts} attempts in 10 s, ${Math.round((failed / attempts) * 100)}% failed.`);

    await card(page, "shop").click();
    await button(page, `Instance shop@${address}`).click();
    await see(page.locator("#breaker-name"), address);
    await order(page, "Force open", address);
    await chosenIs(page, "Forced open");
    await picture(page, "instance-details");
    assert.equal(count(await gateway.statuses("/", 20), 200), 20);
    await page.keyboard.press("Escape");
  };
  return { settings, run };
});

scene("an endpoint that is cut off stands beneath its route", "endpoint", async () => {
  const { uri } = await startUpstream(({ url }) => (url === "/pdf" ? 500 : 200));
  const run = async (page, gateway) => {
    const statuses = [];
    while (statuses.length < 120) for (const path of ["/list", "/item", "/pdf"]) statuses.push(await gateway.get(path));
    await becomes(() => counts(page, "invoices"), {
      Served: 80,
      "Failed: the answer was an error": count(statuses, 500),
      "Refused: the endpoint was cut off": count(statuses, 503),
    });
    await see(card(page, "invoices").locator(".parts li[data-level=bad]").first(), "GET /pdf");
    await see(page.locator("#outages"), "GET /pdf was cut off because");
    assert.equal(await page.locator("#cards .card").count(), 1);
  };
  return { settings: { routes: [{ id: "invoices", uri, filters: ["CircuitBreaker"] }] }, run };
});

scene("a reply that breaks off has failed, and so has a request that a fallback answers", "hidden", async () => {
  const { uri } = await startUpstream(({ url, socket }) =>
    url === "/broken" ? new Promise(() => socket.end("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf")) : 500,
  );
  const breaker = { name: "CircuitBreaker", args: { fallbackUri: "forward:/spare" } };
  const routes = [{ id: "broken", uri, predicates: ["Path=/broken"] }, { id: "hidden", uri, filters: [breaker] }];
  const run = async (page, gateway) => {
    await assert.rejects(gateway.get("/broken"));
    await gateway.statuses("/", 3);
    await becomes(() => counts(page, "broken"), { Served: 0, "Failed: the upstream broke off": 1 });
    await becomes(() => counts(page, "hidden"), { Served: 0, "Failed: the answer was an error": 3, "Handed to a fallback": 3 });
    await becomes(() => charted(page), [0, 4, 0]);
    await see(card(page, "hidden"), "A fallback answered 3 requests.");
  };
  return { settings: { routes, fallbacks: [{ path: "/spare", body: "spare" }] }, run };
});

scene("forwarded requests show on both routes and once in the headline, and a fallback can fail", "forward", async () => {
  const { uri } = await startUpstream(() => 500);
  const breaker = { name: "CircuitBreaker", args: { fallbackUri: "forward:/spare" } };
  const route = (id, target, filters = []) => ({ id, uri: target, predicates: [`Path=/${id}`], filters });
  const routes = [route("outer", "forward:/inner"), route("inner", uri, [breaker]), route("spare", uri)];
  const run = async (page, gateway) => {
    assert.equal(count(await gateway.statuses("/outer", 40), 500), 40);
    const lost = { Served: 0, "Failed: the answer was an error": 10, "Refused: the circuit was open": 30 };
    await becomes(() => counts(page, "outer"), lost);
    await becomes(() => counts(page, "inner"), { ...lost, "Handed to a fallback": 40, "The fallback failed too": 40 });
    await becomes(() => counts(page, "spare"), { Served: 0, "Failed: the answer was an error": 40 });
    await see(page.locator("#overview[data-level=bad]"), "2 routes cut off");
    await becomes(() => charted(page), [0, 10, 30]);
  };
  return { settings: { routes, breakers: { inner: { "min-requests": 10, cooldown: "1h" } } }, run };
});

scene("a hang shows on a route with no breaker", "hang", async () => {
  let answer;
  const gate = new Promise((resolve) => (answer = resolve));
  const { uri } = await startUpstream(() => gate);
  const run = async (page, gateway) => {
    const requests = Array.from({ length: 8 }, () => gateway.get("/"));
    await see(page.locator("#overview[data-level=warn]"), "1 route not answering");
    await see(card(page, "plain"), "with 8 calls waiting");
    answer(200);
    await Promise.all(requests);
    await see(page, "Serving normally");
  };
  return { settings: { routes: [{ id: "plain", uri }] }, run };
});

scene("an overload is called that, with the share refused", "overload", async () => {
  let open;
  const gate = new Promise((resolve) => (open = resolve));
  const { uri } = await startUpstream(() => gate);
  const run = async (page, gateway) => {
    const statuses = [];
    const requests = Array.from({ length: 40 }, async () => statuses.push(await gateway.get("/")));
    while (statuses.length < 30) await sleep(10);
    await see(page.locator("#overview[data-level=bad]"), "1 route overloaded");
    open(200);
    await Promise.all(requests);
    assert.deepEqual([count(statuses, 200), count(statuses, 503)], [10, 30]);
    await becomes(() => counts(page, "search"), { Served: 10, "Refused: the bulkhead was full": 30 });
    await see(card(page, "search").locator(".summary"), "75% refused");
    await see(page.locator("#outages"), "Overload, lasted");
    await see(page.locator("#outages"), "0 failed, 30 refused");
  };
  return { settings: { routes: [{ id: "search", uri, filters: ["Bulkhead=10"] }] }, run };
});
