// The data, and how to make elements. Strings only ever become text nodes.

const byId = (id) => document.getElementById(id);
const { title, figures, texts, changes, frames } = JSON.parse(byId("data").textContent);
const steps = figures.steps;

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", roundingMode: "trunc" }).format;
const counted = (number, noun) => `${whole(number)}\u00a0${noun}${number === 1 ? "" : "s"}`;
const dollars = (cost) => `$${cost.toFixed(cost >= 0.1 || cost === 0 ? 2 : 4)}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const chargeOf = (step) => step.reported ?? step.estimated.longthread;

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function svg(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
}

