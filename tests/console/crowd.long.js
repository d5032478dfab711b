// The console on a namespace that has as many entities as its quota allows.
import assert from "node:assert/strict";
import { test } from "node:test";

import { numbered } from "../sdk/javascript/support.js";
import { api, click, figure, rowWith, see, signedIn, snap } from "./support.js";

const QUEUES = "/namespaces/default/queues";

test("among 10,000 queues, one is found by its name and one by its dead letter", async (t) => {
  const names = numbered(10_000).map((n) => `orders-${String(n).padStart(5, "0")}`);
  const unmade = names.values();
  await Promise.all(
    numbered(32).map(async () => {
      for (const name of unmade) await api("PUT", `${QUEUES}/${name}`);
    }),
  );
  const troubled = `${QUEUES}/${names[7777]}/messages`;
  await api("POST", troubled, { messages: [{ body: "poison" }] });
  const [{ lock_token: token }] = (await api("POST", `${troubled}/receive`, { wait_ms: 60_000 })).messages;
  await api("POST", `${troubled}/settle`, { lock_tokens: [token], outcome: "dead-letter", reason: "Unreadable" });

  const page = await signedIn(t);
  await figure(page, "Groups with a leader", "10,001 of 10,001");
  await see(rowWith(page, "default"), "10,000 of 10,000");
  await click(page, "Queues", "link");
  await see(page, "1 to 50 of 10,000");
  await click(page, "Last", "link");
  await rowWith(page, names.at(-1)).waitFor();
  assert.equal(await page.getByRole("row").count(), 51);
  await snap(page, "crowd");

  await click(page, "Most dead letters", "link");
  await see(page, "1 to 1 of 1");
  await click(rowWith(page, names[7777]), "1", "link");
  await rowWith(page, "Unreadable").first().waitFor();

  await click(page.locator("aside"), "Queues", "link");
  await page.getByRole("searchbox").fill(names[4242]);
  await page.keyboard.press("Enter");
  await see(page, "1 to 1 of 1");
  await api("POST", `${QUEUES}/${names[4242]}/messages`, { messages: numbered(3).map(() => ({ body: "x" })) });
  await rowWith(page, names[4242]).getByRole("cell", { name: "3", exact: true }).waitFor();
});
