"use strict";
const byId = (id) => document.getElementById(id);
const card = JSON.parse(byId("data").textContent);
const COLOURS = ["#1b2430", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const FRAME = { left: 76, right: 785, top: 12, bottom: 335 };
const ALL = "all";
const switchedOff = new Set();

function fill(node, parent, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}
const add = (parent, tag, attributes = {}, text = "") =>
  fill(document.createElement(tag), parent, attributes, text);
const draw = (tag, attributes, text = "") =>
  fill(document.createElementNS(byId("chart").namespaceURI, tag), byId("chart"), attributes, text);

const unique = (values) => [...new Set(values)];
const colour = (row) => COLOURS[row] ?? `hsl(${(row * 137.5) % 360} 55% 42%)`;
const figure = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const percent = (value) => `${value > 0 ? "+" : ""}${figure(value, Math.abs(value) < 99 ? 2 : 3)}%`;
const measure = (panel) => panel.metric + (["", "1"].includes(panel.units) ? "" : ` [${panel.units}]`);
const at = (array, row, lead) => array?.[row][byId("region").selectedIndex][lead] ?? null;
const relative = () => byId("relative").checked;

/** Give a menu these options, keeping its choice if that is among them. */
function offer(id, values) {
  const menu = byId(id), before = menu.value, options = unique(values);
  menu.replaceChildren(...options.map((value) => new Option(value || "none", value)));
  if (options.includes(before)) menu.value = before;
  menu.parentElement.hidden = options.length < 2 && !["region", "variable", "metric"].includes(id);
}

/** The rows of the chosen resolution and year, with the rows that they are held against. */
function shownRows() {
  const chosen = (row) => ["resolution", "year"].every((id) => [ALL, "", row[id]].includes(byId(id).value));
  const rows = card.rows.flatMap((row, index) => (chosen(row) ? [row.reference, index] : []));
  return unique(rows).sort((a, b) => a - b);
}

function addCell(line, panel, row, column) {
  const lead = card.columns[column], score = at(panel.text, row, column);
  if (!score) return add(line, "td");
  const verdict = at(panel.verdict, row, column), q = at(panel.q, row, column);
  const [value, change, lower, upper] = ["value", "change", "lower", "upper"].map((name) => at(panel[name], row, lead));
  const details = [`${card.rows[row].label}, ${card.leads[lead]}: ${value === null ? score : figure(value, 6)}`];
  if (change !== null) details.push(`change ${percent(change)}`);
  if (lower !== null && upper !== null) details.push(`interval ${percent(lower)} to ${percent(upper)}`);
  if (q !== null) details.push(`q = ${figure(q, 2)}`);
  const text = relative() && change !== null ? percent(change) : score;
  const attributes = { class: `s${at(panel.shade, row, column)} ${verdict}`, title: details.join("\n") };
  return add(line, "td", attributes, `${text} ${card.marks[verdict]}`.trim());
}

function addTable(panels, rows) {
  const table = add(byId("panels"), "table"), head = add(table, "thead"), body = add(table, "tbody");
  const titles = add(head, "tr"), leads = add(head, "tr");
  const lines = rows.map((row) => add(body, "tr", { class: card.rows[row].reference === row ? "reference" : "" }));
  [titles, leads].forEach((line) => add(line, "th"));
  rows.forEach((row, index) => add(lines[index], "th", { scope: "row" }, card.rows[row].label));
  for (const panel of panels) {
    [titles, leads, ...lines].forEach((line) => add(line, "td", { class: "gap" }));
    const button = add(add(titles, "th", { colspan: card.columns.length }), "button", {}, panel.title);
    add(button, "small", {}, measure(panel));
    button.onclick = () => {
      showCurves(panel);
      byId("curves").scrollIntoView();
    };
    card.columns.forEach((lead, column) => {
      add(leads, "th", { scope: "col" }, card.leads[lead]);
      rows.forEach((row, index) => addCell(lines[index], panel, row, column));
    });
  }
}

function showScores() {
  const rows = shownRows(), room = byId("panels").clientWidth - 160;
  const across = Math.max(1, Math.floor(room / (Math.max(card.columns.length, 2) * 66 + 12)));
  const filled = card.panels.filter((panel) => rows.some((row) => card.columns.some((_, c) => at(panel.text, row, c))));
  byId("panels").replaceChildren();
  for (const metric of unique(filled.map((panel) => panel.metric))) {
    const panels = filled.filter((panel) => panel.metric === metric);
    for (let first = 0; first < panels.length; first += across) addTable(panels.slice(first, first + across), rows);
  }
}

/** Round numbers that enclose the values; `unit` is what the steps are multiples of. */
function ticks(values, unit = 1) {
  let low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  if (high - low <= Math.abs(low) * 1e-6) [low, high] = [low - (Math.abs(low) || 1) / 2, high + (Math.abs(low) || 1) / 2];
  const rough = (high - low) / unit / 10, power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  return Array.from({ length: Math.ceil(high / step - 1e-9) - first + 1 }, (_, n) => (first + n) * step);
}

const scale = (marks, from, to) => (value) => from + ((to - from) * (value - marks[0])) / (marks.at(-1) - marks[0]);

/** Split points into the runs of those that are `known`. */
function runs(points, known) {
  const found = [[]];
  for (const point of points) known(point) ? found.at(-1).push(point) : found.push([]);
  return found.filter((run) => run.length);
}

function pointsOf(panel, row) {
  const isReference = card.rows[row].reference === row;
  const points = card.hours.map((hours, lead) => {
    const value = at(panel.value, row, lead);
    if (!relative()) return { hours, lead, y: value, lower: null, upper: null };
    const y = isReference && value !== null ? 0 : at(panel.change, row, lead);
    return { hours, lead, y, lower: at(panel.lower, row, lead), upper: at(panel.upper, row, lead) };
  });
  return points.filter((point) => point.hours !== null && point.y !== null);
}

function drawAxes(panel, points) {
  const hours = points.map((point) => point.hours), longest = hours.reduce((a, b) => Math.max(a, b));
  const unit = longest >= 96 ? 24 : 1, xs = ticks(hours, unit);
  const ys = ticks(points.flatMap((point) => [point.y, point.lower, point.upper]).filter((y) => y !== null));
  const x = scale(xs, FRAME.left, FRAME.right), y = scale(ys, FRAME.bottom, FRAME.top);
  for (const mark of xs) draw("text", { x: x(mark), y: FRAME.bottom + 18, "text-anchor": "middle" }, figure(mark / unit, 6));
  for (const mark of ys) {
    draw("line", { x1: FRAME.left, x2: FRAME.right, y1: y(mark), y2: y(mark) });
    draw("text", { x: FRAME.left - 6, y: y(mark) + 4, "text-anchor": "end", class: "tick" }, figure(mark, 8));
  }
  const change = `% change in ${panel.metric}${panel.distance ? `'s distance from ${panel.best}` : ""}`;
  draw("text", { x: 430, y: 374, "text-anchor": "middle" }, `lead time in ${unit > 1 ? "days" : "hours"}`);
  draw("text", { transform: "translate(12 174) rotate(-90)", "text-anchor": "middle" }, relative() ? change : measure(panel));
  return { x, y };
}

function drawCurve(panel, row, points, x, y) {
  const place = (point, name = "y") => `${x(point.hours)},${y(point[name])}`;
  for (const run of runs(points, (point) => point.lower !== null && point.upper !== null)) {
    const outline = [...run.map((p) => place(p, "lower")), ...run.map((p) => place(p, "upper")).reverse()];
    draw("polygon", { class: "band", points: outline.join(" "), fill: colour(row) });
  }
  const dashes = panel.verdict[row].flat().includes("unlike") ? "6 4" : "none";
  const line = { points: points.map((point) => place(point)).join(" "), "stroke-dasharray": dashes };
  draw("polyline", { class: "curve", stroke: colour(row), ...line });
  draw("path", { class: "dots", stroke: colour(row), d: points.map((point) => `M${place(point)}h0`).join("") });
}

function addLegendEntry(row) {
  const label = add(byId("models"), "label"), box = add(label, "input", { type: "checkbox" });
  box.checked = !switchedOff.has(row);
  box.onchange = () => {
    box.checked ? switchedOff.delete(row) : switchedOff.add(row);
    showCurves();
  };
  add(label, "i").style.background = colour(row);
  add(label, "bdi", {}, card.rows[row].label + (card.rows[row].differs.length ? " ≠" : ""));
  return add(label, "output");
}

function showCurves(wanted) {
  let panels = card.panels;
  for (const id of ["variable", "metric", "where"]) {
    offer(id, panels.map((panel) => panel[id]));
    if (wanted) byId(id).value = wanted[id];
    panels = panels.filter((panel) => panel[id] === byId(id).value);
  }
  ["chart", "models", "lead"].forEach((id) => byId(id).replaceChildren());
  const curves = shownRows()
    .map((row) => ({ row, readout: addLegendEntry(row), points: pointsOf(panels[0], row) }))
    .filter(({ row, points }) => points.length && !switchedOff.has(row));
  const points = curves.flatMap((curve) => curve.points);
  byId("chart").onpointermove = null;
  if (!points.length) return draw("text", { x: 430, y: 170, "text-anchor": "middle" }, "No score by lead time");
  const { x, y } = drawAxes(panels[0], points);
  curves.forEach((curve) => drawCurve(panels[0], curve.row, curve.points, x, y));
  const cursor = draw("line", { class: "cursor", y1: FRAME.top, y2: FRAME.bottom });
  const readOut = (position) => {
    const away = (point) => Math.abs(x(point.hours) - position);
    const { hours, lead } = points.reduce((a, b) => (away(b) < away(a) ? b : a));
    ["x1", "x2"].forEach((end) => cursor.setAttribute(end, x(hours)));
    byId("lead").textContent = `At ${card.leads[lead]}`;
    for (const curve of curves) {
      const point = curve.points.find((each) => each.lead === lead);
      curve.readout.textContent = point ? (relative() ? percent : figure)(point.y) : "";
    }
  };
  byId("chart").onpointermove = (event) =>
    readOut(new DOMPoint(event.x, event.y).matrixTransform(byId("chart").getScreenCTM().inverse()).x);
  readOut(FRAME.right);
}

function show() {
  showScores();
  showCurves();
}

offer("region", card.regions);
for (const id of ["resolution", "year"]) {
  const values = unique(card.rows.map((row) => row[id]).filter(Boolean));
  offer(id, values.length > 1 ? [ALL, ...values] : []);
}
for (const id of ["region", "resolution", "year", "relative"]) byId(id).onchange = show;
for (const id of ["variable", "metric", "where"]) byId(id).onchange = () => showCurves();
window.onresize = showScores;
show();
