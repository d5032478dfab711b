// The page of one queue, topic or subscription: its counts, and a tab below them.
import { change, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, size, title } from "../lib/format.js";
import { live } from "../lib/live.js";
import { href, may } from "../lib/view.js";
import { badge, button, card, empty, figures, pageHeader, row, table, tabs } from "../parts/basics.js";
import { faultButton } from "../parts/faults.js";
import { nameCheck, openDialog } from "../parts/forms.js";
import { openSendDialog } from "../parts/message_form.js";
import { settingsEditor, settingsOf, settingsTable } from "../parts/settings.js";
import { openPurgeDialog, runningSweeps } from "../parts/sweeps.js";
import { deadLetters } from "./dead_letters.js";
import { createButton, entityList, traits } from "./entities.js";
import { keyList } from "./keys.js";
import { messages } from "./messages.js";
import { rules } from "./rules.js";
import { sessions } from "./sessions.js";

/** @typedef {import("../lib/api.js").Json} Json */
/** @typedef {import("../lib/view.js").View} View */
/** @typedef {{kind: string, name: string, path: string, collection: string, space: string}} Entity */

/** @param {View} view @param {Entity} entity */
function subscriptions(view, entity) {
  const collection = `${entity.path}/subscriptions`;
  return entityList(view, collection, "subscription", createButton(view, collection, "subscription"));
}

/** @param {View} view @param {Entity} entity */
function settings(view, entity) {
  /** @param {Json[]} all @param {Json} present */
  function edit(all, present) {
    const editor = settingsEditor(all, present);
    openDialog(`Settings of ${entity.name}`, editor.element, "Save", () =>
      change("PATCH", entity.path, { settings: editor.read() }).then(() => "Saved."),
    );
  }
  function remove() {
    const content = [
      h("p", {}, `The ${entity.kind} and all that it holds will be deleted for good.`),
      nameCheck(entity.name),
    ];
    const submit = () => change("DELETE", entity.path).then(() => location.assign(href(entity.collection)));
    openDialog(`Delete ${entity.name}?`, content, "Delete", submit, "danger");
  }
  /** @param {[Json[], Json]} loaded */
  function render([all, { settings }]) {
    const actions = may(view, "manage") && [
      button("Edit", () => edit(all, settings)),
      button("Delete", remove, "danger-outline"),
    ];
    return card("Settings", settingsTable(all, settings), actions);
  }
  return live(view, (signal) => Promise.all([settingsOf(entity.kind), get(entity.path, signal)]), render, 0);
}

/** @param {View} view @param {Entity} entity */
function replicas(view, entity) {
  const nodes = (/** @type {Json} */ { replicas, leader }) =>
    row(replicas.map((/** @type {number} */ id) => badge(`Node ${id}`, id === leader ? "good" : "")));
  /** @param {Json} shown */
  const render = ({ partitions }) =>
    card(
      "Partitions",
      table(/** @type {Json[]} */ (partitions), (each) => partitions.indexOf(each), [
        ["Partition", (each) => partitions.indexOf(each)],
        ["Leader", ({ leader }) => (leader > 0 ? `Node ${leader}` : badge("None", "fault"))],
        ["Replicas", nodes],
        ["Term", ({ term }) => term, "number"],
        view.me.faults_url !== undefined && [
          "Faults",
          ({ leader }) => leader > 0 && faultButton(view, "Kill the leader", "kill", leader),
          "actions",
        ],
      ]),
    );
  return live(view, (signal) => get(entity.path, signal), render, 500);
}

/** @param {View} view @param {Entity} entity */
const keys = (view, entity) => keyList(view, entity.space + path`/entities/${entity.name}`, entity.name);

/** @type {[string, RegExp, "listen" | "manage", (view: View, entity: Entity) => import("../lib/dom.js").Child][]} */
const TABS = [
  ["subscriptions", /topic/, "listen", subscriptions],
  ["messages", /./, "listen", messages],
  ["dead-letters", /queue|subscription/, "listen", deadLetters],
  ["sessions", /queue|subscription/, "listen", sessions],
  ["rules", /subscription/, "listen", rules],
  ["settings", /./, "listen", settings],
  ["keys", /queue|topic/, "manage", keys],
  ["replicas", /./, "listen", replicas],
];

/** @param {Entity} entity @param {Json} shown */
function summary({ kind }, shown) {
  const { counts, partitions } = shown;
  const down = partitions.filter((/** @type {Json} */ { leader }) => leader === 0).length;
  const dead = counts.dead_lettered + counts.transfer_dead_lettered;
  return [
    figures([
      kind === "topic" ? ["Subscriptions", number(counts.subscriptions)] : ["Active", number(counts.active)],
      kind !== "topic" && ["Dead letters", number(dead), dead > 0 ? "fault" : ""],
      kind !== "subscription" && ["Scheduled", number(counts.scheduled)],
      kind !== "topic" && ["Deferred", number(counts.deferred)],
      counts.transferring > 0 && ["In transfer", number(counts.transferring)],
      kind !== "subscription" && ["Size", size(counts.size_bytes)],
    ]),
    traits(shown).some(Boolean) && row(traits(shown)),
    down > 0 &&
      h(
        "p",
        { class: "notice fault" },
        `${down} of ${partitions.length} partitions have no leader, and are not counted.`,
      ),
  ];
}

/** @param {View} view @param {string} namespace @param {string} kind @param {string[]} names A subscription's follows its topic's @param {string} [tab] */
export function entity(view, namespace, kind, names, tab) {
  const space = path`/namespaces/${namespace}`;
  const outer = `${space}/${kind === "queue" ? "queues" : "topics"}`;
  const collection = kind === "subscription" ? outer + path`/${names[0]}/subscriptions` : outer;
  const name = names[names.length - 1];
  const subject = { kind, name, space, collection, path: collection + path`/${name}` };
  const offered = TABS.filter(([, kinds, right]) => kinds.test(kind) && may(view, right));
  const current = offered.find(([each]) => each === (tab ?? each));

  /** @type {[string, string][]} */
  const trail = [
    [href(`${space}/queues`), namespace],
    [href(outer), kind === "queue" ? "Queues" : "Topics"],
  ];
  if (kind === "subscription") trail.push([href(collection), names[0]]);
  const actions = [
    kind !== "topic" && may(view, "manage") && button("Purge", () => openPurgeDialog(subject, {}), "danger-outline"),
    may(view, kind === "subscription" ? "manage" : "send") &&
      button("Send a message", () => openSendDialog(subject), "primary"),
  ];
  return [
    pageHeader(name, trail, actions),
    live(
      view,
      (signal) => get(subject.path, signal),
      (shown) => summary(subject, shown),
      1000,
    ),
    runningSweeps(view, subject),
    tabs(
      "Parts",
      offered.map((each) => [href(`${subject.path}/${each[0]}`), title(each[0]), each === current]),
    ),
    current
      ? current[3](view, subject)
      : empty("Nothing to show here", "There is no such tab, or your credential may not see it."),
  ];
}
