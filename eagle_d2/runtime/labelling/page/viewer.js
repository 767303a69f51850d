// A picture of any size on a canvas. Points are [x, y], and boxes [top, left, bottom, right].

import { ask, coalesced } from "./common.js";

const MOST_SQUARES = 80;
const MOST_SCALE = 12;

export class Viewer {
  picture = null; // {number, width, height}
  scale = 1; // of the screen's pixels for one of the picture's
  centre = [0, 0];
  #squares = new Map(); // by address; null if it could not be had
  #isDirty = false;

  /** `paint` adds to each frame, and `moved` hears of every change of the view. */
  constructor(canvas, side, paint, moved) {
    Object.assign(this, { canvas, side, paint, moved });
    new ResizeObserver(() => this.#changed()).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      // A pinch comes as a wheel with Ctrl, in much smaller steps.
      const steps = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
      this.zoom(2 ** (-Math.max(-150, Math.min(steps, 150)) / 350), this.pointOf(event));
    });
  }

  get #extent() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  /** The part of the picture that shows. */
  get box() {
    const [left, top] = this.#toPicture([0, 0]).map((edge) => Math.max(Math.floor(edge), 0));
    const [right, bottom] = this.#toPicture(this.#extent).map(Math.ceil);
    return [top, left, Math.min(bottom, this.picture.height), Math.min(right, this.picture.width)];
  }

  pointOf(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return this.#toPicture([event.clientX - left, event.clientY - top]);
  }

  toScreen(point) {
    return point.map((at, axis) => (at - this.centre[axis]) * this.scale + this.#extent[axis] / 2);
  }

  #toPicture(point) {
    return point.map((at, axis) => (at - this.#extent[axis] / 2) / this.scale + this.centre[axis]);
  }

  fit([top, left, bottom, right] = [0, 0, this.picture.height, this.picture.width]) {
    this.scale = Math.min(this.#fitting(right - left, bottom - top), MOST_SCALE);
    this.centre = [(left + right) / 2, (top + bottom) / 2];
    this.#changed();
  }

  #fitting(width, height) {
    return Math.min(this.#extent[0] / width, this.#extent[1] / height);
  }

  zoom(factor, around = this.centre) {
    if (!this.picture) return;
    const least = this.#fitting(this.picture.width, this.picture.height) * 0.8;
    const scale = Math.min(Math.max(this.scale * factor, least), MOST_SCALE);
    const ratio = this.scale / scale;
    this.centre = this.centre.map((at, axis) => around[axis] + (at - around[axis]) * ratio);
    this.scale = scale;
    this.#changed();
  }

  /** By that many pixels of the screen. */
  pan(...shift) {
    this.centre = this.centre.map((at, axis) => at - shift[axis] / this.scale);
    this.#changed();
  }

  #changed() {
    if (this.picture) {
      const limits = [this.picture.width, this.picture.height];
      this.centre = this.centre.map((at, axis) => Math.min(Math.max(at, 0), limits[axis]));
      this.#load();
      this.moved();
    }
    this.redraw();
  }

  redraw() {
    if (this.#isDirty) return;
    this.#isDirty = true;
    requestAnimationFrame(() => {
      this.#isDirty = false;
      const [width, height] = this.#extent.map((length) => length * devicePixelRatio);
      const context = Object.assign(this.canvas, { width, height }).getContext("2d");
      if (!this.picture) return;
      context.scale(devicePixelRatio, devicePixelRatio);
      // Whatever is at hand of other levels shows until the right squares have come.
      for (const offset of [4, 3, 2, 1, -1, 0]) {
        for (const { address, box } of this.#squaresAt(this.#level + offset)) {
          const image = this.#squares.get(address);
          if (image) this.drawImage(context, image, box);
        }
      }
      this.paint(context);
    });
  }

  drawImage(context, image, [top, left, bottom, right]) {
    // On whole pixels, or seams would show between the squares.
    const [x, y] = this.toScreen([left, top]).map(Math.round);
    const [farX, farY] = this.toScreen([right, bottom]).map(Math.round);
    context.drawImage(image, x, y, farX - x, farY - y);
  }

  get #level() {
    return Math.max(Math.floor(0.3 - Math.log2(this.scale * devicePixelRatio)), 0);
  }

  *#squaresAt(level) {
    const { number, width, height } = this.picture;
    const [top, left, bottom, right] = this.box;
    const side = this.side * 2 ** level;
    for (let row = Math.floor(top / side); level >= 0 && row * side < bottom; row++) {
      for (let column = Math.floor(left / side); column * side < right; column++) {
        const [y, x] = [row * side, column * side];
        const box = [y, x, Math.min(y + side, height), Math.min(x + side, width)];
        yield { address: `pictures/${number}/${level}/${row}/${column}`, box };
      }
    }
  }

  // One at a time, as a browser has few connections and the labels must get through.
  #load = coalesced(async () => {
    if (!this.picture) return;
    const wanted = [...this.#squaresAt(this.#level)].map((square) => square.address);
    const address = wanted.find((at) => !this.#squares.has(at));
    if (!address) return;
    for (const old of this.#squares.keys()) {
      if (this.#squares.size >= MOST_SQUARES && !wanted.includes(old)) this.#squares.delete(old);
    }
    this.#load();
    this.#squares.set(address, null);
    this.#squares.set(address, await ask(address));
    this.redraw();
  });
}
