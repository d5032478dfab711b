// Lists of queues, topics and subscriptions. Only the page that is shown is fetched and counted.
import { change, get, path, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, size, title } from "../lib/format.js";
import { live } from "../lib/live.js";
import { href, may, varied } from "../lib/view.js";
import { badge, button, empty, link, pageHeader, row, table, tabs } from "../parts/basics.js";
import { field, input, openDialog, searchForm } from "../parts/forms.js";
import { settingsEditor, settingsOf } from "../parts/settings.js";

/** @typedef {import("../lib/api.js").Json} Json */
/** @typedef {import("../lib/view.js").View} View */

const PAGE = 50;
/** @type {Record<string, string>} */
const RANKINGS = { "": "All", active: "Most messages", dead_lettered: "Most dead letters" };

/** What sets it apart. @param {Json} entity */
export function traits({ settings, restoring }) {
  return [
    restoring && badge("being restored", "warning"),
    settings.status !== "active" && badge(settings.status, "warning"),
    settings.requires_session && badge("sessions"),
    settings.duplicate_detection && badge("duplicate detection"),
    settings.partitions > 1 && badge(`${settings.partitions} partitions`),
    settings.forward_to && badge(`forwards to ${settings.forward_to}`),
  ];
}

/** @param {string} collection Its path @param {string} kind */
async function openCreateDialog(collection, kind) {
  const name = input("", { required: true });
  const settings = settingsEditor(await settingsOf(kind));
  openDialog(`New ${kind}`, [field("Name", name), settings.element], "Create", async () => {
    const created = collection + path`/${name.value.trim()}`;
    await change("PUT", created, { settings: settings.read() });
    location.hash = href(created);
  });
}

/** @param {View} view @param {string} collection @param {string} kind */
export const createButton = (view, collection, kind) =>
  may(view, "manage") && button(`New ${kind}`, () => openCreateDialog(collection, kind), "primary");

/** @param {View} view @param {number} skip @param {number} total */
function pager(view, skip, total) {
  const to = (/** @type {string} */ id, /** @type {number} */ first) =>
    h("a", { id, href: varied(view, { skip: first || "" }) }, title(id));
  const range = h(
    "small",
    {},
    `${number(Math.min(skip + 1, total))} to ${number(Math.min(skip + PAGE, total))} of ${number(total)}`,
  );
  const last = Math.floor((total - 1) / PAGE) * PAGE;
  const back = skip > 0 && [to("first", 0), to("previous", Math.min(Math.max(skip - PAGE, 0), last))];
  return h("footer", {}, range, row(back, skip + PAGE < total && [to("next", skip + PAGE), to("last", last)]));
}

/** @param {View} view @param {string} collection @param {string} kind @param {import("../lib/dom.js").Child} actions */
export function entityList(view, collection, kind, actions = "") {
  const skip = Number(view.query.skip) || 0;
  const { contains, most } = view.query;
  const held = most === "active" ? "messages" : "dead letters";
  const addressOf = (/** @type {Json} */ { name }) => collection + path`/${name}`;
  /** @param {string} name @param {(value: number) => string} format */
  const count =
    (name, format = number) =>
    (/** @type {Json} */ { counts }) =>
      counts?.[name] ? format(counts[name]) : h("span", { class: "faint" }, counts ? "0" : "?");
  const dead = (/** @type {Json} */ each) =>
    each.counts?.dead_lettered > 0
      ? link(href(`${addressOf(each)}/dead-letters`), badge(number(each.counts.dead_lettered), "fault"))
      : count("dead_lettered")(each);

  /** @param {Json} page */
  function render(page) {
    if (page.total === 0 && most) return empty(`No ${kind} ${contains ? "with that in its name " : ""}has ${held}`);
    if (page.total === 0)
      return empty(
        contains ? `No ${kind} has that in its name` : `No ${kind}s yet`,
        !contains && kind === "subscription" && "What is sent to a topic without one is dropped.",
      );
    const list = table(/** @type {Json[]} */ (page[`${kind}s`]), (each) => each.name, [
      [
        "Name",
        (each) => row(link(href(addressOf(each), { most: kind === "topic" ? most : "" }), each.name), traits(each)),
      ],
      kind === "topic" ? ["Subscriptions", count("subscriptions"), "number"] : ["Active", count("active"), "number"],
      kind === "topic" && !!most && [`Their ${held}`, (each) => number(each.backlog), "number"],
      kind !== "subscription" && ["Scheduled", count("scheduled"), "number"],
      kind !== "topic" && ["Dead letters", dead, "number"],
      kind !== "subscription" && ["Size", count("size_bytes", size), "number"],
    ]);
    return h("div", { class: "card" }, list, pager(view, skip, page.total));
  }
  const rankings = tabs(
    "Rankings",
    Object.entries(RANKINGS).map(([key, text]) => [varied(view, { most: key, skip: "" }), text, key === (most ?? "")]),
    "pills",
  );
  const query = withQuery(collection, { contains, most, skip, top: PAGE, counts: true });
  return [
    row(searchForm(view, [["contains", "Name", `Find a ${kind}`]]), rankings, actions),
    live(
      view,
      (signal) => get(query, signal),
      (page) => [
        page.partial && h("p", { class: "notice warning" }, "A node did not count in time, so some may be missing."),
        render(page),
      ],
    ),
  ];
}

/** @param {View} view @param {string} name Of the namespace @param {string} kind */
export function entities(view, name, kind) {
  const space = path`/namespaces/${name}`;
  const collection = `${space}/${kind}s`;
  return [
    pageHeader(`${title(kind)}s`, [[href(`${space}/queues`), name]], createButton(view, collection, kind)),
    entityList(view, collection, kind),
  ];
}
