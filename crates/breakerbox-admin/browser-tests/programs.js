// Starts real gateways and upstreams on loopback, and ends them after the tests.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { DESKTOP, launch, see } from "./chromium.js";

const { BREAKERBOX } = process.env;
assert.ok(BREAKERBOX, "run these tests through .ci/dashboard");
export const folder = mkdtempSync(join(tmpdir(), "breakerbox-"));
const browser = await launch();
const [children, upstreams] = [[], []];
after(async () => {
  await Promise.all([browser.close(), ...children.map(kill)]);
  for (const upstream of upstreams) upstream.close();
  rmSync(folder, { recursive: true });
});

export async function kill(child) {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

/** Starts a program, and returns it with its log up to a line for each of these texts. */
export async function start(program, args, stream, texts) {
  const child = spawn(program, args, { cwd: folder });
  children.push(child);
  const log = [];
  const isUp = () => texts.every((text) => log.some((line) => line.includes(text)));
  for await (const line of createInterface(child[stream])) {
    log.push(line);
    if (isUp()) break;
  }
  assert.ok(isUp(), `${program} did not start:\n${log.join("\n")}`);
  // A full pipe would hold the program up.
  child[stream].resume();
  return { child, log };
}

/** Starts a server that answers with the status that `answer` gives for the request and its number. */
export async function startUpstream(answer) {
  const seen = { served: 0, failed: 0 };
  let requests = 0;
  const server = createServer(async (request, response) => {
    const status = await answer(request, requests++);
    seen[status < 500 ? "served" : "failed"]++;
    response.writeHead(status).end();
  });
  upstreams.push(server.listen(0, "127.0.0.1"));
  await once(server, "listening");
  const address = `127.0.0.1:${server.address().port}`;
  return { address, uri: `http://${address}`, seen };
}

/** Starts a gateway with these settings under `breakerbox`. */
export async function startGateway(settings) {
  const breakerbox = { listen: "127.0.0.1:0", workers: 2, admin: { listen: "127.0.0.1:0" }, ...settings };
  writeFileSync(join(folder, "gateway.yml"), JSON.stringify({ breakerbox }));
  const messages = ["gateway listening", "admin listening"];
  const { child, log } = await start(BREAKERBOX, ["gateway", "--log-format=json", "gateway.yml"], "stderr", messages);
  const [traffic, admin] = messages.map((text) => JSON.parse(log.find((line) => line.includes(text))).address);
  const get = async (path) => {
    const response = await fetch(`http://${traffic}${path}`);
    await response.arrayBuffer();
    return response.status;
  };
  const statuses = async (path, count) => {
    const all = [];
    while (all.length < count) all.push(await get(path));
    return all;
  };
  return { child, admin, get, statuses };
}

export async function watch(gateway) {
  const page = await browser.newPage({ viewport: DESKTOP });
  await page.goto(`http://${gateway.admin}/`);
  await see(page, "Live");
  return page;
}
