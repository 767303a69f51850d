// The page: it sends the user's labels to the server, and shows what comes back.

import { ClassList } from "./classes.js";
import { $, ask, coalesced, complain, say, showProgress } from "./common.js";
import { Finishing } from "./finishing.js";
import { Viewer } from "./viewer.js";

const POLLING = 400; // milliseconds
const ERASER = 10; // its radius, in pixels of the screen
const RING = 40; // its radius
const DRAG = 5; // a pointer that moves less has clicked

const stage = $("#stage");
const { names, side, first } = await ask("pictures");
const list = new ClassList(edit);
const viewer = new Viewer(stage, side, paint, () => {
  clearTimeout(settling);
  settling = setTimeout(refresh, 80);
});
const finishing = new Finishing(list, edit, () => look());

let state = {}; // the server's latest
let marks = []; // {name, lines} of this picture
let unsaved = []; // those on their way to the server
let mask = null; // {image, box, stamp}
let ring = null; // the point that "next" chose
let gesture = null; // the drag that is going on
let tool = "click";
let showsMasks = true;
let holdsSpace = false;
let edits = Promise.resolve();
let waiting = 0; // edits
let settling;
let estimating;

// Keeping up with the server

async function look() {
  const { picture } = viewer;
  const body = { picture: picture?.number, box: picture && viewer.box, known: state.marksStamp };
  const next = picture && (await ask("look", body));
  if (!next || picture !== viewer.picture) return;
  if (next.lessonStamp !== state.lessonStamp) {
    clearTimeout(estimating);
    estimating = setTimeout(refreshEstimate, 1200); // so that it does not slow the next click
  }
  if (String(next.labelled) !== String(state.labelled)) {
    for (const option of $("#pictures").options) {
      option.text = `${next.labelled.includes(option.index) ? "● " : ""}${names[option.index]}`;
    }
  }
  state = next;
  marks = state.marks ?? marks;
  $("#undo").disabled = !state.canUndo;
  $("#redo").disabled = !state.canRedo;
  list.show(state.classes);
  finishing.show(state);
  showStatus(state);
  viewer.redraw();
  refreshMask();
}

const refresh = coalesced(look);
const refreshEstimate = coalesced(async () => list.showEstimate(await ask("estimate")));

const refreshMask = coalesced(async () => {
  const { picture } = viewer;
  if (!picture || !state.view?.[0]) return;
  // Masks need no more pixels than the picture has, nor than a usual screen.
  const scale = Math.min(viewer.scale * Math.min(1400 / stage.clientWidth, 1), 2);
  const size = [picture.height, picture.width].map((length) => Math.ceil(length * scale));
  const box = viewer.box.map((edge, at) => (at < 2 ? Math.floor : Math.ceil)(edge * scale));
  const stamp = String([picture.number, state.lessonStamp, state.view, size, box]);
  if (stamp === mask?.stamp) return;
  const image = await ask("masks", { picture: picture.number, size, box });
  if (picture !== viewer.picture) return;
  const lengths = [picture.height, picture.width];
  mask = { image, stamp, box: box.map((edge, at) => (edge * lengths[at % 2]) / size[at % 2]) };
  viewer.redraw();
});

function showStatus({ view, viewIsCut, footage, failure }) {
  const isLeft = (progress) => !progress || progress[0] < progress[1];
  const counted = (progress) => (progress ? `: ${progress[0]} of ${progress[1]} parts` : "…");
  let text = "Ready.";
  if (failure) text = `No masks here. ${failure}`;
  else if (isLeft(view)) text = `Looking at this view${counted(view)}. You can label already.`;
  else if (viewIsCut) text = "Ready in the middle. Zoom in or move to get masks elsewhere.";
  else if (isLeft(footage)) text = `Ready. Looking at the rest of the footage${counted(footage)}`;
  $("#status").textContent = $("#status").title = text.replace("….", "…");
  $("#progress").hidden = Boolean(failure) || !(isLeft(view) || isLeft(footage));
  showProgress($("#progress"), isLeft(view) ? view : footage);
}

/** Edits are sent in order. It gives the result, or undefined if the edit was refused. */
function edit(kind, body = {}) {
  waiting++;
  $("#saved").textContent = "Saving…";
  edits = edits.then(async () => {
    const answer = await ask(`edits/${kind}`, body).catch(complain);
    await look().catch(complain);
    if (!--waiting) $("#saved").textContent = answer ? "Saved" : "";
    return answer?.result;
  });
  return edits;
}

async function open(number, box) {
  if (!(number in names)) return;
  $("#pictures").selectedIndex = number;
  $("#earlier").disabled = number === 0;
  $("#later").disabled = number === names.length - 1;
  history.replaceState(null, "", `#${number}`);
  viewer.picture = mask = ring = gesture = state.marksStamp = null;
  marks = [];
  $("#under").textContent = "";
  viewer.redraw();
  $("#status").textContent = "Opening…";
  try {
    const { width, height, huge } = await ask(`pictures/${number}`);
    if (number !== $("#pictures").selectedIndex) return;
    viewer.picture = { number, width, height };
    // All of a huge map may take long to read, so it opens on its middle.
    const middle = [height / 2 - 700, width / 2 - 1000, height / 2 + 700, width / 2 + 1000];
    viewer.fit(box ?? (huge ? middle : undefined));
  } catch (error) {
    $("#status").textContent = error.message;
    complain(error);
  }
}

// Drawing

function paint(context) {
  if (mask && showsMasks) {
    context.save();
    context.rect(0, 0, stage.clientWidth, stage.clientHeight);
    if (ring) context.arc(...viewer.toScreen(ring), RING, 0, 2 * Math.PI); // it shows the picture
    context.clip("evenodd");
    context.globalAlpha = $("#opacity").value / 100;
    viewer.drawImage(context, mask.image, mask.box);
    context.restore();
  }
  context.lineCap = context.lineJoin = "round";
  const trace = (points, colour, width) => {
    context.beginPath();
    const [x, y] = viewer.toScreen(points[0]);
    context.moveTo(x - 0.01, y); // a line of no length would not show
    for (const point of points) context.lineTo(...viewer.toScreen(point));
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
  };
  const own = unsaved.filter((mark) => mark.picture === viewer.picture.number);
  if (gesture?.points && gesture.tool === "brush")
    own.push({ ...gesture, lines: [gesture.points] });
  for (const { name, lines } of [...marks, ...own]) {
    for (const points of lines) {
      const width = points.length === 1 ? 10 : 4;
      trace(points, "#0009", width + 6);
      trace(points, "#fff", width + 4);
      trace(points, list.colourOf(name), width);
    }
  }
  if (gesture?.points && gesture.tool === "eraser") trace(gesture.points, "#fff6", 2 * ERASER);
  if (ring) {
    context.beginPath();
    context.arc(...viewer.toScreen(ring), RING, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: "#000a", lineWidth: 6 }).stroke();
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 3 }).stroke();
    trace([ring], "#000", 6);
    trace([ring], "#fff", 3);
  }
}

const probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

function classAt([x, y]) {
  if (!mask) return null;
  const [top, left, bottom, right] = mask.box;
  const column = Math.floor(((x - left) / (right - left)) * mask.image.width);
  const row = Math.floor(((y - top) / (bottom - top)) * mask.image.height);
  probe.clearRect(0, 0, 1, 1);
  probe.drawImage(mask.image, -column, -row);
  const bytes = [...probe.getImageData(0, 0, 1, 1).data];
  const colour = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  return list.classes.find((own) => `${own.colour}ff` === `#${colour}`)?.name;
}

// The pointer

stage.onpointerdown = (event) => {
  if (!viewer.picture || gesture) return;
  stage.setPointerCapture(event.pointerId);
  const draws = event.button === 0 && !holdsSpace;
  const points = draws && tool !== "click" ? [viewer.pointOf(event)] : null;
  // Keys still work during a drag, so it keeps the tool and the class with which it began.
  gesture = { draws, points, tool, name: list.chosen, last: event, distance: 0 };
};

stage.onpointermove = (event) => {
  if (!viewer.picture) return;
  const name = classAt(viewer.pointOf(event));
  $("#under").textContent = name ? `The model sees ${name} here.` : "";
  if (!gesture) return;
  const shift = [event.clientX - gesture.last.clientX, event.clientY - gesture.last.clientY];
  if (Math.hypot(...shift) < (gesture.distance && !gesture.points ? 1 : DRAG)) return;
  gesture.last = event;
  gesture.distance += Math.hypot(...shift);
  stage.classList.toggle("moving", !gesture.points);
  if (gesture.points) gesture.points.push(viewer.pointOf(event));
  else viewer.pan(...shift);
  viewer.redraw();
};

stage.onpointerup = stage.onpointercancel = async (event) => {
  const ended = gesture;
  gesture = null;
  stage.classList.remove("moving");
  viewer.redraw();
  if (!ended?.draws || !viewer.picture || (ended.distance && !ended.points)) return;
  if (event.type === "pointercancel") return;
  const points = ended.points ?? [viewer.pointOf(ended.last)];
  const picture = viewer.picture.number;
  [ring, $("#welcome").hidden] = [null, true];
  if (ended.tool === "eraser")
    return edit("erase", { picture, points, radius: ERASER / viewer.scale });
  if (!ended.name) return say("Add a class first.");
  const mark = { picture, name: ended.name, lines: [points] };
  unsaved.push(mark);
  await edit("draw", { picture, name: mark.name, points });
  unsaved = unsaved.filter((other) => other !== mark);
  viewer.redraw();
};

stage.oncontextmenu = (event) => event.preventDefault();

// Buttons and keys

function take(name) {
  tool = stage.className = name;
  for (const button of $("#tools").children) button.ariaPressed = button.id === name;
}

function showMasks(wanted) {
  showsMasks = $("#masks").ariaPressed = wanted;
  viewer.redraw();
}

async function travel(kind) {
  const changed = await edit(kind);
  // A change in one other picture would go unseen.
  if (changed?.length === 1 && changed[0] !== viewer.picture?.number) await open(changed[0]);
}

async function goToNext() {
  await edits;
  const { picture, box, point } = await ask("next", {});
  await open(picture, box);
  ring = viewer.centre = point;
  viewer.zoom(2);
  say("It is least sure here. Choose the right class, and click on the dot.");
}

const toggleHelp = () => $("#welcome").toggleAttribute("hidden");
const buttons = {
  earlier: ["a", () => open($("#pictures").selectedIndex - 1)],
  later: ["d", () => open($("#pictures").selectedIndex + 1)],
  click: ["c", () => take("click")],
  brush: ["b", () => take("brush")],
  eraser: ["e", () => take("eraser")],
  undo: ["", () => travel("undo")],
  redo: ["", () => travel("redo")],
  masks: ["h", () => showMasks(!showsMasks)],
  next: ["n", () => goToNext().catch(complain)],
  help: ["?", toggleHelp],
  begin: ["", toggleHelp],
  in: ["+", () => viewer.zoom(1.5)],
  out: ["-", () => viewer.zoom(1 / 1.5)],
  fit: ["f", () => viewer.picture && viewer.fit()],
};
const keys = new Map([
  ...Object.values(buttons),
  ["=", buttons.in[1]],
  ["arrowleft", () => viewer.pan(120, 0)],
  ["arrowright", () => viewer.pan(-120, 0)],
  ["arrowup", () => viewer.pan(0, 120)],
  ["arrowdown", () => viewer.pan(0, -120)],
]);
for (const [id, [, action]] of Object.entries(buttons)) $(`#${id}`).onclick = action;
$("#opacity").oninput = () => showMasks(true);
$("#pictures").onchange = (event) => {
  event.target.blur();
  open(event.target.selectedIndex);
};
// A button that kept the focus would be pressed again by the space bar.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();

document.onkeydown = (event) => {
  if (event.target.matches("input:not([type]), select") || $("dialog[open]") || event.altKey)
    return;
  const key = event.key.toLowerCase();
  const digit = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" && key !== "y") return;
    travel(key === "y" || event.shiftKey ? "redo" : "undo");
  } else if (key === " " && !event.target.matches("button")) {
    holdsSpace = true;
  } else if (keys.has(key) && !(key.startsWith("arrow") && event.target.matches("input"))) {
    keys.get(key)();
  } else if (digit) {
    list.choose(list.classes[(Number(digit) + 9) % 10]?.name ?? list.chosen);
    if (tool === "eraser") take("click");
  } else {
    return;
  }
  event.preventDefault();
};
document.onkeyup = window.onblur = (event) => {
  if (event.key === " " || event.type === "blur") holdsSpace = false;
};
window.onbeforeunload = (event) => {
  if (waiting) event.preventDefault();
};
$("#lost").oncancel = (event) => event.preventDefault();

for (const name of names) $("#pictures").add(new Option(name));
take("click");
showMasks(true);
const linked = location.hash.slice(1);
await open(linked in names && /^\d+$/.test(linked) ? Number(linked) : first);
await refresh();
$("#welcome").hidden = Boolean(state.labelled?.length);
setInterval(() => document.hidden || refresh(), POLLING);
