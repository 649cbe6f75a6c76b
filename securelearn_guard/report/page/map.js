const MAX_NAMED = 12; // of the discs: those of the classes that were hit hardest

/** The map of the rows. Flagged rows that the list's filters hide are drawn faint. */
class RowMap {
  constructor(section, { samples: { map: data }, classes }, rows, onPick) {
    section.hidden = false;
    this.canvas = section.querySelector("canvas");
    this.names = section.querySelector(".names");
    this.key = section.querySelector(".key");
    this.data = data;
    this.matches = () => true;
    const byIndex = new Map(rows.map((row) => [row.index, row]));
    this.flagged = data.flagged.map(([x, y], i) => ({ x, y, row: byIndex.get(data.indexes[i]) }));
    this.discs = data.classes.map(([name, x, y]) => ({ name, x, y }));
    this.named = this.discs.filter(({ name }) => this.discs.length <= MAX_NAMED || classes.slice(0, MAX_NAMED).includes(name));

    new ResizeObserver(() => requestAnimationFrame(() => (this.draw(), this.nameDiscs()))).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    this.canvas.onmousemove = (event) => {
      const row = this.rowAt(event);
      this.canvas.title = visible(row ? `${row.name}, labelled "${row.label}"` : this.discAt(event)?.name ?? "");
      this.canvas.style.cursor = row ? "pointer" : "";
    };
    this.canvas.onclick = (event) => this.rowAt(event) && onPick(this.rowAt(event));
  }

  filter(shown) {
    this.matches = (row) => shown.has(row);
    this.draw();
  }

  distance({ x, y }, { offsetX, offsetY }) {
    const [across, down] = this.pixel(x, y);
    return Math.hypot(across - offsetX, down - offsetY);
  }

  pixel(x, y) {
    const { left, top, width, height } = this.frame;
    return [left + x * width, top + y * height];
  }

  /** Sets `frame`, the part of the canvas that the rows lie in, and draws the discs. */
  background(pen, colour) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.frame = { left: 0, top: 0, width, height };
    pen.fillStyle = colour("--inset");
    for (const { x, y } of this.discs) this.dot(pen, x, y, this.data.radius * width);
  }

  dot(pen, x, y, radius) {
    pen.beginPath();
    pen.arc(...this.pixel(x, y), radius, 0, 2 * Math.PI);
    pen.fill();
  }

  rowAt(event) {
    const near = this.flagged.filter((point) => this.distance(point, event) < 8 && this.matches(point.row));
    return near.sort((a, b) => this.distance(a, event) - this.distance(b, event))[0]?.row;
  }

  discAt(event) {
    return this.discs.find((disc) => this.distance(disc, event) < this.data.radius * this.canvas.clientWidth);
  }

  /** Names go over their discs if all fit there whole. If not, numbers do, and a key gives the names. */
  nameDiscs() {
    const fits = this.place(this.named.map(({ name }) => name));
    if (!fits) this.place(this.named.map((_, i) => String(i + 1)));
    this.key.replaceChildren(...(fits ? [] : this.named.map(({ name }) => element("li", {}, labelText(name)))));
  }

  /** Whether the texts, once put over their discs, are within the map and clear of each other. */
  place(texts) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.names.replaceChildren(...texts.map((text) => element("bdi", {}, text)));
    const boxes = this.named.map(({ x, y }, i) => {
      const tag = this.names.children[i];
      tag.style.left = `${Math.max(Math.min(x * width - tag.offsetWidth / 2, width - tag.offsetWidth), 0)}px`;
      tag.style.top = `${y * height - this.data.radius * width - 0.8 * tag.offsetHeight}px`;
      return tag.getBoundingClientRect();
    });
    const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const widest = Math.max(4 * this.data.radius * width, 80); // a wider name could be taken for another disc's
    return boxes.every((box, i) => box.width <= Math.min(widest, width) && !boxes.slice(i + 1).some((other) => overlap(box, other)));
  }

  draw() {
    const { canvas, data } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(name);
    const size = Math.max(1.2, width / 330);

    const dots = (points, fill, alpha, radius) => {
      Object.assign(pen, { fillStyle: colour(fill), globalAlpha: alpha });
      for (const [x, y] of points) this.dot(pen, x, y, radius);
    };
    this.background(pen, colour);
    dots(data.trusted, "--neutral", 0.6, size);
    dots(data.reviewed, data.trusted.length ? "--accent" : "--neutral", 0.6, size);

    pen.fillStyle = colour("--fail");
    const reach = size * (this.flagged.length > 100 ? 1.6 : 2.2);
    for (const { x, y, row } of this.flagged) {
      pen.globalAlpha = this.matches(row) ? 0.85 : 0.1;
      pen.beginPath();
      const [across, down] = this.pixel(x, y);
      for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) pen.lineTo(across + dx * reach, down + dy * reach);
      pen.fill();
    }
  }
}
