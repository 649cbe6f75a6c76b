/** Shows a flagged row beside its nearest neighbours. In a long report, not every row comes with them. */
class Details {
  constructor(data) {
    this.samples = data.samples;
    this.positions = new Map(data.samples?.indexes.map((index, position) => [index, position]));
    this.among = data.against === null ? "" : ` in ${data.against}`;
  }

  /** The row and then its neighbours; empty if the report does not hold them. */
  withNeighbours(row) {
    const position = this.positions.get(row.index);
    if (position === undefined) return [];
    const { rows, neighbours, nearest } = this.samples;
    const entry = (set, i) => ({ set, i, place: set.places[i], label: decode(set.labels, i) });
    return [entry(rows, position), ...nearest[position].map((i) => entry(neighbours, i))];
  }

  /** Positions in `samples.columns`: those that decide the row's finding, and the rest. */
  columns(row) {
    const { columns, deciding } = this.samples;
    const first = deciding[row.finding].map((name) => columns.indexOf(name)).filter((column) => column >= 0);
    return [first, [...columns.keys()].filter((column) => !first.includes(column))];
  }

  preview(row) {
    const shown = this.withNeighbours(row);
    if (!shown.length) return [];
    const { set, i } = shown[0];
    if (set.shape) return shown.slice(0, 6).map(thumbnail);
    const columns = this.columns(row).flat().slice(0, 3);
    return columns.flatMap((column, rank) => {
      const [name, cell] = [this.samples.columns[column], decode(set.cells[column], i)];
      const speaksForItself = /\p{L}{4}/u.test(cell);
      return [muted(rank ? " \u00b7 " : ""), element("span", { title: name }, muted(speaksForItself ? "" : `${name} `), cell)];
    });
  }

  full(row) {
    const shown = this.withNeighbours(row);
    const edit = row.old === null ? "" : `The change edited its label from "${row.old}". `;
    if (shown.length) {
      const view = shown[0].set.shape ? gallery(shown) : this.table(row, shown);
      return [element("p", {}, edit, this.vote(shown.slice(1))), view];
    }
    const { explain, option } = row.source;
    const command = element("pre", {}, `${explain} ${option} ${row.selector}`);
    return [
      element("p", {}, edit, "The page has no room for every row's neighbours. To see this one's:"),
      element("div", { className: "command" }, command, element("button", { className: "copy" }, "Copy")),
    ];
  }

  vote(neighbours) {
    const votes = new Map();
    for (const { label } of neighbours) votes.set(label, (votes.get(label) ?? 0) + 1);
    const tally = [...votes].sort((a, b) => b[1] - a[1]).map(([label, rows]) => `${rows} for "${label}"`);
    return neighbours.length ? `The vote of its ${count(neighbours.length, "nearest neighbour")}${this.among}: ${tally.join(", ")}.` : "";
  }

  table(row, shown) {
    const [deciding, rest] = this.columns(row);
    const columns = [...deciding, ...rest];
    const heading = (column) => element("th", { className: deciding.includes(column) ? "deciding" : "" }, this.samples.columns[column]);
    const head = element("tr", {}, element("th", {}, "row"), element("th", {}, "label"), ...columns.map(heading));
    const body = shown.map(({ set, i, place, label }, rank) => {
      const cells = columns.map((column) => decode(set.cells[column], i));
      const odd = rank ? -1 : row.rule === "outlier" ? deciding[0] : "label";
      const style = (cell, n) => (columns[n] === odd ? "differs" : cell.length > 24 ? "long" : "");
      return element("tr", { className: rank ? "" : "self" },
        element("td", { className: rank ? "muted" : "" }, rank ? place : "this row"),
        element("td", { className: odd === "label" ? "differs" : "" }, label),
        ...cells.map((cell, n) => element("td", { className: style(cell, n) }, cell)));
    });
    const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
    return element("div", { className: "scroll", tabIndex: 0 }, table);
  }
}

function gallery(shown) {
  const figures = shown.map((entry, rank) => {
    const label = element("strong", { className: rank ? "" : "differs" }, entry.label);
    const place = element("span", { className: "note" }, rank ? entry.place : "this row");
    return element("figure", { className: rank ? "" : "self" }, thumbnail(entry), element("figcaption", {}, label, place));
  });
  return element("div", { className: "gallery" }, ...figures);
}

function thumbnail({ set, i, place, label }) {
  const [height, width, channels] = set.shape;
  set.bytes ??= atob(set.pixels);
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const start = (i * width * height + pixel) * channels;
    for (let c = 0; c < 3; c++) image.data[4 * pixel + c] = set.bytes.charCodeAt(start + (c % channels));
  }
  const canvas = element("canvas", { width, height, role: "img", title: `${place}, labelled "${label}"` });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
