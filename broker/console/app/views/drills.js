// A drill needs both clusters' credentials. `raftbus dev` has them; elsewhere it is a command.
import { change, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, button, card, empty, table } from "../parts/basics.js";
import { field, openDialog, select } from "../parts/forms.js";

/** @typedef {import("../lib/api.js").Json} Json */

/** @param {string} url @param {string} namespace */
function openDrillDialog(url, namespace) {
  const scenario = select(["planned", "region-loss", "cut-link"], "planned");
  const plan =
    "A temporary namespace fails over and back under a canary's traffic, which takes some seconds. Losing the region, or the link, strikes the whole cluster.";
  openDialog("Run a drill", [h("p", {}, plan), field("Scenario", scenario)], "Run", async () => {
    const { passed, failure } = await change("POST", url, { scenario: scenario.value, namespace });
    return passed ? "The drill passed." : `The drill failed: ${failure}.`;
  });
}

/** @param {import("../lib/view.js").View} view @param {string} name Of the namespace */
export function drills(view, name) {
  const url = view.me.faults_url?.replace(/faults$/, "drills");
  if (url === undefined) {
    const command = h(
      "pre",
      {},
      `raftbus geo drill --namespace ${name} --secondary OTHER-CONTEXT.json --rpo 0 --rto 5s`,
    );
    return card(
      "Drills",
      h(
        "div",
        { class: "stack" },
        "A drill needs both clusters' credentials, so it runs from the command line:",
        command,
      ),
    );
  }
  /** @param {{drills: Json[]}} past */
  function render({ drills }) {
    const list = table(drills, (each) => each.started_ms, [
      ["Started", (each) => time(each.started_ms)],
      ["Scenario", (each) => `${each.scenario}, ${each.mode}`],
      ["Result", (each) => badge(each.passed ? "passed" : "failed", each.passed ? "good" : "fault")],
      ["Lost", (each) => (each.lost === undefined ? "Unknown" : number(each.lost)), "number"],
      ["Duplicated", (each) => number(each.duplicated), "number"],
      ["Unavailable", (each) => `${number(each.unavailable_ms)} ms`, "number"],
    ]);
    const advice = "A drill measures what a failover costs. It needs raftbus dev --regions 2.";
    return card(
      "Drills",
      drills.length > 0 ? list : empty("No drills yet", advice),
      button("Run a drill", () => openDrillDialog(url, name)),
    );
  }
  return live(view, (signal) => get(url, signal), render, 0);
}
