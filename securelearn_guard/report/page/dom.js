"use strict";

// As `visible` in escape.py, but a cell keeps its tabs and line ends.
const UNPRINTABLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

/** The text with control characters spelt out, so that none can reverse or hide what follows it. */
const visible = (text) => text.replace(UNPRINTABLE, spell);

/** For a trigger, which may be a character that has no width. */
const spellInvisible = (text) => text.replace(/\p{Default_Ignorable_Code_Point}/gu, spell);

function spell(character) {
  const code = character.codePointAt(0).toString(16);
  return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
}

const WORD_ENDS = /(?<=\S{3}[_/.|])(?=\p{L})|(?<=\p{Ll}{2})(?=\p{Lu})/gu;

/** The text in pieces, such that a_name_as_long_as_this, or AnotherLikeIt, wraps between its words. */
const breakable = (text) =>
  visible(text)
    .replace(/\S{13,}/g, (name) => name.replace(WORD_ENDS, "\0"))
    .split("\0")
    .flatMap((piece, i) => (i ? [document.createElement("wbr"), piece] : piece));

/** Strings among the children become text nodes, so a user's text is never parsed as markup. */
function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) node[name] = typeof value === "string" ? visible(value) : value;
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

/** A class's name, whose direction of writing does not reach the text around it. */
const labelText = (label) => element("bdi", {}, ...breakable(label || "no label"));
const muted = (...children) => element("span", { className: "muted" }, ...children);
const figure = (number) => number.toLocaleString("en");
const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const commandBox = (command) =>
  element("div", { className: "command" }, element("pre", {}, command), element("button", { className: "copy" }, "Copy"));

/** A cell of a column that lists each distinct value once. */
const decode = (column, row) => column.values[column.codes[row] ?? 0];

/** An object in `localStorage` or `sessionStorage`. A browser may refuse either, or be out of room. */
class Stored {
  constructor(area, name) {
    [this.area, this.key] = [area, `securelearn-guard:${name}`];
  }

  read() {
    try {
      return JSON.parse(window[this.area].getItem(this.key)) ?? {};
    } catch {
      return {};
    }
  }

  /** Whether it was kept. */
  write(value) {
    try {
      const area = window[this.area];
      Object.keys(value).length ? area.setItem(this.key, JSON.stringify(value)) : area.removeItem(this.key);
      return true;
    } catch {
      return false;
    }
  }
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}
