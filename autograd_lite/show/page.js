"use strict";

const byId = (id) => document.getElementById(id);
const [picture, stage, panel] = ["picture", "stage", "panel"].map(byId);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const isFault = (text) => /NaN|∞/.test(text);
const isEmbedded = window !== window.parent;

// A view is one picture with its steps: first the whole graph, then the inside of each module.
let views, view; // all, and the one on the stage
let route = []; // the steps in order, with an open module's in place of its own
let place = 0, current; // `current` is route[place], unless an input was clicked
const opened = new Set();
const lineage = (v) => (v ? [...lineage(v.parent), v] : []);
const camera = { x: 0, y: 0, scale: 1, chosen: 0 };

// Names come from the user, so they only ever go in as text.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function look(x, y, scale, glides) {
  camera.x = clamp(x, 60 - stage.offsetWidth * scale, picture.clientWidth - 60); // never quite out of sight
  camera.y = clamp(y, 60 - stage.offsetHeight * scale, picture.clientHeight - 60);
  camera.scale = scale;
  stage.classList.toggle("gliding", glides);
  stage.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${scale})`;
}

const scaleToFit = (width = stage.offsetWidth, height = stage.offsetHeight) =>
  Math.min((picture.clientWidth - 8) / width, (picture.clientHeight - 8) / height);

function zoom(factor, x = picture.clientWidth / 2, y = picture.clientHeight / 2) {
  camera.chosen = clamp(camera.scale * factor, Math.min(0.5, scaleToFit()), 6);
  const ratio = camera.chosen / camera.scale;
  look(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, camera.chosen, false);
}

function fit() {
  const scale = Math.min(2, scaleToFit());
  const [width, height] = [stage.offsetWidth * scale, stage.offsetHeight * scale];
  look((picture.clientWidth - width) / 2, (picture.clientHeight - height) / 2, scale, true);
}

// Where some shapes begin and end on the stage, across and down, before any zoom.
function extent(shapes) {
  const [origin, ...rects] = [stage, ...shapes].map((shape) => shape.getBoundingClientRect());
  const edges = (side, from) => rects.map((r) => ((r[side] - origin[from]) * stage.offsetWidth) / origin.width);
  const along = (start, end) => [Math.min(...edges(start, start)), Math.max(...edges(end, start))];
  return [along("left", "right"), along("top", "bottom")];
}

// Brings a box into view at a readable size, and as much of its neighbours as there is room for.
function follow(box, neighbours = [], glides = true) {
  if (!picture.clientWidth) return; // in a notebook's hidden tab
  const sizes = [...box.querySelectorAll("text")].map((text) => text.getAttribute("font-size"));
  const readable = Math.max(12.02, innerWidth / 90) / Math.min(...sizes); // 14 px at 1280
  const [own, around] = [extent([box]), extent([box, ...neighbours])];
  const scale = Math.max(readable, Math.min(camera.chosen, scaleToFit(...own.map(([a, b]) => b - a))));
  const offset = (axis, room, whole) => {
    const [start, end] = own[axis].map((at) => at * scale);
    const centred = (room - (around[axis][0] + around[axis][1]) * scale) / 2;
    const spare = room - whole * scale;
    const margin = clamp((room - end + start) / 2, 0, 24);
    return clamp(spare > 0 ? spare / 2 : clamp(centred, spare, 0), margin - start, room - margin - end);
  };
  const x = offset(0, picture.clientWidth, stage.offsetWidth);
  look(x, offset(1, picture.clientHeight, stage.offsetHeight), scale, glides);
}

// The arrows into a step's box, or on the way back those out of it. An id is "tail-head".
const arrowsOf = ({ box, phase }) =>
  [...stage.querySelectorAll(phase === "Backward" ? `.edge[id^="${box}-"]` : `.edge[id$="-${box}"]`)];

function mount(next) {
  view = next;
  stage.innerHTML = view.svg; // Graphviz has escaped the names in it
  const svg = stage.querySelector("svg");
  for (const side of ["width", "height"]) svg.setAttribute(side, svg.viewBox.baseVal[side]);
  for (const tooltip of svg.querySelectorAll("title")) tooltip.remove();
  for (const id of Object.keys(view.opens)) {
    const { x, y, width } = byId(id).getBBox();
    byId(id).insertAdjacentHTML("afterend", `<g class="opener" data-box="${id}"
      transform="translate(${x + width - 6} ${y - 6})"><circle r="11"/><path d="M-5 0H5M0 -5V5"/></g>`);
  }
  byId("trail").replaceChildren(...lineage(view).map((v) => element("button", v.name)));
  [...byId("trail").children].forEach((crumb, at) => (crumb.onclick = () => closeModule(lineage(view)[at + 1])));
}

// Shows what is known by now, in the view's own order of steps.
function reveal(step) {
  const now = view.steps.indexOf(step.phase === "Given" ? route[place] : step);
  const isPast = (other) => other.phase === "Given" || view.steps.indexOf(other) <= now;
  for (const shape of stage.querySelectorAll(".current")) shape.classList.remove("current");
  for (const shape of [byId(step.box), ...arrowsOf(step)]) shape.classList.add("current");
  for (const other of view.steps) {
    const isBackward = other.phase === "Backward";
    const shapes = isBackward ? [] : [byId(other.box), ...arrowsOf(other)];
    for (const shape of shapes) shape.classList.toggle("waiting", !isPast(other));
    for (const part of isBackward ? ["grad", "dead", "chart", "norm"] : ["value"]) {
      byId(`a_${other.box}-${part}`)?.classList.toggle("unknown", !isPast(other));
    }
  }
  const red = view.steps.filter((other) => other.fault && isPast(other)).map((other) => other.box);
  for (const box of stage.querySelectorAll(".node")) box.classList.toggle("calm", !red.includes(box.id));
  stage.classList.toggle("calm", !red.length);
}

function figure({ name, remark, rows, columns, numbers, cited }, hasFault) {
  const label = (index) => (rows[0]?.length ? [element("th", index.join(","))] : []);
  const body = rows.map((row, i) => {
    const cells = columns.map((column, j) => {
      const cell = element("td", numbers[i][j]);
      cell.classList.toggle("cited", cited.map(String).includes(String([...row, ...column])));
      cell.classList.toggle("fault", hasFault && isFault(numbers[i][j]));
      return cell;
    });
    return element("tr", ...label(row), ...cells);
  });
  const head = element("tr", ...label([]), ...columns.map((column) => element("th", column.join())));
  return element("figure", element("figcaption", name, " ", element("small", remark)), element("table", head, ...body));
}

// A table that is too wide loses the columns that the worked entry does not use, and then shrinks.
function narrow(table) {
  const excess = () => table.offsetWidth / table.previousSibling.offsetWidth;
  for (let column = table.rows[0].cells.length - 1; column > 0 && excess() > 1; column--) {
    const cells = [...table.rows].map((row) => row.cells[column]);
    if (!cells.some((cell) => cell.classList.contains("cited"))) cells.forEach((cell) => cell.remove());
  }
  if (excess() > 1) table.style.fontSize = `${0.82 / excess()}em`;
}

// A line breaks between terms if it can, else between factors, and else after a dot in a name.
const wrapped = (text, [cut, ...finer] = [/(?<= )(?=[+−=] )/, /(?<=· |, |[*@] )/, /(?<=[\w\]]\.)(?=[a-z])/]) =>
  cut ? text.split(cut).map((piece) => element("span", ...wrapped(piece, finer))) : [text];

function fillPanel(step) {
  document.body.className = step.phase.toLowerCase();
  for (const field of ["phase", "note"]) byId(field).textContent = step[field];
  const meanings = (step.where ?? []).filter((line) => /^\S+ = /.test(line));
  byId("where").textContent = meanings.length ? `where ${[...new Set(meanings)].join("\nand ")}` : "";
  byId("fault").textContent = step.fault ? `A NaN or infinity is here. It began in ${step.fault}.` : "";
  byId("formula").replaceChildren(...wrapped(step.formula));
  byId("count").textContent = step === route[place] ? `step ${place + 1} of ${route.length}` : "";
  const [numbers = "", result = ""] = step.worked.slice(-2);
  byId("rest").hidden = !step.worked.some((side) => side.includes("+ …"));
  byId("zero").hidden = step.phase !== "Backward" || !isFault(numbers) || isFault(result);
  const sides = step.worked.map((side, at) => (at ? "= " : "") + side.replaceAll("·", " · "));
  byId("worked").replaceChildren(...sides.map((side) => element("div", ...wrapped(side))));
  byId("arrays").replaceChildren(...step.arrays.map((array) => figure(array, Boolean(step.fault))));
  byId("code").replaceChildren(...step.code.flatMap(([at, line]) => [element("small", at), element("code", line)]));
  byId("open").hidden = !step.inner;
  byId("close").hidden = !view.parent;
  panel.querySelectorAll("table").forEach(narrow);
  panel.scrollTop = 0;
}

function show(step) {
  const isSameView = step.view === view;
  if (!isSameView) mount(step.view);
  current = step;
  if (route.includes(step)) place = route.indexOf(step);
  Object.assign(byId("slider"), { max: route.length - 1, value: place });
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === route.length - 1;
  fillPanel(step);
  reveal(step);
  follow(byId(step.box), arrowsOf(step).flatMap((arrow) => arrow.id.split("-")).map(byId), isSameView);
  remembered(`#step=${place + 1}` + (opened.size ? `&open=${[...opened].map((v) => views.indexOf(v))}` : ""));
}

const go = (number) => route.length && show(route[clamp(number, 0, route.length - 1)]);
const [forth, back] = [() => go(place + 1), () => go(place - 1)];

// The place is kept in the address. A page in a notebook has none, and uses the tab's storage.
const storageKey = [...byId("views").textContent].reduce((sum, c) => (sum * 31 + c.charCodeAt(0)) | 0, 0);
function remembered(text) {
  try {
    if (text && isEmbedded) sessionStorage.setItem(storageKey, text);
    else if (text) history.replaceState(null, "", text);
    return new URLSearchParams((isEmbedded ? sessionStorage.getItem(storageKey) : location.hash).slice(1));
  } catch {
    return new URLSearchParams();
  }
}

function plan() {
  const within = (v, phase) => v.steps
    .filter((step) => step.phase === phase && !v.outside.includes(step.box))
    .flatMap((step) => (opened.has(step.inner) ? within(step.inner, phase) : [step]));
  route = [...within(views[0], "Forward"), ...within(views[0], "Backward")];
}

// The step of a box in the phase that we are in, or else in the other.
const stepOf = (v, box) =>
  v.steps.filter((step) => step.box === box).at(route[place].phase === "Backward" ? -1 : 0);

function openModule(inner) {
  if (!inner) return;
  opened.add(inner);
  plan();
  const steps = route.filter((step) => lineage(step.view).includes(inner));
  show(steps.find((step) => step.phase === current.phase) ?? steps[0]);
}

function closeModule(inner) {
  if (!inner?.parent) return;
  const step = stepOf(inner.parent, inner.box);
  for (const v of opened) if (lineage(v).includes(inner)) opened.delete(v);
  plan();
  show(step);
}

// A second click on a box opens it, or else goes between its value and its gradient.
function onClick(target) {
  const id = target.closest(".opener")?.dataset.box ?? target.closest(".node")?.id;
  if (!id) return;
  if (!route.length) return follow(byId(id));
  const inner = views[view.opens[id]];
  if (inner && (target.closest(".opener") || id === current.box || opened.has(inner))) return openModule(inner);
  const other = view.steps.find((step) => step.box === id && step !== current);
  show(id === current.box ? (other ?? current) : stepOf(view, id));
}

const pan = (right, down) => () => look(camera.x - 80 * right, camera.y - 80 * down, camera.scale, false);
const SIDEWAYS = { ArrowRight: pan(1, 0), ArrowLeft: pan(-1, 0) };
const KEYS = {
  ArrowRight: forth, PageDown: forth, " ": forth, ArrowLeft: back, PageUp: back,
  Home: () => go(0), End: () => go(Infinity), Enter: () => openModule(current?.inner), Escape: () => closeModule(view),
  ArrowDown: pan(0, 1), ArrowUp: pan(0, -1), "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: fit,
};

function onKey(event) {
  const action = ((event.shiftKey || !route.length) && SIDEWAYS[event.key]) || KEYS[event.key];
  const pressesButton = event.target.matches("button") && [" ", "Enter"].includes(event.key);
  if (!action || pressesButton || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
}

// One finger or the mouse drags, and two fingers pinch. A press that hardly moves is a click.
const pointers = new Map();
let travel = 0;
picture.onpointerdown = (event) => {
  travel = pointers.size ? Infinity : 0;
  if (!event.button) pointers.set(event.pointerId, event);
};
onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const [dx, dy] = [event.x - before.x, event.y - before.y].map((d) => d / pointers.size);
  const gap = (from) => Math.hypot(from.x - other.x, from.y - other.y) || 1;
  pointers.set(event.pointerId, event);
  travel += Math.hypot(dx, dy);
  look(camera.x + dx, camera.y + dy, camera.scale, false);
  if (other) zoom(gap(event) / gap(before), (event.x + other.x) / 2, (event.y + other.y) / 2 - picture.offsetTop);
};
onpointerup = onpointercancel = (event) => pointers.delete(event.pointerId);
picture.onclick = (event) => travel < 8 && onClick(event.target);
picture.onwheel = (event) => {
  if (isEmbedded && !document.hasFocus() && !event.ctrlKey) return; // the notebook is being scrolled
  event.preventDefault();
  const turn = clamp(event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1), -120, 120);
  zoom(Math.exp(-turn / 500), event.x, event.y - picture.offsetTop);
};

function resume() {
  opened.clear();
  for (const number of remembered().get("open")?.split(",") ?? []) if (views[number]?.parent) opened.add(views[number]);
  plan();
  go((parseInt(remembered().get("step")) || 1) - 1);
}

async function start() {
  const [first, inner] = JSON.parse(byId("views").textContent);
  const packed = new Blob([Uint8Array.from(atob(inner), (letter) => letter.charCodeAt(0))]);
  const others = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json();
  views = [{ ...first, svg: stage.innerHTML }, ...others];
  for (const v of views) {
    for (const step of v.steps) Object.assign(step, { view: v, inner: views[v.opens[step.box]] });
    for (const step of v.steps) if (step.phase === "Forward" && v.outside.includes(step.box)) step.phase = "Given";
    for (const [box, number] of Object.entries(v.opens)) Object.assign(views[number], { parent: v, box });
  }
  for (const button of document.querySelectorAll("[data-key]")) button.onclick = KEYS[button.dataset.key];
  onclick = (event) => event.detail && event.target.closest("button")?.blur(); // so that Enter is ours
  byId("slider").oninput = (event) => go(Number(event.target.value));
  panel.hidden = document.querySelector("nav").hidden = !first.steps.length;
  mount(views[0]);
  Object.assign(window, { onkeydown: onKey, onhashchange: resume, onresize: () => (current ? show(current) : fit()) });
  first.steps.length ? resume() : fit();
  stage.classList.remove("gliding");
}

start();
