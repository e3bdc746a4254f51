// Run by tests/admin/browser.rs, which serves the stage.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { DESKTOP, PHONE, becomes, button, card, chosenIs, launch, order, picture, reaches, see } from "./chromium.js";

const { STAGE } = process.env;
assert.ok(STAGE, "run these tests through .ci/dashboard");
const browser = await launch();
after(() => browser.close());

async function cue(kind, details = {}) {
  const response = await fetch(`${STAGE}/cue`, { method: "POST", body: JSON.stringify({ [kind]: details }) });
  return response.text();
}

const call = (names, good, bad) => cue("call", { names: [names].flat(), good, bad });
const advance = (ms) => cue("advance", { ms });
const figures = (within) => within.locator(".rates dd").allTextContents();
const names = (page) => page.locator("#cards .name").allTextContents();

async function stateOf(url, name) {
  const { circuitBreakers } = await (await fetch(`${url}/actuator/circuitbreakers`)).json();
  return circuitBreakers[name].state;
}

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Waits until the element with this text has the focus, and checks that it is on the screen. */
async function focusIsOn(page, text) {
  const focused = page.locator(":focus").filter({ hasText: text });
  await focused.waitFor();
  const { y, height } = await focused.boundingBox();
  assert.ok(y >= 0 && y + height <= page.viewportSize().height, `${text} is at ${y}`);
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
  await reaches(page, "orders", "Closed");

  await call("orders", 0, 9);
  await reaches(page, "orders", "Open");
  await becomes(() => names(page), ["orders", "billing"]);
  assert.equal(await page.title(), "1 circuit open · breakerbox");
  await see(card(page, "orders"), "Probe in 5 s");

  await advance(3000);
  await see(card(page, "orders"), "Opened 3 s ago because too many calls failed.");
  await see(page.locator("#outages"), "Outage, 3 s so far");
  await see(card(page, "orders"), "Probe in 2 s");
  await advance(2000);
  await see(card(page, "orders"), "The next call is a probe.");
  for (let round = 0; round < 3; round++) {
    await call("orders", 0, 1);
    await advance(5000);
  }
  await see(card(page, "orders"), "Opened 20 s ago because too many calls failed.");
  await see(page.locator("#outages"), /9 failed \(\d+%\), 3 refused/);
  await card(page, "orders").click();
  await see(page.locator("#breaker-feed"), "A probe failed, 3 times; cooldown 5.0 s");
  await press(page, "Escape");
  await call("orders", 1, 0);
  await reaches(page, "orders", "Half-open");
  await call("orders", 2, 0);
  await reaches(page, "orders", "Closed");
  await advance(3000);
  await see(page.locator("#outages"), "Outage, lasted 20 s");
});

scene("a viewer who comes a minute late sees the outage, its length and its cost", async (page, url) => {
  await call("idle", 0, 0);
  for (const [seconds, good, bad] of [[20, 20, 0], [40, 0, 20], [60, 20, 0]]) {
    for (let second = 0; second < seconds; second++) {
      await call("orders", good, bad);
      await advance(1000);
    }
  }
  const { notPermittedCalls } = await (await fetch(`${url}/actuator/circuitbreakers/orders`)).json();
  await page.goto(url);
  // It opens 4 s into the 40, and probes every 5 s from then.
  for (const text of ["Outage, lasted 44 s", "the circuit opened because too many calls failed", `${notPermittedCalls} refused`]) {
    await see(page.locator("#outages"), text);
  }
  for (const kind of ["served", "failed", "refused"]) {
    await card(page, "orders").locator(`path.${kind}[d^=M]`).waitFor();
    await page.locator(`#overview path.${kind}[d^=M]`).waitFor();
    assert.equal(await card(page, "idle").locator(`path.${kind}`).getAttribute("d"), "");
  }
  assert.deepEqual(await figures(card(page, "orders")), ["20", "0", "0"]);
  await picture(page, "outage");
  await button(page, "1 h").click();
  await see(card(page, "orders"), "60 min ago");
  await button(page.locator("#outages"), "orders").click();
  await see(page.locator("#details-outages"), "lasted 44 s");
});

scene("a hang shows before any call has timed out", async (page, url) => {
  await call(["billing", "orders"], 4, 0);
  await advance(1000);
  await cue("hang", { name: "orders" });
  await advance(8000);
  await page.goto(url);
  await see(card(page, "orders"), "No answer for 8 s, with 1 call waiting.");
  assert.equal(await page.title(), "1 breaker not answering · breakerbox");
  await becomes(() => names(page), ["orders", "billing"]);
  await picture(page, "hang");
  await call("orders", 1, 0);
  await see(page, "Serving normally");
});

scene("healthy breakers that are configured as metrics-only do not hide those in trouble", async (page, url) => {
  for (const name of ["a", "b"]) await cue("metricsOnly", { name });
  await call(["b", "c"], 7, 3);
  await page.goto(url);
  await reaches(page, "c", "Closed");
  await becomes(() => names(page), ["b", "c", "a"]);
  await see(card(page, "a"), "As configured.");
});

scene("while the connection is lost, the range is that of the charts", async (page, url) => {
  await call(["billing", "orders"], 0, 10);
  await advance(1000);
  await page.goto(url);
  await see(page, "Live");
  await cue("stop");
  await see(page, "These figures are from");
  await page.getByLabel("Filter by name").fill("ord");
  await button(page, "1 h").click();
  assert.equal(await page.locator("#ranges [aria-pressed=true]").textContent(), "3 min");
  await cue("resume");
  await see(page.locator("#ranges [aria-pressed=true]"), "1 h");
  await becomes(() => page.locator("#outages .name").allTextContents(), ["orders"]);
});

scene("a disabled breaker has no figure for what it does not count", async (page, url) => {
  await call("orders", 4, 0);
  await advance(1000);
  await page.goto(`${url}/#breaker=orders`);
  await order(page, "Disable");
  await reaches(page, "orders", "Disabled");
  await press(page, "Escape");
  await see(card(page, "orders"), "A disabled breaker counts no calls.");
  assert.deepEqual(await figures(card(page, "orders")), ["–", "–", "0"]);
  await see(page, "1 breaker unguarded");
});

scene("a reset leaves a breaker metrics-only if it is configured so", async (page, url) => {
  await cue("metricsOnly", { name: "orders" });
  await page.goto(`${url}/#breaker=orders`);
  await see(page.locator("#details"), "as configured");
  await order(page, "Force open", "until it is reset or the server restarts");
  await see(page.locator("#details"), "until reset or restart");
  await order(page, "Reset", "is metrics only, as configured");
  await reaches(page, "orders", "Metrics only");
  await see(page, "Overruled 0");
});

scene("an order that is sent offers no Cancel, and its fate is told", async (page, url) => {
  await call("orders", 1, 0);
  await page.goto(`${url}/#breaker=orders`);
  const held = () => new Promise((resolve) => page.route("**/actuator/circuitbreakers", resolve, { times: 1 }));
  let request = held();
  await order(page, "Force open");
  await see(page.locator("#details"), "Force open orders: sent, and cannot be taken back");
  assert.equal(await button(page, "Cancel").count(), 0);
  assert.ok(await button(page, "Reset").isDisabled());
  await focusIsOn(page, "Force open");
  await press(page, "Escape");
  await see(page.locator("main"), "sent, and cannot be taken back");
  await (await request).continue();
  await reaches(page, "orders", "Forced open");
  await page.locator("main").getByText("cannot be taken back").waitFor({ state: "hidden" });

  await card(page, "orders").click();
  request = held();
  await order(page, "Reset");
  await (await request).fulfill({ status: 403, json: { message: "no" } });
  await see(page.locator("#details"), "Reset orders: not carried out. The server answered 403: no.");
  await button(page.locator("#details"), "Dismiss").press("Enter");
  assert.equal(await page.locator(":focus").getAttribute("id"), "details-close");
});

scene("force open, disable and reset each wait for a confirmation", async (page, url) => {
  await call("orders", 1, 0);
  await page.goto(url);
  await card(page, "orders").click();
  await see(page.locator("#details"), "last 10 s, in 10 buckets");
  let state = "CLOSED";
  for (const [verb, next] of [["Force open", "Forced open"], ["Disable", "Disabled"], ["Reset", "Closed"]]) {
    await button(page.locator("#details"), verb).click();
    await button(page, "Cancel").click();
    assert.equal(await stateOf(url, "orders"), state);
    await order(page, verb);
    await chosenIs(page, next);
    state = await stateOf(url, "orders");
    assert.equal(state, next.toUpperCase().replace(" ", "_"));
  }
  await see(page.locator("#breaker-feed"), "It was reset; was disabled");
});

scene("the keyboard is enough, and focus follows a card that moves", async (page, url) => {
  await call(["billing", "orders", "zones"], 1, 0);
  await page.goto(url);
  await reaches(page, "orders", "Closed");
  await press(page, "/", "Tab", "Tab");
  await call("orders", 0, 10);
  await reaches(page, "orders", "Open");
  await press(page, "Enter");
  await chosenIs(page, "Open");
  await press(page, "Tab", "Tab", "Enter");
  await see(page, "Force open orders?");
  await press(page, "Tab", "Enter");
  await chosenIs(page, "Forced open");
  await press(page, "Escape");
  await focusIsOn(page, "orders");
});

scene("after an order the focus is on the screen, wherever the card has gone", async (page, url) => {
  await call(Array.from({ length: 40 }, (_, index) => `host-${index + 10}`), 1, 0);
  await page.goto(url);
  await button(page, "host-49").press("Enter");
  await chosenIs(page, "Closed");
  await press(page, "Tab", "Tab", "Enter", "Tab", "Enter");
  await reaches(page, "host-49", "Forced open");
  await advance(1000);
  await focusIsOn(page, "Force open");
  await press(page, "Escape");
  await focusIsOn(page, "host-49");
  // Another operator's reset takes the card back to the end.
  await fetch(`${url}/actuator/circuitbreakers/host-49`, { method: "POST", body: '{"updateState": "CLOSE"}' });
  await advance(20_000);
  await reaches(page, "host-49", "Closed");
  await focusIsOn(page, "host-49");

  await call("host-20", 0, 10);
  await page.goto(`${url}/#show=open&breaker=host-20`);
  await order(page, "Reset");
  await chosenIs(page, "Closed");
  await press(page, "Escape");
  await focusIsOn(page, "Open 0");
  await button(page.locator("#outages"), "host-49").press("Enter");
  await press(page, "Escape");
  assert.equal(await page.locator("#outages :focus").textContent(), "host-49");
});

scene("Back and reload keep the open card, the filter and the group", async (page, url) => {
  await call(["eu a+b&c", "us a+b&c"], 0, 10);
  await call("eu a+ok", 1, 0);
  await page.goto(url);
  await page.getByLabel("Filter by name").fill("eu a+");
  await button(page, "Open 1").click();
  await card(page, "eu a+b&c").click();
  const isAsLeft = async (isOpen) => {
    await page.locator("#details").waitFor({ state: isOpen ? "visible" : "hidden" });
    await page.locator("#cards .card").waitFor();
    await becomes(() => names(page), ["eu a+b&c"]);
    assert.equal(await page.locator("#filter").inputValue(), "eu a+");
    if (isOpen) assert.equal(await page.locator("#details-name").textContent(), "eu a+b&c");
  };
  await page.reload();
  await isAsLeft(true);
  await page.goto(`${url}/livez`);
  await page.goBack();
  await isAsLeft(true);
  await button(page.locator("#details"), "Reset").click();
  await page.goBack();
  await isAsLeft(false);
  assert.equal(await page.locator("dialog[open]").count(), 0);
  await page.goForward();
  await isAsLeft(true);
  await press(page, "Escape");
  await page.reload();
  await isAsLeft(false);
});

scene("names that differ look different, however long they are", async (page, url) => {
  const long = "payments.".repeat(20);
  await call([`${long}eu`, `${long}us`, "a", "a ", "a b", "a\u00a0b", "a\u200b"], 0, 10);
  await advance(1000);
  await page.goto(url);
  await reaches(page, "a", "Open");
  await becomes(() => names(page), ["a", '"a "', "a b", '"a\\u{a0}b"', '"a\\u{200b}"', `${long}eu`, `${long}us`]);
  for (const viewport of [DESKTOP, PHONE]) {
    await page.setViewportSize(viewport);
    const isCut = (name) => name.scrollWidth > name.clientWidth || name.scrollHeight > name.clientHeight;
    const all = await page.locator("main .name").all();
    assert.deepEqual(await Promise.all(all.map((name) => name.evaluate(isCut))), Array(14).fill(false));
  }
});

scene("names are text, and every one can be controlled", async (page, url) => {
  const awkward = ["..", "<img src=x onerror=alert(1)>", "__proto__", "a/b c+d?e#f%20&g"];
  await call(awkward, 0, 10);
  await page.goto(url);
  for (const name of awkward) {
    await card(page, name).click();
    await see(page.locator("#breaker-feed"), "Too many calls failed");
    await order(page, "Disable");
    await chosenIs(page, "Disabled");
    await button(page.locator("#details"), "Back to the overview").click();
  }
  await becomes(() => names(page), awkward);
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
  await see(page.locator("#details"), "Connection lost");
  for (const list of ["#details-outages-note", "#outages-note"]) {
    assert.equal(await page.locator(list).textContent(), "Not known while the connection is lost.");
  }
  await cue("resume");
  await chosenIs(page, "Closed");
  await cue("stop");
  await see(page.locator("#details"), "Connection lost");
  await order(page, "Reset", "the order may not arrive");
  await see(page.locator("#details"), "not confirmed, but it may still take effect. The server does not answer");
  await picture(page, "lost-details");
  await cue("resume");
  await see(page.locator("#details-outages-note"), "None on record.");
  await page.locator("#details").getByText("Connection lost").waitFor({ state: "hidden" });
});

scene("a silent server stops being live, whatever the viewer does meanwhile", async (page, url) => {
  await call("orders", 1, 0);
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(600_000);
  await page.goto(url);
  await see(page, "Live");
  await page.route("**/status*", () => {});
  for (const text of ["or", "ord", "orde"]) {
    await page.getByLabel("Filter by name").fill(text);
    await page.clock.runFor(700);
  }
  assert.equal(await page.locator("#connection").textContent(), "Connection lost");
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
  await focusIsOn(page, "All 1");
  await card(page, "orders").click();
  await order(page, "Disable");
  await chosenIs(page, "Disabled");
  await page.keyboard.press("Escape");
  await cue("stop");
  await see(page, "These figures are from");
  const failed = page.waitForEvent("requestfailed", (request) => !request.headers().authorization);
  await button(page, "Sign out").click();
  await failed;
  assert.equal(await page.locator("#connection").textContent(), "Signed out");
  assert.doesNotMatch(await page.locator("body").innerHTML(), /orders|Cooldown|Disabled/);
  assert.equal(await page.locator("#board").isVisible(), false);
  assert.equal(await page.locator(":focus").getAttribute("id"), "token");
  await cue("resume");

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
  await reaches(page, "eu-orders", "Closed");
  await becomes(() => names(page), ["eu-orders"]);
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
  await reaches(page, "orders", "Closed");
  assert.equal(page.url(), `${STAGE}/ops/`);
});

scene("among 1,000 breakers the troubled ones come first, and any can be found", async (page, url) => {
  await call(Array.from({ length: 1000 }, (_, index) => `host-${String(index).padStart(3, "0")}`), 8, 0);
  await call(["host-700", "host-999"], 0, 10);
  await call("host-500", 0, 4);
  await page.goto(url);
  await see(page, "1,000 breakers: 2 cut off, 998 idle.");
  const first = await names(page);
  assert.deepEqual([first.length, ...first.slice(0, 4)], [48, "host-700", "host-999", "host-500", "host-000"]);
  await picture(page, "thousand");
  await page.setViewportSize(PHONE);
  await page.emulateMedia({ colorScheme: "dark" });
  await picture(page, "thousand-phone");
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), PHONE.width);
  await page.locator("#more").click();
  await becomes(async () => (await names(page)).length, 96);
  await focusIsOn(page, "host-045");
  await page.getByLabel("Filter by name").fill("HOST-876");
  await becomes(() => names(page), ["host-876"]);
  await page.getByLabel("Filter by name").fill("");
  await button(page, "Open 2").click();
  await becomes(() => names(page), ["host-700", "host-999"]);
});

scene("each rule is shown", async (page, url) => {
  await cue("configure", { name: "streak", preset: "consecutive" });
  await cue("configure", { name: "java", preset: "resilience4j" });
  await cue("configure", { name: "adaptive", preset: "adaptive" });
  await call(["streak", "java"], 97, 3);
  await call("adaptive", 9, 4);
  for (const [name, text] of [
    ["streak", "3 failures in a row. It opens at 4."],
    ["java", "Of 100 calls that this breaker has counted, 0 were slow. It opens at 100% of 100 or more."],
    ["adaptive", "Failures have taken this breaker 50% of the way to opening."],
  ]) {
    await page.goto(`${url}/#breaker=${name}`);
    await see(page.locator("#details"), text);
  }
  await picture(page, "adaptive");
});

scene("it fits and is accessible on desktop and phone, light and dark", async (page, url) => {
  await call("probing", 0, 10);
  await advance(5000);
  await call(["probing", "billing"], 1, 0);
  await call(["orders", "x".repeat(300)], 0, 10);
  await advance(1000);
  await page.goto(url);
  await reaches(page, "orders", "Open");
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
