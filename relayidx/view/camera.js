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

// A pane that shows one drawing, with pan and zoom.
// `pinsOf(ids)` gives the labels that stand for those boxes from afar, the most important first.
class Camera {
  static active = null; // The one that the keys and buttons zoom.

  constructor(pane, pinsOf, onClick) {
    Object.assign(this, { pane, pinsOf, x: 0, y: 0, scale: 1, neighbours: [], pins: element("div"), signposts: element("div") });
    let dragged = 0;
    pane.addEventListener("pointerdown", () => (dragged = 0));
    pane.addEventListener("pointermove", (event) => {
      if (!event.buttons) return;
      Camera.active = this;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.pan(event.movementX, event.movementY);
    });
    pane.addEventListener("click", (event) => {
      const box = event.target.closest(".node, .pin");
      if (box && dragged < 5) onClick(box.dataset.box ?? box.id.split("_")[0], event, this);
    });
    pane.addEventListener("wheel", (event) => {
      event.preventDefault();
      Camera.active = this;
      const frame = pane.getBoundingClientRect();
      if (!event.ctrlKey && !event.metaKey) this.pan(-event.deltaX, -event.deltaY);
      else this.zoom(Math.exp(-event.deltaY / 300), event.clientX - frame.x, event.clientY - frame.y);
    }, { passive: false });
  }

  show(drawing) {
    if (drawing === this.drawing) return;
    this.drawing = drawing;
    drawing.style.transform = "";
    this.pane.replaceChildren(drawing, this.pins, this.signposts);
    const whole = (this.size = drawing.getBoundingClientRect());
    this.boxes = new Map([...drawing.querySelectorAll(".node")].map((node) => {
      const { x, y, width, height } = node.getBoundingClientRect();
      return [node.id, { x: x - whole.x + width / 2, y: y - whole.y + height / 2, width, height }];
    }));
    this.fit();
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.isFitted = false;
    this.drawing.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    this.pins.style.transform = `translate(${this.x}px, ${this.y}px)`;
    this.drawSignposts();
  }

  // A scale that the user has set stays until the next fit.
  zoom(factor, x = this.pane.clientWidth / 2, y = this.pane.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, 0.005), 4);
    const growth = scale / this.scale - 1;
    this.view = { scale, x: this.x + (this.x - x) * growth, y: this.y + (this.y - y) * growth, isScaleSet: true };
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.pane;
    const scale = Math.min(width / this.size.width, height / this.size.height, 1) * MARGIN;
    this.view = { scale, x: (width - this.size.width * scale) / 2, y: (height - this.size.height * scale) / 2, isFitted: true };
  }

  get view() {
    const { x, y, scale, isFitted, isScaleSet } = this;
    return { x, y, scale, isFitted, isScaleSet };
  }

  set view({ x, y, scale, isFitted = false, isScaleSet = false }) {
    this.scale = scale;
    this.pan(x - this.x, y - this.y);
    Object.assign(this, { isFitted, isScaleSet });
    this.drawPins();
  }

  // Make a change to the page's layout, after which the drawing is still where it was on the screen.
  holdStill(change) {
    const before = this.pane.getBoundingClientRect().top;
    change();
    this.pan(0, before - this.pane.getBoundingClientRect().top);
  }

  // Bring a box into sight, with those of its neighbours that fit at a readable scale. It moves
  // only if one of them is out of sight, or if `closely` and they are too small to read.
  reveal(id, closely) {
    if (!this.boxes.has(id)) return;
    const isFree = closely && !this.isScaleSet;
    const least = isFree ? READABLE : this.scale;
    let area = this.areaOf([id]);
    for (const other of this.neighbours.filter((each) => this.boxes.has(each))) {
      const wider = this.areaOf([...area.ids, other]);
      if (wider.scale >= least) area = wider;
    }
    const scale = Math.max(Math.min(this.scale, area.scale), least);
    if (scale === this.scale && this.isInSight(area)) return;
    // The area goes to the middle, unless that leaves one side empty while the other is cut off.
    const start = (room, middle, size) => {
      const spare = room - size * scale;
      return spare > 0 ? spare / 2 : Math.min(Math.max(room / 2 - middle * scale, spare - PIN_HEIGHT), PIN_HEIGHT);
    };
    const [x, y] = [start(this.pane.clientWidth, area.x, this.size.width), start(this.pane.clientHeight, area.y, this.size.height)];
    this.view = { scale, x, y, isScaleSet: this.isScaleSet };
  }

  // Where the first of these boxes that is in sight lies in the pane; nothing if none is.
  placeOf(ids) {
    const box = ids.map((id) => this.boxes.get(id)).find((each) => each && this.isInSight(each));
    return box ? [this.x + box.x * this.scale, this.y + box.y * this.scale] : [];
  }

  isInSight({ x, y, width, height }) {
    const fits = (centre, size, room) => Math.abs(2 * centre - room) + size * this.scale <= room;
    return fits(this.x + x * this.scale, width, this.pane.clientWidth) && fits(this.y + y * this.scale, height, this.pane.clientHeight);
  }

  // A neighbour that is out of sight gets a pin at the edge of the pane, on its side.
  drawSignposts() {
    const { clientWidth: width, clientHeight: height } = this.pane;
    const isBeyond = (id) => this.boxes?.has(id) && !this.isInSight({ ...this.boxes.get(id), width: 0, height: 0 });
    const placed = [];
    for (const pin of this.pinsOf(this.neighbours.filter(isBeyond))) {
      const box = this.boxes.get(pin.id);
      const [x, y] = [this.x + box.x * this.scale, this.y + box.y * this.scale];
      const label = `${y < 0 ? "↑" : y > height ? "↓" : x < 0 ? "←" : "→"} ${pin.short}`;
      const within = (at, margin, room) => Math.min(Math.max(at, margin), room - margin);
      const place = { ...pin, label, width: widthOf(label), x: within(x, widthOf(label), width), y: within(y, PIN_HEIGHT, height) };
      while (placed.some((other) => overlap(place, other))) place.y += y < height / 2 ? PIN_HEIGHT + 2 : -PIN_HEIGHT - 2;
      placed.push(place);
    }
    this.signposts.replaceChildren(...placed.map((pin) => pinElement({ ...pin, classes: `${pin.classes} signpost` })));
  }

  // The rectangle around some boxes, and the largest scale at which the pane holds it.
  areaOf(ids) {
    const [[x, width], [y, height]] = [["x", "width"], ["y", "height"]].map(([at, size]) => {
      const ends = ids.map((id) => this.boxes.get(id)).flatMap((box) => [box[at] - box[size] / 2, box[at] + box[size] / 2]);
      return [(Math.min(...ends) + Math.max(...ends)) / 2, Math.max(...ends) - Math.min(...ends)];
    });
    return { ids, x, y, width, height, scale: Math.min(this.pane.clientWidth / width, this.pane.clientHeight / height) * MARGIN };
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
      const box = this.boxes.get(pin.id);
      Object.assign(pin, { x: box.x * this.scale, y: box.y * this.scale });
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
