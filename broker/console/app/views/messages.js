// The message browser. It takes no lock, and raises no delivery count.
import { get, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { size, time, title } from "../lib/format.js";
import { live } from "../lib/live.js";
import { may, varied } from "../lib/view.js";
import { badge, button, empty, row, table, tabs } from "../parts/basics.js";
import { isBinary } from "../parts/body.js";
import { searchForm } from "../parts/forms.js";
import { openPurgeDialog } from "../parts/sweeps.js";
import { textOf } from "../parts/values.js";
import { messageDetail, stateBadge } from "./message.js";

/** @typedef {import("../lib/api.js").Json} Json */
/** @typedef {import("../lib/view.js").View} View */
/** @typedef {import("./entity.js").Entity} Entity */

const PAGE = 50;
const REQUESTS_MAX = 20;
const STATES = ["", "active", "locked", "scheduled", "deferred", "dead-lettered", "transfer-dead-lettered"];

/** What the address selects. @param {View} view */
export function selectionOf({ query }) {
  return Object.fromEntries(
    ["state", "reason", "filter", "contains"].filter((name) => query[name]).map((name) => [name, query[name]]),
  );
}

/** @param {View} view */
export const messageSearch = (view) =>
  searchForm(view, [
    ["filter", "SQL filter", "SQL filter, such as  region = 'eu'"],
    ["contains", "Text in the body", "Text in the body"],
  ]);

/** A request reads only so far, so a search may need several. @param {Entity} entity @param {Json} query @param {AbortSignal} signal */
async function loadPage(entity, query, signal) {
  /** @type {Json[]} */
  const found = [];
  let [next, requests] = [query.from, 0];
  do {
    const page = await get(
      withQuery(`${entity.path}/messages`, { ...query, from: next, count: PAGE - found.length }),
      signal,
    );
    found.push(...page.messages);
    next = page.next;
  } while (next && found.length < PAGE && ++requests < REQUESTS_MAX);
  return { found, next, isCheap: requests === 0 };
}

/** @param {Json} message */
function preview({ subject, body = "", body_type: type, large, size_bytes: bytes }) {
  const text =
    large || isBinary(type) ? `${size(bytes)} of ${large ? "content" : "binary"}` : textOf(body).slice(0, 200);
  return [subject !== undefined && h("strong", {}, textOf(subject), " "), h("code", {}, text)];
}

/** The list, and beside it the message that the address names. @param {View} view @param {Entity} entity @param {Json} selection */
export function browser(view, entity, selection) {
  const { from, show } = view.query;
  const open = (/** @type {Json} */ { sequence_number: sequence }) =>
    h("a", { id: `message-${sequence}`, href: varied(view, { show: sequence, as: "" }) }, sequence);
  /** @param {Awaited<ReturnType<typeof loadPage>>} page */
  function render({ found, next }) {
    const steps = row(
      from && h("a", { href: varied(view, { from: "" }) }, "First"),
      next &&
        h("a", { id: "next", href: varied(view, { from: next }) }, found.length < PAGE ? "Search further" : "Next"),
    );
    const isSearch = selection.filter || selection.contains || selection.reason;
    const list = table(
      found,
      (each) => each.sequence_number,
      [
        ["Sequence", open],
        selection.state === undefined && ["State", stateBadge],
        !show && ["Enqueued", (each) => time(each.enqueued_ms), "faint"],
        !show && [
          "Failures",
          (each) => (each.delivery_count > 0 ? badge(each.delivery_count, "warning") : "0"),
          "number",
        ],
        ["Content", preview, "preview"],
      ],
      show,
    );
    const nothing = empty(
      isSearch ? `No message matches${next ? " so far" : ""}` : "No messages",
      !isSearch && "They show here as they arrive.",
    );
    return h("div", { class: "card" }, found.length > 0 ? list : nothing, (from || next) && h("footer", {}, steps));
  }
  const list = live(
    view,
    (signal) => loadPage(entity, { ...selection, from }, signal),
    render,
    (page) => (page.isCheap ? 2000 : 0),
  );
  return h("div", { class: show && "split" }, list, show && messageDetail(view, entity, show));
}

/** @param {View} view @param {Entity} entity */
export function messages(view, entity) {
  const selection = selectionOf(view);
  const states = entity.kind === "topic" ? [] : STATES;
  const isNarrowed = Object.keys(selection).length > 0;
  return [
    tabs(
      "States",
      states.map((state) => [
        varied(view, { state, from: "", show: "" }),
        title(state || "all"),
        state === (selection.state ?? ""),
      ]),
      "pills",
    ),
    row(
      messageSearch(view),
      isNarrowed &&
        may(view, "manage") &&
        button("Purge these", () => openPurgeDialog(entity, selection), "danger-outline"),
    ),
    browser(view, entity, selection),
  ];
}
