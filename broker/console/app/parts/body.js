// A message's body as JSON, XML, text or hex. Its text is only spaced and coloured, so no number is rounded.
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";

/** @typedef {import("../lib/dom.js").Child} Child */

export const BODY_VIEWS = ["JSON", "XML", "Text", "Hex"];

const SHOWN_BYTES = 128 * 1024;
const INDENTS_MAX = 24;

/** @param {number} depth */
const newLine = (depth) => `\n${"  ".repeat(Math.max(0, Math.min(depth, INDENTS_MAX)))}`;

/** @param {string} look @param {string} text */
const token = (look, text) => h("span", { class: look }, text);

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} text @returns {Child} */
function asJson(text) {
  let depth = 0;
  return [...text.matchAll(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[^\s"{}[\],:]+|\S/g)].map(([part], i, parts) => {
    if (part === "{" || part === "[") return part + newLine(++depth);
    if (part === "}" || part === "]") return newLine(--depth) + part;
    if (part === "," || part === ":") return part === "," ? part + newLine(depth) : ": ";
    return token(parts[i + 1]?.[0] === ":" ? "name" : part.startsWith('"') ? "string" : "literal", part);
  });
}

/** @param {string} text @returns {Child} */
function asXml(text) {
  const parts = (text.match(/<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<[^<>]*>?|[^<]+/gs) ?? []).filter((part) =>
    part.trim(),
  );
  const isTag = (part = "") => /^<(?!!\[)/.test(part);
  let depth = 0;
  return parts.map((part, i) => {
    if (!isTag(part)) return part;
    if (part.startsWith("</")) depth--;
    const space = isTag(parts[i - 1]) ? newLine(depth) : "";
    if (/^<[^/!?]/.test(part) && !part.endsWith("/>")) depth++;
    return [space, token("name", part)];
  });
}

/** @param {Uint8Array} bytes */
function asHex(bytes) {
  const lines = Array.from({ length: Math.ceil(bytes.length / 16) }, (_, line) => {
    const part = [...bytes.subarray(16 * line, 16 * line + 16)];
    const digits = part.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = part.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    return `${(16 * line).toString(16).padStart(5, "0")}  ${digits.padEnd(47)}  ${letters}`;
  });
  return lines.join("\n");
}

/** @param {string | undefined} type A message's `body_type` */
export const isBinary = (type) => type === "base64" || type === "sections";

/** The bytes to show of a message that is not large. @param {import("../lib/api.js").Json} message */
export function bytesOf({ body = "", body_type: type }) {
  if (isBinary(type)) return Uint8Array.from(atob(body), (character) => character.charCodeAt(0));
  return new TextEncoder().encode(typeof body === "string" ? body : JSON.stringify(body));
}

/** @param {Uint8Array} bytes */
export function fittingView(bytes) {
  const text = new TextDecoder().decode(bytes);
  if (bytes.includes(0) || text.includes("\ufffd")) return "Hex";
  if (/^\s*[[{]/.test(text) && isJson(text)) return "JSON";
  return /^\s*</.test(text) ? "XML" : "Text";
}

/** @param {Uint8Array} bytes @param {string} view */
export function bodyAs(bytes, view) {
  const shown = bytes.subarray(0, SHOWN_BYTES);
  const text = new TextDecoder().decode(shown);
  const misfits = view === "JSON" && !isJson(new TextDecoder().decode(bytes));
  const content =
    view === "Hex" ? asHex(shown) : view === "XML" ? asXml(text) : view === "JSON" && !misfits ? asJson(text) : text;
  return [
    misfits && h("p", { class: "notice warning" }, "This is not valid JSON, so it is shown as text."),
    h("pre", { class: view === "Hex" && "hex", tabindex: 0, "aria-label": "Body", role: "region" }, content),
    shown.length < bytes.length &&
      h("small", {}, `The first ${size(SHOWN_BYTES)} of ${size(bytes.length)}. Download it for the rest.`),
  ];
}
