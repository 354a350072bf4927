"use strict";
// The user's text only ever goes into the page as textContent.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const READABLE = 0.7;
const FAR = 0.5;
const FARTHEST_FOR_ARGUMENTS = 0.25; // Below this, the labels of neighbours cover each other.
const MARGIN = 0.96;
const PIN_HEIGHT = 14;
const ruler = Object.assign(element("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });
const widthOf = (label) => ruler.measureText(label).width + 10;

// A pane that shows one drawing, with pan and zoom.
// `pinsOf(ids)` gives the labels that stand for those boxes from afar, the most important first.
class Camera {
  constructor(pane, pinsOf, onChoice) {
    Object.assign(this, { pane, pinsOf, x: 0, y: 0, scale: 1, pins: element("div") });
    let dragged = 0;
    pane.addEventListener("pointerdown", () => (dragged = 0));
    pane.addEventListener("pointermove", (event) => {
      if (!event.buttons) return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.pan(event.movementX, event.movementY);
    });
    pane.addEventListener("click", (event) => {
      const box = event.target.closest(".node, .pin");
      if (box && dragged < 5) onChoice(box.dataset.box ?? box.id.split("_")[0]);
    });
    pane.addEventListener("wheel", (event) => {
      event.preventDefault();
      const frame = pane.getBoundingClientRect();
      if (!event.ctrlKey && !event.metaKey) this.pan(-event.deltaX, -event.deltaY);
      else this.zoom(Math.exp(-event.deltaY / 300), event.clientX - frame.x, event.clientY - frame.y);
    }, { passive: false });
  }

  show(drawing) {
    if (drawing === this.drawing) return;
    this.drawing = drawing;
    drawing.style.transform = "";
    this.pane.replaceChildren(drawing, this.pins);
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
  }

  zoom(factor, x = this.pane.clientWidth / 2, y = this.pane.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, 0.005), 4);
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
    this.drawPins();
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.pane;
    this.scale = Math.min(width / this.size.width, height / this.size.height, 1) * MARGIN;
    this.pan((width - this.size.width * this.scale) / 2 - this.x, (height - this.size.height * this.scale) / 2 - this.y);
    this.drawPins();
    this.isFitted = true;
  }

  // It moves only if the box, or one of the `others` that can share the pane with it, is out of
  // sight; or if `closely` and the box is too small to read.
  reveal(id, closely, others = []) {
    if (!this.boxes.has(id)) return;
    let area = this.areaOf([id]);
    for (const other of others.filter((each) => this.boxes.has(each))) {
      const wider = this.areaOf([...area.ids, other]);
      if (wider.scale >= Math.min(closely ? Infinity : this.scale, FARTHEST_FOR_ARGUMENTS)) area = wider;
    }
    const wanted = Math.min(closely && this.scale < FAR ? READABLE : this.scale, area.ids.length > 1 ? area.scale : Infinity);
    const isZoomed = wanted !== this.scale;
    if (isZoomed) this.zoom(wanted / this.scale);
    const dx = this.pane.clientWidth / 2 - (this.x + area.x * this.scale);
    const dy = this.pane.clientHeight / 2 - (this.y + area.y * this.scale);
    const isInSight = Math.abs(dx) * 2 + area.width * this.scale <= this.pane.clientWidth
      && Math.abs(dy) * 2 + area.height * this.scale <= this.pane.clientHeight;
    if (isZoomed || !isInSight) this.pan(dx, dy);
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
    const isFree = (pin, label) => near(pin.y).every((other) => other === pin || !other.label
      || Math.abs(other.y - pin.y) >= PIN_HEIGHT || Math.abs(other.x - pin.x) * 2 >= widthOf(label) + other.width);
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
    this.pins.replaceChildren(...stacked.map((pin) => {
      const made = element("div", { className: `pin ${pin.classes}`, title: pin.longer[0] }, pin.label);
      made.dataset.box = pin.id;
      Object.assign(made.style, { left: `${pin.x}px`, top: `${pin.y}px` });
      if (!pin.label) made.replaceChildren();
      return made;
    }));
  }
}
