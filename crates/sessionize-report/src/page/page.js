// Gives the charts a read-out, and redraws a served page in place. The page is whole without this.
"use strict";

const $ = (id) => document.getElementById(id);
const countries = new Intl.DisplayNames(["en"], { type: "region" });

function prepare(root) {
  for (const it of root.querySelectorAll("[data-country]")) {
    if (/^[A-Z]{2}$/.test(it.dataset.country)) it.textContent = countries.of(it.dataset.country);
  }
  // A chart is one stop for the Tab key, and the arrows move within it.
  for (const chart of root.querySelectorAll(".chart")) {
    const stop = $(chart.id)?.querySelector('[tabindex="0"]')?.id;
    const bars = [...chart.querySelectorAll(".bar")];
    (bars.find((bar) => bar.id === stop) ?? bars.at(-1))?.setAttribute("tabindex", "0");
  }
}

let pointed = null;

function readOut(bar) {
  pointed = bar;
  const box = $("readout");
  box.hidden = !bar?.isConnected;
  if (box.hidden) return;
  box.textContent = bar.getAttribute("aria-label");
  const { left, right, top } = bar.getBoundingClientRect();
  const fits = right + 8 + box.offsetWidth < document.documentElement.clientWidth;
  box.style.left = `${scrollX + Math.max(0, fits ? right + 8 : left - 8 - box.offsetWidth)}px`;
  box.style.top = `${scrollY + top}px`;
}

addEventListener("pointerover", ({ target }) => readOut(target.closest(".bar")));
addEventListener("focusin", ({ target }) => readOut(target.closest?.(".bar")));
addEventListener("resize", () => readOut(null));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    readOut(null);
    closeMenus(null)?.querySelector("summary").focus();
  }
  const bar = event.target.closest(".bar");
  if (!bar || event.altKey || event.ctrlKey || event.metaKey) return;
  const bars = [...bar.parentNode.querySelectorAll(".bar")];
  const at = bars.indexOf(bar);
  const next = bars[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  bar.setAttribute("tabindex", "-1");
  next.setAttribute("tabindex", "0");
  next.focus();
});

function closeMenus(kept) {
  const open = [...document.querySelectorAll(".menu[open]")].filter((menu) => menu !== kept);
  for (const menu of open) menu.open = false;
  return open[0];
}

// Changes only what differs, so the focus, the selection and the reader's place all stay.
function morph(old, fresh, isRefresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isRefresh && old.matches("form, .menu[open]")) return;
  const isField = old.matches("input, select") && old !== document.activeElement;
  const value = fresh.value;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const wanted = new Set([...fresh.childNodes].map(key));
  const spare = new Map();
  for (const child of [...old.childNodes]) {
    if (!wanted.has(key(child))) child.remove();
    else if (spare.has(key(child))) spare.get(key(child)).push(child);
    else spare.set(key(child), [child]);
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = spare.get(key(child))?.shift();
    if (twin?.contains(document.activeElement)) {
      // A node that moves loses the focus, so those before it move out of its way.
      while (next !== twin) {
        const passed = next;
        next = next.nextSibling;
        old.append(passed);
      }
    }
    if (twin && twin === next) next = next.nextSibling;
    else old.insertBefore(twin ?? child, next);
    if (twin) morph(twin, child, isRefresh);
  }
  for (const left of [...spare.values()].flat()) left.remove();
  if (isField) old.value = value;
}

function stopped() {
  Object.assign($("live"), { className: "trouble", textContent: "The server does not answer" });
  $("page").dataset.version = "";
}

let loading = null;

// `how` is pushState or replaceState for a new view, "revisit" for an earlier one, or "refresh".
async function load(search, how) {
  loading?.abort();
  const own = (loading = new AbortController());
  const isRefresh = how === "refresh";
  document.body.classList.toggle("busy", !isRefresh);
  try {
    const response = await fetch(location.origin + location.pathname + search, { signal: own.signal });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
    const [focused, wasOpen] = [document.activeElement, $("open")];
    prepare(fresh);
    if (how.endsWith("State")) history[how](null, "", location.pathname + (fresh.dataset.url ?? search));
    morph($("page"), fresh, isRefresh);
    readOut(pointed);
    if (isRefresh) return;
    $("news").textContent = `Showing ${$("period")?.textContent ?? "the page"}`;
    if ($("open") && !wasOpen) $("open-title").focus();
    else if (!focused.isConnected || focused.closest(".menu")) $("period")?.focus({ preventScroll: true });
  } catch {
    if (!own.signal.aborted) stopped();
  } finally {
    if (loading === own) {
      loading = null;
      document.body.classList.remove("busy");
    }
  }
}

const submit = (form, how) => load(`?${new URLSearchParams(new FormData(form))}`, how);

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    if (document.hidden || loading) continue;
    try {
      const address = new URL("version", location.origin + location.pathname);
      const response = await fetch(address, { signal: AbortSignal.timeout(60000) });
      if (!response.ok) stopped();
      else if ((await response.text()) !== $("page").dataset.version && !loading) await load(location.search, "refresh");
    } catch {
      stopped();
    }
  }
}

prepare(document);
if ("version" in $("page").dataset) {
  addEventListener("click", (event) => {
    closeMenus(event.target.closest(".menu"));
    const href = event.target.closest("a")?.getAttribute("href");
    if (!href?.startsWith("?") || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    load(href, "pushState");
  });
  addEventListener("submit", (event) => {
    event.preventDefault();
    submit(event.target, "pushState");
  });
  let typing;
  addEventListener("input", ({ target }) => {
    if (target.type !== "search") return;
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && submit(target.form, "replaceState"), 200);
  });
  addEventListener("popstate", () => load(location.search, "revisit"));
  keepFresh();
}
