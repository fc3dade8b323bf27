"use strict";

// What all views share: making elements, and showing a selection beside its source.
// Text from a model only ever enters the page as a text node or an attribute.

const model = JSON.parse(document.getElementById("model").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const chip = (kind, text = kind) => html("span", { class: `chip ${kind}` }, text);

const empty = (text) => html("p", { class: "empty" }, text);

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const shorten = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${units[power]}`;
}

// some lists the first few of many words.
function some(words, shown = 8) {
  const distinct = [...new Set(words)];
  return distinct.slice(0, shown).join(", ") + (distinct.length > shown ? ` and ${distinct.length - shown} more` : "");
}

const frameName = (frame) => (frame ? `${model.files[frame.file].name}:${frame.line}` : "");

const placeName = (place) => frameName(model.places[place][0]);

// code returns the lines of frame's file that lie within reach of it.
function code(frame, reach) {
  const lines = frame && model.files[frame.file].lines;
  if (!lines) return empty("There is no source for this.");
  const first = Math.max(frame.line - reach, 1);
  return html("div", { class: "code" }, lines.slice(first - 1, frame.line + reach).map((text, i) =>
    html("div", { "data-line": first + i, class: first + i === frame.line ? "current" : "" }, text)));
}

function showSource(frame) {
  const panel = document.getElementById("source");
  panel.replaceChildren(code(frame, 500));
  panel.querySelector(".current")?.scrollIntoView({ block: "center" });
}

// show fills the side panel with a title, some facts, and the source of the first place.
function show({ title, facts = {}, places }) {
  const links = (frames) => [...new Map(frames.filter(Boolean).map((f) => [frameName(f), f]))].slice(0, 16)
    .map(([name, frame]) => html("button", { click: () => showSource(frame) }, name));
  const stacks = places.map((place) => model.places[place]);
  const rows = { ...facts, line: links(stacks.map((stack) => stack[0])), "called from": links(stacks[0].slice(1)) };
  document.getElementById("details").replaceChildren(
    html("h2", {}, title),
    html("dl", {}, Object.entries(rows).filter(([, value]) => value?.length)
      .flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
  showSource(stacks[0][0]);
}

function mark(className, elements) {
  for (const old of document.querySelectorAll(`.${className}`)) old.classList.remove(className);
  for (const element of elements) element?.classList.add(className);
}

// selectable makes a click on element show what describe returns.
function selectable(element, describe) {
  element.classList.add("selectable");
  element.addEventListener("click", () => {
    mark("selected", [element]);
    show(describe());
  });
  return element;
}

const table = (headings, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, headings.map((h) => (h instanceof Node ? h : html("th", {}, h))))), html("tbody", {}, rows));

const row = (cells) => html("tr", {}, cells.map((cell) => (cell.tagName === "TD" ? cell : html("td", {}, cell))));

const unbroken = (text) => html("td", { class: "nowrap" }, text);
