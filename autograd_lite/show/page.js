"use strict";

const byId = (id) => document.getElementById(id);
const [picture, stage, panel] = ["picture", "stage", "panel"].map(byId);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const isEmbedded = window !== window.parent;

// A view is one picture with its steps: first the whole graph, then the inside of each module.
let views = [];
let view; // the one on the stage
const opened = new Set();
let route = []; // the steps in order, with an open module's in place of its own
let place = 0; // on the route
let current; // route[place], unless an input was clicked
const camera = { x: 0, y: 0, scale: 1, chosen: 0 };

// Names come from the user, so they only ever go in as text.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function look(x, y, scale, glides) {
  const { clientWidth: width, clientHeight: height } = picture; // some of the picture stays in it
  camera.x = clamp(x, 60 - stage.offsetWidth * scale, width - 60);
  camera.y = clamp(y, 60 - stage.offsetHeight * scale, height - 60);
  camera.scale = scale;
  stage.classList.toggle("gliding", glides);
  stage.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${scale})`;
}

const scaleToFit = (width, height) =>
  Math.min((picture.clientWidth - 8) / width, (picture.clientHeight - 8) / height);

function zoom(factor, x = picture.clientWidth / 2, y = picture.clientHeight / 2) {
  const least = Math.min(0.5, scaleToFit(stage.offsetWidth, stage.offsetHeight));
  camera.chosen = clamp(camera.scale * factor, least, 6);
  const ratio = camera.chosen / camera.scale;
  look(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, camera.chosen, false);
}

function fit() {
  const { offsetWidth: width, offsetHeight: height } = stage;
  const scale = Math.min(2, scaleToFit(width, height));
  look((picture.clientWidth - width * scale) / 2, (picture.clientHeight - height * scale) / 2, scale, true);
}

// Where some shapes begin and end on the stage, across and down, before any zoom.
function extent(shapes) {
  const origin = stage.getBoundingClientRect();
  const rects = shapes.map((shape) => shape.getBoundingClientRect());
  const along = (start, end) =>
    [Math.min(...rects.map((r) => r[start])), Math.max(...rects.map((r) => r[end]))].map(
      (at) => ((at - origin[start]) * stage.offsetWidth) / origin.width,
    );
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

function followStep(glides) {
  const neighbours = current.arrows.flatMap((id) => id.split("-")).map(byId);
  follow(byId(current.box), neighbours, glides);
}

function mount(next) {
  view = next;
  stage.innerHTML = view.svg; // Graphviz has escaped the names in it
  const svg = stage.querySelector("svg");
  for (const side of ["width", "height"]) svg.setAttribute(side, svg.viewBox.baseVal[side]);
  for (const tooltip of svg.querySelectorAll("title")) tooltip.remove();
  for (const id of Object.keys(view.opens)) {
    const { x, y, width } = byId(id).getBBox();
    const badge = `<g class="opener" transform="translate(${x + width - 6} ${y - 4})">
      <circle r="11"/><path d="M-5 0H5M0 -5V5"/></g>`;
    byId(id).insertAdjacentHTML("afterend", badge);
    byId(id).nextElementSibling.dataset.box = id;
  }
  const outer = (v) => (v ? [...outer(v.parent), v] : []);
  const crumbs = outer(view).map((v, depth, all) =>
    Object.assign(element("button", v.name), { onclick: () => (v === view ? fit() : closeModule(all[depth + 1])) }),
  );
  byId("trail").replaceChildren(...crumbs);
}

// Shows what is known by now, in the view's own order of steps.
function reveal(step) {
  const now = view.steps.indexOf(step.phase === "Given" && route[place].view === view ? route[place] : step);
  const isPast = (other) => other.phase === "Given" || view.steps.indexOf(other) <= now;
  for (const shape of stage.querySelectorAll(".current")) shape.classList.remove("current");
  for (const id of [step.box, ...step.arrows]) byId(id).classList.add("current");
  for (const other of view.steps) {
    const isBackward = other.phase === "Backward";
    for (const id of isBackward ? [] : [other.box, ...other.arrows]) byId(id).classList.toggle("waiting", !isPast(other));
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
      cell.classList.toggle("fault", hasFault && /NaN|∞/.test(numbers[i][j]));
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
function wrapped(text, [cut, ...finer] = [/(?<= )(?=[+−=] )/, /(?<=· |, |[*@] )/, /(?<=[\w\]]\.)(?=[a-z])/]) {
  return cut ? text.split(cut).map((piece) => element("span", ...wrapped(piece, finer))) : [text];
}

function fillPanel(step) {
  document.body.className = step.phase.toLowerCase();
  for (const field of ["phase", "note"]) byId(field).textContent = step[field];
  byId("fault").textContent = step.fault ? `A NaN or infinity is here. It began in ${step.fault}.` : "";
  byId("formula").replaceChildren(...wrapped(step.formula));
  byId("count").textContent = step === route[place] ? `step ${place + 1} of ${route.length}` : "";
  const rest = step.worked.some((side) => side.includes("+ …")) ? [element("small", "… is the total of the other terms")] : [];
  const sides = step.worked.map((side, at) => element("div", ...wrapped((at ? "= " : "") + side.replaceAll("·", " · "))));
  byId("worked").replaceChildren(...sides, ...rest);
  byId("arrays").replaceChildren(...step.arrays.map((array) => figure(array, Boolean(step.fault))));
  const lines = step.code.map((line) => element("div", element("small", line.place), element("code", line.text)));
  byId("code").replaceChildren(...lines);
  byId("open").hidden = !view.opens[step.box];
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
  followStep(isSameView);
  const modules = [...opened].map((v) => views.indexOf(v));
  remembered(`#step=${place + 1}` + (opened.size ? `&open=${modules}` : ""));
}

const go = (number) => route.length && show(route[clamp(number, 0, route.length - 1)]);

// The place is kept in the address. A page in a notebook has none, and uses the tab's storage.
function remembered(text) {
  try {
    if (text && isEmbedded) sessionStorage.setItem(views[0].id, text);
    else if (text) history.replaceState(null, "", text);
    return new URLSearchParams((isEmbedded ? sessionStorage.getItem(views[0].id) : location.hash).slice(1));
  } catch {
    return new URLSearchParams();
  }
}

function plan() {
  const within = (v, phase) =>
    v.steps.filter((step) => step.phase === phase).flatMap((step) => {
      const inner = views[v.opens[step.box]];
      return opened.has(inner) ? within(inner, phase) : [step];
    });
  route = [...within(views[0], "Forward"), ...within(views[0], "Backward")];
  place = Math.min(place, route.length - 1);
}

// The step of a box in the phase that we are in, or else in the other.
function stepOf(v, box) {
  const own = v.steps.filter((step) => step.box === box);
  return (route[place].phase === "Backward" ? own.at(-1) : own[0]) ?? own[0];
}

function openModule(inner) {
  if (!inner) return;
  const phase = route[place].phase;
  opened.add(inner);
  plan();
  const isInside = (v) => v && (v === inner || isInside(v.parent));
  const steps = route.filter((step) => isInside(step.view));
  show(steps.find((step) => step.phase === phase) ?? steps[0]);
}

function closeModule(inner) {
  if (!inner.parent) return;
  const step = stepOf(inner.parent, inner.box);
  for (const v of opened) for (let outer = v; outer; outer = outer.parent) if (outer === inner) opened.delete(v);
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

function onKey(event) {
  const pan = (right, down) => look(camera.x - 80 * right, camera.y - 80 * down, camera.scale, false);
  const [forth, back] = [() => go(place + 1), () => go(place - 1)];
  const arrows = { ArrowRight: () => pan(1, 0), ArrowLeft: () => pan(-1, 0) };
  const action = {
    ...(event.shiftKey || !route.length ? arrows : { ArrowRight: forth, ArrowLeft: back }),
    ...(event.target.matches("button") ? {} : { " ": forth, Enter: () => openModule(views[view.opens[current?.box]]) }),
    PageDown: forth, PageUp: back, Home: () => go(0), End: () => go(Infinity), Escape: () => closeModule(view),
    ArrowDown: () => pan(0, 1), ArrowUp: () => pan(0, -1),
    "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: fit,
  }[event.key];
  if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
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
  const saved = remembered();
  opened.clear();
  for (const number of saved.get("open")?.split(",") ?? []) if (views[number]?.parent) opened.add(views[number]);
  plan();
  go((parseInt(saved.get("step")) || 1) - 1);
}

async function start() {
  const { first, inner } = JSON.parse(byId("views").textContent);
  const packed = new Blob([Uint8Array.from(atob(inner), (letter) => letter.charCodeAt(0))]);
  const others = inner ? await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json() : [];
  views = [{ ...first, svg: stage.innerHTML }, ...others];
  for (const v of views) {
    for (const step of v.steps) step.view = v;
    for (const [box, number] of Object.entries(v.opens)) Object.assign(views[number], { parent: v, box });
  }
  const actions = {
    previous: () => go(place - 1), next: () => go(place + 1), in: () => zoom(1.25), out: () => zoom(0.8), fit,
    open: () => openModule(views[view.opens[current.box]]), close: () => closeModule(view),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  onclick = (event) => event.detail && event.target.closest("button")?.blur(); // so that Enter is ours
  byId("slider").oninput = (event) => go(Number(event.target.value));
  panel.hidden = document.querySelector("nav").hidden = !first.steps.length;
  mount(views[0]);
  onkeydown = onKey;
  onhashchange = resume;
  onresize = () => (current ? show(current) : fit());
  first.steps.length ? resume() : fit();
  stage.classList.remove("gliding");
}

start();
