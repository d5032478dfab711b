// A namespace's pairing with another region.
import { change, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number, size, title } from "../lib/format.js";
import { live } from "../lib/live.js";
import { href } from "../lib/view.js";
import { button, card, empty, facts, figures, pageHeader } from "../parts/basics.js";
import { CHART_MS, chart } from "../parts/chart.js";
import { confirmHarm, nameCheck, openDialog } from "../parts/forms.js";
import { drills } from "./drills.js";

/** @typedef {import("../lib/api.js").Json} Json */

const PROMOTION_ASKS_MAX = 150;
const PROMOTION_PAUSE_MS = 200;

/** @param {string} geo The pairing's path */
async function promote(geo) {
  for (let asks = 0; asks < PROMOTION_ASKS_MAX; asks++) {
    const { role, state } = await change("POST", `${geo}/promote`);
    if (role === "primary" && state === "steady") return "This side is now the primary.";
    await new Promise((resolve) => setTimeout(resolve, PROMOTION_PAUSE_MS));
  }
  throw new Error("The primary has not handed over yet. Promote again to go on waiting.");
}

/** @param {string} geo @param {string} name @param {Json} status */
function actions(geo, name, { role, state, mode, resumes_by_itself: resumesByItself }) {
  const plan = () =>
    confirmHarm(
      "Promote this side?",
      mode === "metadata"
        ? "The messages follow by the syphon, without their locks."
        : "The primary slows its senders until this side has everything, and hands over. Clients wait a moment, and nothing is lost.",
      "Promote",
      () => promote(geo),
    );
  const warning =
    "This side serves at once, without asking the primary. What has not been copied is missing until the old primary returns.";
  const force = () =>
    openDialog(
      "Force a promotion?",
      [h("p", {}, warning), nameCheck(name)],
      "Force",
      () => change("POST", `${geo}/promote`, { force: true }),
      "danger",
    );
  if (role === "secondary") return [button("Promote", plan, "primary"), button("Force", force, "danger-outline")];
  if (state === "suspended" && !resumesByItself) return button("Resume", () => change("POST", `${geo}/resume`));
  return button(
    resumesByItself ? "Keep suspended" : "Suspend",
    () =>
      confirmHarm("Suspend the pairing?", "Nothing is copied until it is resumed.", "Suspend", () =>
        change("POST", `${geo}/suspend`),
      ),
    "danger-outline",
  );
}

/** @param {import("../lib/view.js").View} view @param {string} name Of the namespace */
export function geo(view, name) {
  const space = path`/namespaces/${name}`;
  /** @type {{time: number, lag: number}[]} */
  let points = [];
  /** @param {Json} status */
  function render(status) {
    if (status.role === "unpaired")
      return empty("Not paired", [
        "Join it to a namespace in another cluster with ",
        h("code", {}, "raftbus geo pair"),
        ".",
      ]);
    const { other_side: other, syphon } = status;
    const isKnown = status.lag_ms !== undefined;
    const isShipping = status.state !== "suspended" && status.mode !== "metadata";
    points = [...points.filter(({ time }) => time > Date.now() - CHART_MS), { time: Date.now(), lag: status.lag_ms }];
    const pairing = facts([
      ["Mode", status.mode],
      ["Lag cap", status.mode === "async" && duration(status.lag_cap_ms)],
      ["Other cluster", other.cluster],
      ["Resumes", status.resumes_by_itself && "By itself, when the other side is back and has room"],
      [
        "Partitions that are current",
        isKnown && `${number(status.partitions_current)} of ${number(status.partitions)}`,
      ],
      ["Copied", isKnown && status.state === "copying" && size(status.copied_bytes)],
      [
        "Recovered by the syphon",
        (syphon.running || syphon.recovered + syphon.set_aside > 0) &&
          `${number(syphon.recovered)}, and ${number(syphon.set_aside)} set aside`,
      ],
    ]);
    return [
      figures([
        ["This side", title(status.role)],
        ["State", title(status.state), status.state === "steady" ? "good" : "warning"],
        ["Other side", other.reachable ? "Reachable" : "Away", other.reachable ? "good" : "fault"],
        ["Lag", isKnown ? `${number(status.lag_ms)} ms` : isShipping ? "Unknown" : "Not shipping"],
      ]),
      h(
        "div",
        { class: "pair" },
        card("Pairing", pairing, actions(`${space}/geo`, name, status)),
        card(
          "Lag",
          chart(points, ["lag"], (ms) => `${number(ms)} ms`),
        ),
      ),
    ];
  }
  return [
    pageHeader("Geo-recovery", [[href(`${space}/queues`), name]]),
    live(view, (signal) => get(`${space}/geo`, signal), render, 1000),
    drills(view, name),
  ];
}
