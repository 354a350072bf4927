"use strict";
// The user's text only ever goes into the page as textContent.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const READABLE = 0.7; // Here a box's title is 12 pixels high.
const FAR = 0.5;
const MARGIN = 0.96;
const PIN_HEIGHT = 14;
const ruler = Object.assign(element("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });
const widthOf = (label) => ruler.measureText(label).width + 10;
const overlap = (a, b) => Math.abs(a.y - b.y) < PIN_HEIGHT && Math.abs(a.x - b.x) * 2 < a.width + b.width;

function pinElement(pin) {
  const made = element("div", { className: `pin ${pin.classes}`, title: pin.longer[0], textContent: pin.label });
  made.dataset.box = pin.id;
  Object.assign(made.style, { left: `${pin.x}px`, top: `${pin.y}px` });
  return made;
}

const rectangle = (left, top, right, bottom) => new DOMRect(left, top, right - left, bottom - top);
const middleOf = (area) => ({ x: area.x + area.width / 2, y: area.y + area.height / 2 });
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// What a pane shows of a node: its own rectangle, widened by each neighbour's that `room` still holds.
// The nearest user goes first, then the arguments, and then the other users.
function areaAround(own, users, args, room) {
  const union = (a, b) => rectangle(Math.min(a.left, b.left), Math.min(a.top, b.top), Math.max(a.right, b.right), Math.max(a.bottom, b.bottom));
  const share = (area) => Math.max(area.width / room.width, area.height / room.height);
  const [nearest, ...others] = users.toSorted((a, b) => share(union(own, a)) - share(union(own, b)));
  let area = own;
  for (const other of [nearest, ...args, ...others].filter(Boolean)) {
    if (share(union(area, other)) <= MARGIN) area = union(area, other);
  }
  return area;
}

// A pane that shows one drawing. Its view follows from its subject, its size and the user's scale.
// A pan or a fit is a look around, which lasts until the next `frame`.
// `pinsOf(ids)` gives the labels that stand for those boxes from afar, the most important first.
class Camera {
  static active = null; // The one that the keys and buttons zoom.
  subject = { id: null, users: [], args: [] }; // A box and its neighbours.
  userScale = null;
  isPanned = false;
  pins = element("div");
  signposts = element("div");

  constructor(pane, pinsOf, onClick) {
    Object.assign(this, { pane, pinsOf });
    let dragged = 0;
    pane.addEventListener("pointerdown", () => {
      Camera.active = this;
      dragged = 0;
    });
    pane.addEventListener("pointermove", (event) => {
      if (!event.buttons) return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.pan(event.movementX, event.movementY);
    });
    pane.addEventListener("click", (event) => {
      const box = event.target.closest(".node, .pin");
      if (box && dragged < 5) onClick(box.dataset.box ?? box.id.split("_")[0], this);
    });
    pane.addEventListener("wheel", (event) => {
      event.preventDefault();
      Camera.active = this;
      if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX, -event.deltaY);
      const corner = pane.getBoundingClientRect();
      this.isPanned = true;
      this.zoom(Math.exp(-event.deltaY / 300), event.clientX - corner.x, event.clientY - corner.y);
    }, { passive: false });
  }

  // The boxes are measured without their borders, whose width changes with what is chosen.
  show(drawing) {
    if (drawing === this.drawing) return;
    this.drawing = drawing;
    drawing.style.transform = "";
    this.pane.replaceChildren(drawing, this.pins, this.signposts);
    this.size = drawing.getBoundingClientRect();
    this.boxes = new Map([...drawing.querySelectorAll(".node")].map((node) => {
      const [{ x, y, width, height }, { a: unit, e: left, f: top }] = [node.getBBox(), node.getCTM()];
      return [node.id, new DOMRect(left + x * unit, top + y * unit, width * unit, height * unit)];
    }));
  }

  // The subject goes to the middle, unless that leaves one side empty while the other is cut off.
  // Without a scale of the user's, the drawing is whole if it is readable so, or if there is no subject.
  frame({ id, users, args } = this.subject) {
    const { clientWidth: width, clientHeight: height } = this.pane;
    const fitting = (area) => Math.min(width / area.width, height / area.height, 1) * MARGIN;
    const own = this.boxes.get(id) ?? new DOMRect(0, 0, this.size.width, this.size.height);
    const scale = this.userScale ?? clamp(READABLE, fitting(this.size), fitting(own));
    const boxesOf = (ids) => ids.map((each) => this.boxes.get(each)).filter(Boolean);
    const middle = middleOf(areaAround(own, boxesOf(users), boxesOf(args), { width: width / scale, height: height / scale }));
    const start = (room, at, size) => {
      const spare = room - size * scale;
      return spare > 0 ? spare / 2 : clamp(room / 2 - at * scale, spare - PIN_HEIGHT, PIN_HEIGHT);
    };
    this.isPanned = false;
    this.moveTo(start(width, middle.x, this.size.width), start(height, middle.y, this.size.height), scale);
    this.drawPins();
  }

  moveTo(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.drawing.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    this.pins.style.transform = `translate(${x}px, ${y}px)`;
    this.drawSignposts();
  }

  pan(dx, dy) {
    this.isPanned = true;
    this.moveTo(this.x + dx, this.y + dy, this.scale);
  }

  // A scale that the user has set stays until the next fit. After a pan, the point `x, y` stays too.
  zoom(factor, x = this.pane.clientWidth / 2, y = this.pane.clientHeight / 2) {
    this.userScale = clamp(this.scale * factor, 0.005, 4);
    if (!this.isPanned) return this.frame();
    const growth = this.userScale / this.scale - 1;
    this.moveTo(this.x + (this.x - x) * growth, this.y + (this.y - y) * growth, this.userScale);
    this.drawPins();
  }

  fit() {
    this.userScale = null;
    if (this.pane.clientHeight) this.frame({ id: null, users: [], args: [] });
  }

  // A neighbour that is out of sight gets a pin at the edge of the pane, on its side.
  drawSignposts() {
    const { clientWidth: width, clientHeight: height } = this.pane;
    const placeOf = (id) => {
      const { x, y } = middleOf(this.boxes.get(id));
      return [this.x + x * this.scale, this.y + y * this.scale];
    };
    const isBeyond = ([x, y]) => x < 0 || x > width || y < 0 || y > height;
    const neighbours = new Set([...this.subject.args, ...this.subject.users]);
    const placed = [];
    for (const pin of this.pinsOf([...neighbours].filter((id) => this.boxes.has(id) && isBeyond(placeOf(id))))) {
      const [x, y] = placeOf(pin.id);
      const label = `${y < 0 ? "↑" : y > height ? "↓" : x < 0 ? "←" : "→"} ${pin.short}`;
      const within = (at, margin, room) => clamp(at, margin, room - margin);
      const place = { ...pin, label, width: widthOf(label), x: within(x, widthOf(label), width), y: within(y, PIN_HEIGHT, height) };
      while (placed.some((other) => overlap(place, other))) place.y += y < height / 2 ? PIN_HEIGHT + 2 : -PIN_HEIGHT - 2;
      placed.push(place);
    }
    this.signposts.replaceChildren(...placed.map((pin) => pinElement({ ...pin, classes: `${pin.classes} signpost` })));
  }

  // Each pin takes the longest of its labels that covers no pin before it.
  drawPins() {
    const isFar = this.scale < FAR;
    this.drawing.classList.toggle("far", isFar);
    this.drawing.style.setProperty("--scale", this.scale);
    const pins = isFar ? this.pinsOf([...this.boxes.keys()]) : [];
    const rows = new Map();
    const near = (y) => [-1, 0, 1].flatMap((step) => rows.get(Math.round(y / PIN_HEIGHT) + step) ?? []);
    const isFree = (pin, label) => near(pin.y).every((other) => other === pin || !other.label || !overlap({ ...pin, width: widthOf(label) }, other));
    const setLabel = (pin, label) => Object.assign(pin, { label, width: widthOf(label) });
    for (const pin of pins) {
      const { x, y } = middleOf(this.boxes.get(pin.id));
      Object.assign(pin, { x: x * this.scale, y: y * this.scale });
      setLabel(pin, isFree(pin, pin.short) ? pin.short : pin.least);
      const row = Math.round(pin.y / PIN_HEIGHT);
      rows.set(row, [...(rows.get(row) ?? []), pin]);
    }
    for (const pin of pins.filter((each) => each.label === each.short)) {
      setLabel(pin, pin.longer.find((label) => isFree(pin, label)) ?? pin.short);
    }
    const stacked = [...pins].reverse().sort((a, b) => Boolean(a.label) - Boolean(b.label));
    this.pins.replaceChildren(...stacked.map(pinElement));
  }
}
