// Users' text reaches the document only as text nodes and attribute values, never as markup.
// Tables' cells come already worded, so that no number is rounded twice.
"use strict";

const data = JSON.parse(document.getElementById("page-data").textContent);
const byId = (id) => document.getElementById(id);
const whole = (value) => Math.round(value).toLocaleString("en");
const percent = (value, digits = 1) => (Number.isFinite(value) ? `${(100 * value).toFixed(digits)}%` : "–");
const COLOURS = ["var(--blue)", "#D55E00", "#009E73", "#CC79A7"];
const DASHES = ["", "7 3", "2 3", "7 3 2 3"];
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

function element(tag, attributes = {}, ...children) {
  const node = tag.startsWith("svg:") ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4)) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Cells are aligned as the table's headings are.
function cells(texts, table) {
  return texts.map((text, at) => element("td", { class: table.tHead.rows[0].cells[at].className }, text));
}

// Axes that run from 0 to 1 both ways. `xTick` words a place on the lower one.
function chart(width, height, xTitle, yTitle, xTick) {
  const x = (share) => 54 + (width - 72) * share;
  const y = (share) => height - 40 - (height - 50) * share;
  const text = (words, place) => element("svg:text", { "text-anchor": "middle", ...place }, words);
  const node = element("svg:svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` });
  for (const share of QUARTERS) {
    node.append(
      element("svg:line", { x1: x(0), x2: x(1), y1: y(share), y2: y(share) }),
      text(percent(share, 0), { x: 49, y: y(share) + 4, "text-anchor": "end" }),
      text(xTick(share), { x: x(share), y: height - 22 }),
    );
  }
  node.append(text(xTitle, { x: x(0.5), y: height - 4 }), text(yTitle, { transform: `translate(11 ${y(0.5)}) rotate(-90)` }));
  const add = (tag, points, look) => node.append(element(tag, { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), ...look }));
  const dot = ([a, b]) => node.append(element("svg:circle", { cx: x(a), cy: y(b), r: 5, fill: COLOURS[1] }));
  return { node, add, dot };
}

const stroke = (at) => ({ style: `stroke: ${COLOURS[at]}`, "stroke-width": 2, "stroke-dasharray": DASHES[at] });

function setUpThreshold({ methods, positives }) {
  const [method, target, aim, slider] = ["threshold-method", "threshold-class", "threshold-aim", "threshold"].map(byId);
  // The cuts rise, and the first accepts every item, so its counts are the totals.
  const stops = () => methods[method.selectedIndex].classes[target.selectedIndex];

  function drawCurve(id, xTitle, yTitle, points, chosen) {
    const { node, add, dot } = chart(260, 230, xTitle, yTitle, (share) => percent(share, 0));
    add("svg:polyline", points, stroke(0));
    if (chosen.every(Number.isFinite)) dot(chosen);
    byId(id).replaceChildren(node);
  }

  function show() {
    const { cuts, hits, alarms, summary } = stops();
    const { command, note } = methods[method.selectedIndex];
    const [cut, tp, fp] = [cuts, hits, alarms].map((values) => values[slider.value]);
    const shown = {
      value: cut,
      sensitivity: percent(tp / hits[0]),
      specificity: percent(1 - fp / alarms[0]),
      precision: percent(tp / (tp + fp)),
      tp: whole(tp),
      fp: whole(fp),
      fn: whole(hits[0] - tp),
      tn: whole(alarms[0] - fp),
      command: `${command} ${positives[target.selectedIndex]} --cut ${cut}`,
      note: `${summary} ${note}`,
    };
    for (const [name, text] of Object.entries(shown)) byId(`threshold-${name}`).textContent = text;
    byId("threshold-use").hidden = !command || !(cut >= 0 && cut <= 1);
    slider.setAttribute("aria-valuetext", cut);
    const recall = hits.map((count) => count / hits[0]);
    const roc = recall.map((share, at) => [alarms[at] / alarms[0], share]);
    const precision = recall.map((share, at) => [share, hits[at] / (hits[at] + alarms[at])]);
    // Precision does not run straight between two cuts, and a line would flatter methods with many ties.
    const steps = precision.flatMap((point, at) => (Number.isFinite(point[1]) ? [point, [recall[at + 1] ?? 0, point[1]]] : []));
    drawCurve("threshold-roc", "False positive rate", "Sensitivity", [...roc, [0, 0]], roc[slider.value]);
    drawCurve("threshold-pr", "Recall", "Precision", steps, precision[slider.value]);
  }

  // The highest cut that reaches the aim, or without one the cut nearest a half.
  function place() {
    const { cuts, hits } = stops();
    const gaps = cuts.map((cut) => Math.abs(cut - 0.5));
    slider.max = cuts.length - 1;
    slider.value = aim.value === "" ? gaps.indexOf(Math.min(...gaps)) : hits.findLastIndex((count) => 100 * count >= aim.value * hits[0]);
    show();
  }

  for (const control of [method, target, aim]) control.addEventListener("input", place);
  slider.addEventListener("input", () => {
    aim.value = "";
    show();
  });
  place();
}

function setUpWorkers({ rows, ranks, nameColumns, details }) {
  const PAGE = 10;
  const [table, search] = ["worker-table", "worker-search"].map(byId);
  const body = table.tBodies[0];
  const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = rows.map((row) => row.filter((_, column) => !ranks[column]).map(fold));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const order = rows.map((_, at) => at);
  let page = 0;
  let chosen = 0;

  function choose(at) {
    chosen = at;
    for (const line of body.rows) {
      line.classList.toggle("chosen", Number(line.dataset.at) === at);
      line.querySelector("button").setAttribute("aria-pressed", Number(line.dataset.at) === at);
    }
    showWorker(rows[at].slice(0, nameColumns).filter(Boolean).join(" · "), details[at]);
  }

  function open(at) {
    choose(at);
    byId("worker-note").scrollIntoView({ block: "nearest" });
  }

  function matches() {
    const wanted = fold(search.value.trim());
    const found = order.filter((at) => words[at].some((word) => word.includes(wanted)));
    const isExact = (at) => wanted !== "" && words[at].slice(0, nameColumns).includes(wanted);
    return [...found.filter(isExact), ...found.filter((at) => !isExact(at))];
  }

  function turnTo(number) {
    page = number;
    const found = matches();
    const shown = found.slice(page * PAGE, (page + 1) * PAGE);
    body.replaceChildren(
      ...shown.map((at) => {
        const [first, ...others] = cells(rows[at], table);
        first.replaceChildren(element("button", { type: "button", dir: "auto", "aria-pressed": at === chosen }, rows[at][0]));
        return element("tr", { "data-at": at, class: at === chosen ? "chosen" : "" }, first, ...others);
      }),
    );
    byId("worker-count").textContent = found.length
      ? `${whole(page * PAGE + 1)}–${whole(page * PAGE + shown.length)} of ${whole(found.length)}`
      : "No worker matches";
    byId("worker-previous").disabled = page === 0;
    byId("worker-next").disabled = (page + 1) * PAGE >= found.length;
  }

  // Columns of numbers come with the ranks of their exact values.
  const headings = [...table.tHead.rows[0].cells];
  headings[nameColumns].setAttribute("aria-sort", "descending");
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const [rank, before] = [ranks[column], heading.getAttribute("aria-sort")];
      const ascending = before ? before === "descending" : !rank;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      order.sort((left, right) => {
        const [a, b] = [rows[left][column], rows[right][column]];
        if (!a || !b) return !a - !b;
        return (ascending ? 1 : -1) * (rank ? rank[left] - rank[right] : collator.compare(a, b));
      });
      turnTo(0);
    }),
  );
  body.addEventListener("click", (event) => {
    const line = event.target.closest("tr");
    if (line) open(Number(line.dataset.at));
  });
  search.addEventListener("input", () => turnTo(0));
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && body.rows.length) open(Number(body.rows[0].dataset.at));
  });
  byId("worker-previous").addEventListener("click", () => turnTo(page - 1));
  byId("worker-next").addEventListener("click", () => turnTo(page + 1));
  turnTo(0);
  choose(0);
}

function showWorker(name, { note, matrix, breakdown, trajectory }) {
  byId("worker-name").textContent = /^\d/.test(name) ? `Worker ${name}` : name;
  byId("worker-note").textContent = note;
  byId("worker-detail").hidden = !(note || matrix || breakdown?.length);
  byId("worker-matrices")?.toggleAttribute("hidden", !matrix);
  byId("worker-breakdown")?.toggleAttribute("hidden", !breakdown?.length);
  byId("worker-trajectory").hidden = !trajectory;
  if (matrix) {
    document.querySelectorAll("#worker-matrix tbody td").forEach((cell, at) => {
      const [share, text, ...notes] = matrix[at];
      cell.classList.toggle("strong", share > 0.6);
      cell.style.setProperty("--share", share);
      cell.replaceChildren(element("b", {}, text), ...notes.map((words) => element("small", {}, words)));
    });
  }
  if (breakdown) {
    const table = document.querySelector("#worker-breakdown table");
    table.tBodies[0].replaceChildren(...breakdown.map((row) => element("tr", {}, ...cells(row, table))));
  }
  if (trajectory) byId("worker-trajectory").lastElementChild.replaceChildren(...drawTrajectory(trajectory));
}

function drawTrajectory({ steps, lines }) {
  const width = Math.min(byId("worker-trajectory").clientWidth, 736);
  const span = Math.max(steps.at(-1) - 1, 1);
  const points = (values) => values.map((value, at) => [(steps[at] - 1) / span, value]);
  const { node, add } = chart(width, 210, "The worker's labels, in order", "Right answers", (share) => whole(1 + share * span));
  const legend = element("div", { class: "controls" });
  lines.forEach(({ name, mean, low, high }, at) => {
    add("svg:polygon", [...points(low), ...points(high).reverse()], { style: `fill: ${COLOURS[at]}`, opacity: 0.15 });
    add("svg:polyline", points(mean), stroke(at));
    const sample = element("svg:svg", { width: 28, height: 8 }, element("svg:path", { d: "M0 4H24", ...stroke(at) }));
    legend.append(element("span", {}, sample, name));
  });
  return [legend, node];
}

// Paper has no toggles. This serves the browsers that lack the style sheet's ::details-content.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  for (const toggle of closed) toggle.open = true;
  addEventListener("afterprint", () => closed.forEach((toggle) => (toggle.open = false)), { once: true });
});

if (data.thresholds) setUpThreshold(data.thresholds);
if (data.workers) setUpWorkers(data.workers);
