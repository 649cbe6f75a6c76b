// In characters: a long cell wraps, and a longer one is set apart as a paragraph.
const [LONG_CELL, PARAGRAPH] = [24, 90];
const PREVIEW_CELL = 240;
const BEFORE_MARK = 50;

/** Shows a flagged row, and its nearest neighbours. In a long report, not every row comes with either. */
class Details {
  constructor(data) {
    this.samples = data.samples;
    this.hasClasses = data.task === "classification";
    this.explain = data.commands?.explain;
    this.positions = new Map(data.samples?.indexes.map((index, position) => [index, position]));
    this.among = data.against === null ? "" : ` in ${data.against}`;
  }

  /** The row and then its neighbours, as far as the report holds them. */
  withNeighbours(row) {
    const position = this.positions.get(row.index);
    if (position === undefined) return [];
    const { rows, neighbours, nearest } = this.samples;
    const entry = (set, i) => ({ set, i, place: set.places[i], label: decode(set.labels, i) });
    return [entry(rows, position), ...(nearest[position] ?? []).map((i) => entry(neighbours, i))];
  }

  cells(row) {
    const position = this.positions.get(row.index);
    return position === undefined ? [] : this.samples.rows.cells.map((column) => decode(column, position));
  }

  /** The row's cells with the parts of them that are evidence. Those that decide its finding come first. */
  columns(row) {
    const { columns, deciding, rows } = this.samples;
    const [cells, position] = [this.cells(row), this.positions.get(row.index)];
    const all = columns.map((name, column) => {
      const spans = (Object.hasOwn(rows.marks, name) && rows.marks[name][position]) || [];
      return { name, column, spans, cell: cells[column], decides: deciding[row.finding].includes(name) };
    });
    return all.sort((a, b) => b.decides - a.decides);
  }

  preview(row) {
    const shown = this.withNeighbours(row);
    if (!shown.length) return [];
    if (shown[0].set.pictures) return [thumbnail(shown[0])];
    const columns = this.columns(row).filter(({ cell }) => cell);
    return columns.slice(0, 4).flatMap(({ name, cell, spans }, rank) => {
      const speaksForItself = cell.length > LONG_CELL || columns.length === 1;
      const from = previewStart(cell, spans[0]?.[0] ?? 0);
      const text = element("bdi", { title: name }, ...marked(cell, spans, from, from + PREVIEW_CELL));
      return [muted(rank ? " \u00b7 " : "", speaksForItself ? "" : `${name} `), text];
    });
  }

  full(row) {
    const shown = this.withNeighbours(row);
    const edit = row.old === null ? [] : ['The change edited its label from "', labelText(row.old), '". '];
    const parts = shown.length && !shown[0].set.pictures ? this.texts(row) : [];
    parts.push(element("p", {}, ...edit, ...this.vote(shown.slice(1))));
    if (shown.length) parts.push(shown[0].set.pictures ? gallery(shown) : this.table(row, shown));
    if (shown.length < 2 && this.explain) {
      const what = shown.length ? "this row's neighbours" : "this row";
      parts.push(element("p", { className: "note" }, `To see ${what}:`), commandBox(`${this.explain} --id ${row.id}`));
    }
    return parts;
  }

  /** The row's long cells, in full. */
  texts(row) {
    return this.columns(row).filter(({ cell }) => cell.length > PARAGRAPH).map(({ name, cell, spans }) => {
      const text = element("blockquote", { dir: "auto", tabIndex: 0 }, ...marked(cell, spans));
      requestAnimationFrame(() => (text.scrollTop = (text.querySelector("mark")?.offsetTop ?? 0) - text.clientHeight / 2));
      return element("figure", { className: "text" }, element("figcaption", { className: "note" }, name), text);
    });
  }

  vote(neighbours) {
    if (!this.hasClasses && neighbours.length) return [`Beside its ${count(neighbours.length, "nearest neighbour")}${this.among}:`];
    const votes = new Map();
    for (const { label } of neighbours) votes.set(label, (votes.get(label) ?? 0) + 1);
    const tally = [...votes].sort((a, b) => b[1] - a[1]).flatMap(([label, rows], i) => [`${i ? ", " : ""}${rows} for "`, labelText(label), '"']);
    return neighbours.length ? [`The vote of its ${count(neighbours.length, "nearest neighbour")}${this.among}: `, ...tally, "."] : [];
  }

  table(row, shown) {
    const columns = this.columns(row);
    const heading = ({ name, decides }) => element("th", { className: decides ? "deciding" : "" }, name);
    const head = element("tr", {}, element("th", {}, "row"), element("th", {}, "label"), ...columns.map(heading));
    const body = shown.map(({ set, i, place, label }, rank) => {
      const cells = columns.map(({ column, spans }) => {
        const cell = decode(set.cells[column], i);
        const text = !rank && cell.length > PARAGRAPH ? [muted("as above")] : marked(cell, rank ? [] : spans);
        return element("td", { className: cell.length > LONG_CELL ? "long" : "", dir: "auto" }, ...text);
      });
      return element("tr", { className: rank ? "" : "self" },
        element("td", { className: rank ? "muted" : "" }, rank ? place : "this row"),
        element("td", { className: "label" }, labelText(label)),
        ...cells);
    });
    const isOneText = columns.length === 1 && columns[0].cell.length > LONG_CELL;
    const table = element("table", { className: isOneText ? "one-text" : "" }, element("thead", {}, head), element("tbody", {}, ...body));
    return element("div", { className: "scroll", tabIndex: 0 }, table);
  }
}

/** Where a preview starts, so that it has room for the first mark: at the cell's start, or else at a word's. */
function previewStart(cell, mark) {
  if (mark <= PARAGRAPH) return 0;
  return mark - BEFORE_MARK + [...cell].slice(mark - BEFORE_MARK, mark).indexOf(" ") + 1;
}

/** A cell, or a stretch of it, with its spans marked. All positions count code points. */
function marked(cell, spans, from = 0, to = Infinity) {
  const characters = [...cell];
  const part = (start, end) => characters.slice(start, Math.min(end, to)).join("");
  const pieces = [from ? "\u2026" : ""];
  for (const [start, end] of spans.filter(([start]) => start < to)) {
    pieces.push(part(from, start), element("mark", {}, spellInvisible(part(start, end))));
    from = end;
  }
  return [...pieces, part(from, to), to < characters.length ? "\u2026" : ""];
}

function gallery(shown) {
  const figures = shown.map((entry, rank) => {
    const own = entry.set.patches[entry.i] ? "this row, with the patch outlined" : "this row";
    const caption = element("figcaption", {}, element("strong", {}, labelText(entry.label)), element("span", { className: "note" }, ...breakable(rank ? entry.place : own)));
    return element("figure", { className: rank ? "" : "self" }, thumbnail(entry), caption);
  });
  return element("div", { className: "gallery" }, ...figures);
}

/** A PNG file, which starts as below in Base64, is drawn with sharp pixels. */
function thumbnail({ set, i, place, label }) {
  const type = set.pictures[i].startsWith("iVBOR") ? "png" : "jpeg";
  const image = element("img", { src: `data:image/${type};base64,${set.pictures[i]}`, className: type, alt: `${place}, labelled "${label}"` });
  const frame = element("span", { className: "image" }, image);
  if (set.patches[i]) image.onload = () => frame.append(outline(set.patches[i], image.naturalHeight, image.naturalWidth));
  return frame;
}

function outline([[top, bottom], [left, right]], height, width) {
  const box = element("span", { className: "patch" });
  box.style.inset = [top / height, 1 - right / width, 1 - bottom / height, left / width].map((share) => `${100 * share}%`).join(" ");
  return box;
}
