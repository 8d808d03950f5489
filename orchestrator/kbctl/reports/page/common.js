// Everything from a run enters the page as a text node, never as markup.
"use strict";

const OUTCOME_COLOURS = {
  passed: "#5cbf8a", built: "#8fd3c7", low_own_share: "#b9d46f", no_code: "#c9b79c",
  build_failed: "#ee8a76", runtime_error: "#f2b263", timed_out: "#e9d66b", wrong_output: "#d993c4",
  no_kernel: "#86b6ea", rule_broken: "#a89bec", unjudged: "#d5d9e0", left_out: "#b7c6cc", missing: "#9aa3b0",
};

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const byName = new Intl.Collator("en", { numeric: true }).compare;
const distinct = (values) => [...new Set(values)].sort(byName);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const percent = (share) => (share == null ? null : `${(100 * share).toFixed(share < 0.1 && share ? 1 : 0)}%`);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const swatch = (colour) => element("span", { className: "swatch", style: `background: ${colour}` });

// A long name may wrap after an underscore or a slash.
const breakable = (name) => name.split(/(?<=[_/])/).flatMap((part) => [part, element("wbr", {})]);

// The empty value stands for all choices.
function offer(id, choices) {
  byId(id).append(...distinct(choices).map((choice) => new Option(choice, choice)));
}

const isChosen = (id, value) => !byId(id).value || byId(id).value === value;
