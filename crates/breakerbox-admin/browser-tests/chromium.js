// Starts the Chromium that is on the PATH, or the one that $CHROMIUM names, and finds things on the page.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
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
export const card = (page, name) => page.locator("#cards .card").filter({ has: page.getByText(name, { exact: true }) });
export const reaches = (page, name, status) => card(page, name).and(page.locator(`[data-status=${status}]`)).waitFor();

/** Gives an order in the open details, once the question says `promise`. */
export async function order(page, verb, promise = verb) {
  await button(page.locator("#details"), verb).click();
  await see(page.locator("#confirm"), promise);
  await button(page.locator("#confirm"), verb).click();
}

/** $SCREENSHOTS names a folder for pictures. */
export async function picture(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}
