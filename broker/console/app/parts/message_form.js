// Writing a message, or changing one.
import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { parseDuration } from "../lib/format.js";
import { isBinary } from "./body.js";
import { field, input, openDialog, textarea } from "./forms.js";
import { MESSAGE_TYPES, textOf, valuesEditor } from "./values.js";

/** @typedef {import("../lib/api.js").Json} Json */

export const MESSAGE_FIELDS = {
  message_id: "Message id",
  subject: "Subject",
  content_type: "Content type",
  correlation_id: "Correlation id",
  session_id: "Session id",
  reply_to: "Reply to",
  to: "To",
  reply_to_session_id: "Reply to session id",
};

/** @param {Json} message */
function bodyEditor({ body = "", body_type: type = "text" }) {
  const isText = typeof body === "string";
  const area = textarea(isText ? body : JSON.stringify(body, null, 2), { rows: 8 });
  const first = area.value;
  // A text area turns CRLF into LF.
  const lineEnd = isText && body.includes("\r\n") ? "\r\n" : "\n";
  const hint = isBinary(type)
    ? "It is binary, so it is written in base64."
    : isText
      ? ""
      : "It is an AMQP value, written as JSON.";
  const read = () =>
    area.value === first ? body : isText ? area.value.replaceAll("\n", lineEnd) : JSON.parse(area.value);
  return { element: field("Body", area, hint), read };
}

/** What is not touched stays exactly as it is. @param {Json} message */
export function messageEditor(message) {
  const body = bodyEditor(message);
  const hasPlainNames = !Array.isArray(message.properties);
  const properties = valuesEditor("Properties", hasPlainNames ? message.properties : {}, MESSAGE_TYPES);
  const fields = Object.entries(MESSAGE_FIELDS).map(([name, label]) => {
    const control = input(textOf(message[name] ?? ""));
    return { name, control, first: control.value, element: field(label, control) };
  });

  function read() {
    const changed = fields.filter(({ control, first }) => control.value !== first);
    return {
      ...message,
      ...Object.fromEntries(changed.map(({ name, control }) => [name, control.value || undefined])),
      ...(hasPlainNames && { properties: properties.read() }),
      body: body.read(),
    };
  }
  const header = h(
    "details",
    {},
    h("summary", {}, "Id, subject, session and other fields"),
    h(
      "div",
      { class: "fields" },
      fields.map(({ element }) => element),
    ),
  );
  return { element: [body.element, hasPlainNames && properties.element, header], read };
}

/** @param {import("../views/entity.js").Entity} entity */
export function openSendDialog(entity) {
  const editor = messageEditor({});
  const life = input("", { placeholder: "The entity's own" });
  const delay = input("", { placeholder: "None" });
  const times = h(
    "div",
    { class: "fields" },
    field("Time to live", life, "Such as 1h"),
    field("Delay", delay, "Such as 30s, to schedule it"),
  );
  openDialog(`Send to ${entity.name}`, [editor.element, times], "Send", async () => {
    const delayMs = delay.value ? parseDuration(delay.value, "Delay") : 0;
    if (delayMs === null) throw new Error("Delay: it cannot be for ever.");
    const message = {
      ...editor.read(),
      time_to_live_ms: life.value ? parseDuration(life.value, "Time to live") : undefined,
      scheduled_ms: delayMs > 0 ? Date.now() + delayMs : undefined,
    };
    await change("POST", `${entity.path}/messages`, { messages: [message] });
    return delayMs > 0 ? "Scheduled." : "Sent.";
  });
}
