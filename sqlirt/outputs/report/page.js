// Search, filters, sorting and pages for the long tables, whose rows are all in the document.
"use strict";

const PAGE_SIZE = 20;
const collator = new Intl.Collator("en", { numeric: true });

// Set before the tables arrive, so that a browser never lays out all their rows.
document.documentElement.classList.add("scripted");

// Letters that Unicode does not split into a plain one and a mark.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };
const folded = (text) =>
  text
    .replace(/['‘’‛`´ʻʼʹ′＇]/g, "")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/[^\0-~]/g, (letter) => PLAIN[letter] ?? letter);

// A number must match whole, or 116 would find 14116.
function finder(word) {
  if (!/^\d+$/.test(word)) return (text) => text.includes(word);
  const whole = new RegExp(`(^|\\D)${word}(\\D|$)`);
  return (text) => whole.test(text);
}

const numberIn = (text) => parseFloat(text.replaceAll(",", "").replace("−", "-"));

function enliven(sheet) {
  const table = sheet.querySelector("table");
  const headings = [...table.tHead.rows[0].cells];
  const box = sheet.querySelector("input");
  const menus = [...sheet.querySelectorAll("select")];
  const status = sheet.querySelector("[role=status]");
  const [previous, next] = sheet.querySelectorAll(".pages button");
  const original = [...table.tBodies[0].rows];
  let [ordered, found, shown, page, index] = [original, original, [], 0, null];

  const textsOf = (row, kind) =>
    headings.flatMap((heading, place) =>
      heading.dataset.kind === kind ? [folded(row.cells[place].textContent.trim())] : [],
    );

  function show() {
    const first = page * PAGE_SIZE;
    for (const row of shown) row.classList.remove("shown");
    shown = found.slice(first, first + PAGE_SIZE);
    for (const row of shown) row.classList.add("shown");
    const [from, to, of, all] = [first + 1, first + shown.length, found.length, original.length].map(
      (count) => count.toLocaleString("en"),
    );
    status.textContent = shown.length ? `${from} to ${to} of ${of}` : "Nothing matches";
    // Paper has every row that matches, and says what was asked for.
    const asked = menus.filter((menu) => menu.value).map((menu) => menu.selectedOptions[0].text);
    if (box?.value) asked.push(`“${box.value}”`);
    sheet.firstElementChild.dataset.choice = asked.length
      ? `Only ${of} of ${all} rows: ${asked.join(", ")}.`
      : "";
    previous.disabled = page === 0;
    next.disabled = first + PAGE_SIZE >= found.length;
  }

  function choose() {
    const typed = folded(box?.value ?? "").trim();
    const tests = typed.split(/\s+/).map(finder);
    const wanted = menus.filter((menu) => menu.value).map((menu) => menu.value);
    if (typed) {
      index ??= new Map(
        original.map((row) => [row, [textsOf(row, "searched").join(" "), textsOf(row, "key")]]),
      );
    }
    const hasWords = ([text, keys]) =>
      keys.includes(typed) || tests.every((test) => test(text));
    for (const row of original) {
      const isIn = wanted.every((option) => row.dataset.in.split(" ").includes(option));
      row.hidden = !(isIn && (!typed || hasWords(index.get(row))));
    }
    found = ordered.filter((row) => !row.hidden);
    page = 0;
    show();
  }

  function sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const isFigure = heading.dataset.kind === "figure";
    const compare = isFigure ? (a, b) => a - b : collator.compare;
    ordered = original
      .map((row) => [row, row.cells[heading.cellIndex].textContent.trim()])
      .map(([row, text]) => ({ row, isEmpty: !text, value: isFigure ? numberIn(text) : text }))
      .sort((a, b) => a.isEmpty - b.isEmpty || sign * compare(a.value, b.value))
      .map(({ row }) => row);
    // Rows leave a body far faster all at once than one by one.
    table.tBodies[0].replaceChildren();
    for (const row of ordered) table.tBodies[0].append(row);
    choose();
  }

  for (const heading of headings) {
    const button = document.createElement("button");
    button.type = "button";
    button.textContent = heading.textContent;
    button.addEventListener("click", () => sort(heading));
    // A browser repeats no button on the later pages of a print.
    const plain = document.createElement("span");
    plain.textContent = heading.textContent;
    heading.replaceChildren(button, plain);
  }
  for (const control of [box, ...menus]) control?.addEventListener("input", choose);
  for (const [button, step] of [[previous, -1], [next, 1]]) {
    button.addEventListener("click", () => {
      page += step;
      show();
    });
  }
  show();
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".sheet.long").forEach(enliven);
});
