// Run by tests/admin/browser.rs, which serves the stage. $SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { launch } from "./chromium.js";

const { STAGE, SCREENSHOTS } = process.env;
assert.ok(STAGE, "run these tests through .ci/dashboard");
const PHONE = { width: 360, height: 740 };
const DESKTOP = { width: 1440, height: 900 };
const browser = await launch();
after(() => browser.close());

async function cue(kind, details = {}) {
  const response = await fetch(`${STAGE}/cue`, { method: "POST", body: JSON.stringify({ [kind]: details }) });
  return response.text();
}

const call = (names, good, bad) => cue("call", { names: [names].flat(), good, bad });
const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
const button = (within, name) => within.getByRole("button", { name, exact: true });
const card = (page, name) => page.locator("#cards .card").filter({ has: button(page, name) });
const names = (page) => page.locator("#cards .name").allTextContents();
const reaches = (page, name, status) => card(page, name).and(page.locator(`[data-status=${status}]`)).waitFor();

async function stateOf(url, name) {
  const { circuitBreakers } = await (await fetch(`${url}/actuator/circuitbreakers`)).json();
  return circuitBreakers[name].state;
}

async function picture(page, name) {
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}.png` });
}

/** Spares each step of a test the page's wait of a second. */
function pollQuickly() {
  const { setTimeout } = window;
  window.setTimeout = (task, ms, ...rest) => setTimeout(task, task.name === "poll" ? 150 : ms, ...rest);
}

/** A test with a fresh service and tab, which fails on any script error or outside request. */
function scene(title, run, { token = "", viewer = "" } = {}) {
  test(title, async () => {
    const url = await cue("start", { token, viewer });
    const page = await browser.newPage({ viewport: DESKTOP });
    await page.addInitScript(pollQuickly);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (line) => /Content Security Policy/.test(line.text()) && problems.push(line.text()));
    page.on("request", (request) => [url, STAGE].includes(new URL(request.url()).origin) || problems.push(request.url()));
    try {
      await run(page, url);
      assert.deepEqual(problems, []);
    } finally {
      await page.close();
    }
  });
}

scene("a circuit opens, probes and closes", async (page, url) => {
  await page.goto(url);
  await see(page, "No breakers yet");
  await call(["billing", "orders"], 4, 0);
  await see(page, "All circuits closed");
  await see(card(page, "orders"), "Failure rate needs 6 more calls");

  await call("orders", 0, 9);
  await reaches(page, "orders", "OPEN");
  assert.deepEqual(await names(page), ["orders", "billing"]);
  assert.equal(await page.title(), "1 circuit open · breakerbox");
  await see(card(page, "orders"), "Failure rate 60% of 10 limit 50%");
  await see(card(page, "orders"), "Probe in 5 s");
  await see(page.locator("#feed"), "failure rate · was closed · for 5 s");

  await cue("advance", { ms: 3000 });
  await see(card(page, "orders"), "For 3 s · failure rate");
  await see(card(page, "orders"), "Probe in 2 s");
  await cue("advance", { ms: 2000 });
  await see(card(page, "orders"), "Next call probes");
  for (let round = 0; round < 3; round++) {
    await call("orders", 0, 1);
    await cue("advance", { ms: 5000 });
  }
  await see(page.locator("#feed"), "probe failed 3 times · for 5 s");
  await see(card(page, "orders"), /For \d+ s · failure rate/);
  await call("orders", 1, 0);
  await reaches(page, "orders", "HALF_OPEN");
  await call("orders", 2, 0);
  await reaches(page, "orders", "CLOSED");
  await see(page.locator("#feed"), "probes succeeded");
});

scene("the charts draw successes, failures and rejections", async (page, url) => {
  await call(["idle", "orders"], 0, 0);
  await page.goto(url);
  await reaches(page, "orders", "CLOSED");
  await call("orders", 5, 20);
  for (const kind of ["succeeded", "failed", "rejected"]) {
    await card(page, "orders").locator(`path.${kind}[d^=M]`).waitFor();
    await page.locator(`#overview path.${kind}[d^=M]`).waitFor();
    assert.equal(await card(page, "idle").locator(`path.${kind}`).getAttribute("d"), "");
  }
});

scene("rates are per second, and a silence or restart is a gap", async (page, url) => {
  await page.goto(url);
  const seconds = await page.evaluate(async () => {
    const history = new (await import("./dashboard/history.js")).History();
    for (const [now, total] of [[0, 100], [1000, 110], [1100, 111], [3000, 150], [9000, 900], [10_000, 3], [11_000, 8]]) {
      history.record({ now, breakers: [{ name: "a", totals: [total, 0, 0] }] });
    }
    return Array.from({ length: 12 }, (_, index) => history.of("a").at(11 - index)[0]);
  });
  assert.deepEqual(seconds, [NaN, 10, 20, 20, ...Array(7).fill(NaN), 5]);
});

scene("force open, disable and reset each wait for a confirmation", async (page, url) => {
  await call("orders", 1, 0);
  await page.goto(url);
  await card(page, "orders").click();
  await see(page.locator("#details"), "last 10 s, in 10 buckets");
  let state = "CLOSED";
  for (const [verb, next] of [["Force open", "FORCED_OPEN"], ["Disable", "DISABLED"], ["Reset", "CLOSED"]]) {
    await button(page.locator("#details"), verb).click();
    await button(page, "Cancel").click();
    assert.equal(await stateOf(url, "orders"), state);
    await button(page.locator("#details"), verb).click();
    await button(page.locator("#confirm"), verb).click();
    await page.locator(`#details .card[data-status=${next}]`).waitFor();
    state = await stateOf(url, "orders");
    assert.equal(state, next);
  }
  await see(page.locator("#details-feed"), "reset · was disabled");
});

scene("the keyboard is enough, and focus follows a card that moves", async (page, url) => {
  await call(["billing", "orders", "zones"], 1, 0);
  await page.goto(url);
  await reaches(page, "orders", "CLOSED");
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press("/", "Tab", "Tab");
  await call("orders", 0, 10);
  await reaches(page, "orders", "OPEN");
  await press("Enter", "Tab", "Enter");
  await see(page, "Force open orders?");
  await press("Tab", "Enter");
  await page.locator("#details .card[data-status=FORCED_OPEN]").waitFor();
  await press("Escape");
  assert.equal(await page.locator(":focus").textContent(), "orders");
});

scene("names are text, and every one can be controlled", async (page, url) => {
  const awkward = ["..", "<img src=x onerror=alert(1)>", "__proto__", "a/b c+d?e#f%20&g"];
  await call(awkward, 0, 10);
  await page.goto(url);
  for (const name of awkward) {
    await card(page, name).click();
    await see(page.locator("#details-feed"), "failure rate");
    await button(page.locator("#details"), "Disable").click();
    await button(page.locator("#confirm"), "Disable").click();
    await page.locator("#details .card[data-status=DISABLED]").waitFor();
    await button(page.locator("#details"), "Back to all breakers").click();
  }
  assert.deepEqual(await names(page), awkward);
  assert.equal(await page.locator("main img, dialog img").count(), 0);
});

scene("a lost connection is announced, and heals", async (page, url) => {
  await call("orders", 1, 0);
  await page.goto(url);
  await see(page, "Live");
  await cue("stop");
  await see(page, /Connection lost.*These figures are from/);
  await picture(page, "lost");
  await card(page, "orders").click();
  await button(page.locator("#details"), "Reset").click();
  await button(page.locator("#confirm"), "Reset").click();
  await see(page.locator("#confirm"), "The server does not answer");
  await cue("resume");
  await page.locator("#lost").waitFor({ state: "hidden" });

  // A server that accepts requests and never answers.
  await page.route("**/dashboard/data*", () => {});
  await page.locator("#lost").waitFor();
});

scene("tokens", async (page, url) => {
  await call("orders", 1, 0);
  await page.goto(url);
  const signIn = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };
  await signIn("wrong");
  await see(page, "That token is not valid.");
  await picture(page, "sign-in");
  await signIn("secret ");
  await card(page, "orders").click();
  await button(page.locator("#details"), "Disable").click();
  await button(page.locator("#confirm"), "Disable").click();
  await page.locator("#details .card[data-status=DISABLED]").waitFor();
  await page.keyboard.press("Escape");
  await button(page, "Sign out").click();
  await page.locator("#board").waitFor({ state: "hidden" });

  await page.goto(`${url}/#token=wall+screen=&breaker=orders`);
  await see(page, "This token may only read.");
  assert.equal(page.url(), `${url}/#breaker=orders`);
  await page.reload();
  await see(page, "This token may only read.");
  assert.ok(await button(page.locator("#details"), "Reset").isDisabled());
}, { token: "secret", viewer: "wall+screen=" });

scene("the address sets the theme and the filter", async (page, url) => {
  await call(["eu-orders", "us-orders"], 1, 0);
  await page.goto(`${url}/#theme=dark&filter=eu-`);
  await reaches(page, "eu-orders", "CLOSED");
  assert.deepEqual(await names(page), ["eu-orders"]);
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
});

scene("another page cannot drive it", async (page, url) => {
  await call("orders", 1, 0);
  await page.route(`${STAGE}/other`, (route) => route.fulfill({ contentType: "text/html", body: "<p>Another page" }));
  await page.goto(`${STAGE}/other`);
  const answered = page.waitForResponse(`${url}/actuator/circuitbreakers/orders`);
  await page.setContent(`<form method=post enctype=text/plain action="${url}/actuator/circuitbreakers/orders">
    <input name='{"updateState":"FORCE_OPEN","x":"' value='"}'><button>Send</button></form>`);
  await button(page, "Send").click();
  assert.equal((await answered).status(), 403);
  assert.equal(await stateOf(url, "orders"), "CLOSED");
});

scene("it works under a prefix, with or without the slash", async (page) => {
  await call("orders", 1, 0);
  await page.goto(`${STAGE}/ops`, { waitUntil: "commit" });
  await reaches(page, "orders", "CLOSED");
  assert.equal(page.url(), `${STAGE}/ops/`);
});

scene("among 1,000 breakers the troubled ones come first, and any can be found", async (page, url) => {
  await call(Array.from({ length: 1000 }, (_, index) => `host-${String(index).padStart(3, "0")}`), 8, 0);
  await call(["host-700", "host-999"], 0, 10);
  await call("host-500", 0, 4);
  await page.goto(url);
  await see(page, "1,000 breakers · 2 open · 998 closed");
  const first = await names(page);
  assert.deepEqual([first.length, ...first.slice(0, 4)], [48, "host-700", "host-999", "host-500", "host-000"]);
  await picture(page, "thousand");
  await page.setViewportSize(PHONE);
  await page.emulateMedia({ colorScheme: "dark" });
  await picture(page, "thousand-phone");
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), PHONE.width);
  await page.locator("#more").click();
  assert.equal((await names(page)).length, 96);
  await page.getByLabel("Filter by name").fill("HOST-876");
  assert.deepEqual(await names(page), ["host-876"]);
  await page.getByLabel("Filter by name").fill("");
  await button(page, "Open 2").click();
  assert.deepEqual(await names(page), ["host-700", "host-999"]);
});

scene("each rule and the fleet are shown", async (page, url) => {
  await cue("configure", { name: "streak", preset: "consecutive" });
  await cue("configure", { name: "java", preset: "resilience4j" });
  await cue("configure", { name: "adaptive", preset: "adaptive" });
  await call(["streak", "java"], 97, 3);
  await call("adaptive", 9, 4);
  await cue("fleet", { reachable: true, name: "java", open: 2, nodes: 20 });
  await page.goto(url);
  await see(card(page, "streak"), "Failures in a row 3 limit 4");
  await see(card(page, "adaptive"), "Evidence of failure 50% limit 100%");
  await see(card(page, "java"), "Slow calls 0% of 100 limit 100%");
  await see(card(page, "java"), "Found down by 2 of 20 nodes");
  await see(page, "20 nodes · store reachable");
  await picture(page, "fleet");
  await cue("fleet", { reachable: false, name: "java", open: 2, nodes: 20 });
  await see(page, "Store unreachable");
  assert.equal(await page.getByText("Found down").count(), 0);
  await card(page, "adaptive").click();
  await see(page.locator("#details"), "judged by their evidence");
  await picture(page, "adaptive");
  await button(page.locator("#details"), "Reset").click();
  await see(page, "the other nodes cannot be told now");
});

scene("it fits and is accessible on desktop and phone, light and dark", async (page, url) => {
  await call("probing", 0, 10);
  await cue("advance", { ms: 5000 });
  await call(["probing", "billing"], 1, 0);
  await call(["orders", "x".repeat(300)], 0, 10);
  await page.goto(url);
  await reaches(page, "orders", "OPEN");
  await page.evaluate(axe.source);
  const check = async (name) => {
    await picture(page, name);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
    assert.deepEqual(violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${name} ${id} ${target}`)), []);
    const overflows = (all) => all.some((each) => each.scrollWidth > each.clientWidth);
    assert.equal(await page.locator("html, dialog").evaluateAll(overflows), false, name);
  };
  for (const [size, viewport] of [["desktop", DESKTOP], ["phone", PHONE]]) {
    for (const colorScheme of ["light", "dark"]) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      await check(`${size}-${colorScheme}`);
      await card(page, "orders").click();
      await see(page.locator("#details"), "Cooldown");
      await check(`${size}-${colorScheme}-details`);
      await page.keyboard.press("Escape");
    }
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await button(page, "Switch between light and dark").click();
  await page.reload();
  assert.notEqual(await background(), dark);
});
