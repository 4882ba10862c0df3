// The table of subjects. Only one page of it is in the document, and only ever as text.
"use strict";

const PAGE_SIZE = 20;
const element = (id) => document.getElementById(id);
const columns = JSON.parse(element("columns").textContent);
const table = element("directory").querySelector("table");
const collator = new Intl.Collator("en", { numeric: true });

// A column has `values`, which are numbers or places in its `labels`, or else one label a row.
const valueOf = (column, row) => (column.values ? column.values[row] : row);
const everyone = Array.from(columns[0].values ?? columns[0].labels, (_, row) => row);
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const searchable = columns
  .filter((column) => column.labels)
  .map((column) => ({ values: column.values, labels: column.labels.map(folded) }));

let ordered = everyone;
let found = everyone;
let page = 0;

function textOf(column, row) {
  const value = valueOf(column, row);
  if (column.labels) return column.labels[value];
  if (!column.unit) return value.toLocaleString("en");
  return (value / column.unit).toFixed(2).replace("-", "−");
}

function addCell(line, tag, column) {
  const cell = line.appendChild(document.createElement(tag));
  cell.classList.toggle("number", !column.labels);
  cell.classList.toggle("minor", Boolean(column.minor));
  return cell;
}

function show() {
  const first = page * PAGE_SIZE;
  const rows = found.slice(first, first + PAGE_SIZE);
  table.tBodies[0].replaceChildren();
  for (const row of rows) {
    const line = table.tBodies[0].insertRow();
    for (const column of columns) addCell(line, "td", column).textContent = textOf(column, row);
  }
  const [from, to, of] = [first + 1, first + rows.length, found.length].map((count) =>
    count.toLocaleString("en"),
  );
  element("count").textContent = rows.length ? `${from} to ${to} of ${of}` : "Nothing matches";
  element("previous").disabled = page === 0;
  element("next").disabled = first + PAGE_SIZE >= found.length;
}

function search() {
  const words = folded(element("search").value).split(/\s+/).filter(Boolean);
  const has = (row, word) =>
    searchable.some((column) => column.labels[valueOf(column, row)].includes(word));
  found = ordered.filter((row) => words.every((word) => has(row, word)));
  page = 0;
  show();
}

function sort(column, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare =
    column.labels && !column.ordered
      ? (a, b) => collator.compare(textOf(column, a), textOf(column, b))
      : (a, b) => valueOf(column, a) - valueOf(column, b);
  ordered = [...everyone].sort((a, b) => sign * (compare(a, b) || a - b));
  search();
}

function turn(step) {
  page += step;
  show();
}

for (const column of columns) {
  const heading = addCell(table.tHead.rows[0], "th", column);
  const button = heading.appendChild(document.createElement("button"));
  heading.scope = "col";
  button.type = "button";
  button.textContent = column.title;
  button.addEventListener("click", () => sort(column, heading));
}
element("search").addEventListener("input", search);
element("previous").addEventListener("click", () => turn(-1));
element("next").addEventListener("click", () => turn(1));
element("directory").hidden = false;
search();
