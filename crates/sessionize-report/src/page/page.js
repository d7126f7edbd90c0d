// Adds read-outs to the charts, and keeps a served page fresh. The page is whole without it.
"use strict";

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Where each plot's cursor stands, by the plot's id, so that it outlasts a refresh.
const places = new Map();

// Gives a plot a cursor, and a read-out of the row for it in the table below.
function addReadout(plot, isReading) {
  const table = plot.parentElement.querySelector("table");
  const charts = plot.querySelectorAll(".chart");
  if (!charts.length) return;
  const [names, ...rows] = [...table.rows].map((row) => [...row.cells].map((c) => c.textContent));
  const cursor = element("div", "", "cursor");
  const readout = element("div", "", "readout");
  readout.setAttribute("role", "status");
  plot.append(cursor, readout);
  plot.tabIndex = 0;
  let current = places.get(plot.id) ?? 0;

  function show(place) {
    current = Math.max(0, Math.min(rows.length - 1, place));
    places.set(plot.id, current);
    const [time, ...values] = rows[current];
    readout.replaceChildren(element("b", `${time} UTC`));
    values.forEach((value, column) => {
      const line = element("p");
      if (table.rows[current + 1].cells[1].hasAttribute("colspan")) line.append(value);
      else line.append(element("span", `${names[column + 1]} `), element("b", value));
      readout.append(line);
    });
    const frame = plot.getBoundingClientRect();
    const first = charts[0].getBoundingClientRect();
    const last = charts[charts.length - 1].getBoundingClientRect();
    const x = first.left - frame.left + ((current + 0.5) / rows.length) * first.width;
    const top = `${first.top - frame.top}px`;
    const width = readout.offsetWidth;
    const left = x + 12 + width < frame.width ? x + 12 : Math.max(0, x - 12 - width);
    Object.assign(cursor.style, { left: `${x}px`, top, height: `${last.bottom - first.top}px` });
    Object.assign(readout.style, { left: `${left}px`, top });
    plot.classList.add("reading");
  }

  function hide() {
    plot.classList.remove("reading");
    // Left where they were, they would widen a window that shrinks.
    cursor.style.left = readout.style.left = "0";
  }

  function point(event) {
    const box = charts[0].getBoundingClientRect();
    show(Math.floor(((event.clientX - box.left) / box.width) * rows.length));
  }

  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointermove", point);
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
  plot.addEventListener("pointercancel", hide);
  plot.addEventListener("focus", () => plot.matches(":focus-visible") && show(current));
  plot.addEventListener("blur", hide);
  plot.addEventListener("keydown", (event) => {
    const stride = event.shiftKey ? 10 : 1;
    const moves = { ArrowLeft: current - stride, ArrowRight: current + stride, Home: 0, End: rows.length };
    if (event.key === "Escape") hide();
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(moves[event.key]);
  });
  if (isReading) show(current);
}

const all = (selector) => [...document.querySelectorAll(selector)];

// Swaps the figures in place, so that the reader keeps their position, open lists and focus.
function replaceMain(main) {
  const { scrollX, scrollY } = window;
  const open = all("details[open]").map((details) => details.id);
  const reading = all(".reading").map((plot) => plot.id);
  const panes = all(".pane").map((pane) => [pane.id, pane.scrollLeft, pane.scrollTop]);
  const focused = document.activeElement?.id;
  document.querySelector("main").replaceWith(main);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  for (const plot of all(".plot")) addReadout(plot, reading.includes(plot.id));
  for (const [id, left, top] of panes) document.getElementById(id)?.scrollTo(left, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  window.scrollTo(scrollX, scrollY);
}

async function keepFresh(seconds) {
  let shown;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) continue;
    const html = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(60000) })
      .then((response) => (response.ok ? response.text() : ""))
      .catch(() => "");
    const main = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    document.getElementById("stale").hidden = Boolean(main);
    if (!main || html === shown) continue;
    shown = html;
    replaceMain(main);
  }
}

for (const plot of all(".plot")) addReadout(plot, false);
if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
