// Starts the Chromium that is on the PATH, or the one that $CHROMIUM names, and finds things on the page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

/** @returns {Promise<import("playwright-core").Browser>} */
export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("chromium is not on the PATH, and CHROMIUM is not set");
  const off = ["gpu", "quic", "background-networking", "component-update", "sync"];
  return chromium.launch({ executablePath, args: ["--no-first-run", ...off.map((name) => `--disable-${name}`)] });
}

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1440, height: 900 };

export const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const card = (page, name) => page.locator("#cards .card").filter({ has: page.locator("h2").getByText(name, { exact: true }) });
/** Waits until the circuit on a card has this state. */
export const reaches = (page, name, state) => card(page, name).locator(".parts .to").getByText(state, { exact: true }).waitFor();
/** The same for the breaker that is chosen in the details. */
export const chosenIs = (page, state) => page.locator("#breaker-status").getByText(state, { exact: true }).waitFor();

/** Waits until a reading has this value, since the page follows the server a moment later. */
export async function becomes(read, expected) {
  const deadline = Date.now() + 30_000;
  while (!isDeepStrictEqual(await read(), expected) && Date.now() < deadline) await sleep(50);
  assert.deepEqual(await read(), expected);
}

/** Gives an order in the open details, once the question says `promise`. */
export async function order(page, verb, promise = verb) {
  await button(page.locator("#details"), verb).click();
  await see(page.locator("#confirm"), promise);
  await button(page.locator("#confirm"), verb).click();
}

/** $SCREENSHOTS names a folder for pictures. */
export async function picture(page, name, options = {}) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, ...options });
}
