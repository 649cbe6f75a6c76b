const PAGE_SIZE = 20;
const SHORT_LABEL = 11; // characters, up to which a row's choices fit on one line
const collator = new Intl.Collator("en", { numeric: true });
const byText = (key) => (a, b) => (a[key] === b[key] ? 0 : collator.compare(a[key] ?? "", b[key] ?? ""));
const ORDERS = {
  worst: () => 0,
  unsure: (a, b) => a.score - b.score,
  file: (a, b) => a.index - b.index,
  label: byText("label"),
  alike: byText("alike"),
};
// What a key, or a button for many rows, chooses for a row. Undefined leaves it undecided.
const ACTIONS = { keep: (row) => row.label || undefined, relabel: (row) => row.offered, drop: () => DROP };
const KEYS = { k: "keep", r: "relabel", d: "drop" };

/** The flagged rows with their choices, a page at a time, so that their number does not matter. */
class RowList {
  constructor(section, data, rows) {
    section.hidden = false;
    this.find = (selector) => section.querySelector(selector);
    this.rows = rows;
    this.hasClasses = data.task === "classification";
    this.classes = [...data.classes].sort(collator.compare);
    this.open = new Set([rows[0]]);
    this.details = new Details(data);
    this.choices = new Choices(data, rows, () => this.drawChoices());
    this.panel = new SheetPanel(this.find(".sheet"), data, this.choices);
    this.onFilter = () => {};

    this.form = this.find("form");
    const { finding, label, source } = this.form.elements;
    data.findings.forEach(({ rule, summary }, value) => finding.add(element("option", { value }, `${rule}: ${summary}`)));
    const hit = new Set(rows.flatMap((row) => row.disputed));
    this.classes.forEach((name, value) => hit.has(name) && label.add(element("option", { value }, name)));
    this.sources = data.sources;
    this.sources.forEach((name, value) => source.add(element("option", { value }, name || "no source")));
    [label.hidden, source.hidden] = [!this.classes.length, !this.sources.length];
    section.classList.toggle("long-labels", rows.some((row) => [row.label, row.alike].some((name) => name?.length > SHORT_LABEL)));
    this.form.oninput = () => this.filter();
    this.form.onsubmit = () => false;
    this.find(".previous").onclick = () => this.turn(-1);
    this.find(".next").onclick = () => this.turn(1);
    this.find(".bulk").onclick = ({ target }) => target.value && this.chooseAll(target.value);

    // The form does not let the browser refill it, which would change the boxes and not the list.
    this.view = new Stored("sessionStorage", `view:${location.pathname}:${data.path}:${checksum(data.rows.id.join())}`);
    const { start = 0, ...values } = this.view.read();
    this.form.reset();
    this.setFilters(values, start);
  }

  setFilters(values, start) {
    for (const [name, value] of Object.entries(values)) this.form.elements[name].value = value;
    this.filter(start);
  }

  /** A row that is decided stays in the list until the filters change, so that nothing moves under a click. */
  filter(start = 0) {
    const { search, finding, label, source, choice, order } = Object.fromEntries(new FormData(this.form));
    const [words, name] = [search.toLowerCase().split(/\s+/).filter(Boolean), this.classes[label]];
    this.shown = this.rows.filter((row) =>
      (finding === "" || row.finding === Number(finding)) &&
      (label === "" || row.disputed.includes(name)) &&
      (source === "" || row.source === this.sources[source]) &&
      (choice === "" || this.choices.kind(row) === choice) &&
      words.every((word) => this.holds(row, word))).sort(ORDERS[order]);
    this.start = start < this.shown.length ? start : 0;
    const unheld = words.length ? this.rows.length - this.details.positions.size : 0;
    this.find(".unsearched").textContent = unheld ? `The page has no room for the cells of ${count(unheld, "row")}, so those were not searched.` : "";
    this.draw();
    this.onFilter(new Set(this.shown));
  }

  /** A whole number must match a whole word, so that 12 does not find line 512. */
  holds(row, word) {
    row.text ??= [row.name, row.id, row.key, row.source, row.label, row.alike, row.rule, ...this.details.cells(row)].join(" ").toLowerCase();
    return row.text.includes(word) && (!/^\d+$/.test(word) || row.text.split(/\D\.|\.(?!\d)|[^\d.]/).includes(word));
  }

  /** Show just the rows that these filters leave. */
  showOnly(values) {
    this.setFilters({ search: "", finding: "", label: "", source: "", choice: "", ...values });
    this.find("h2").focus();
    this.find("h2").scrollIntoView();
  }

  turn(pages) {
    this.start += pages * PAGE_SIZE;
    this.draw();
    this.find("h2").scrollIntoView({ block: "nearest" });
  }

  focusRow(row) {
    const position = this.shown.indexOf(row);
    if (position < 0) return;
    if (!this.items.has(row)) {
      this.start = position - (position % PAGE_SIZE);
      this.draw();
    }
    this.items.get(row).querySelector(".name").focus();
  }

  showRow(row) {
    this.open.add(row);
    this.draw();
    this.focusRow(row);
  }

  draw() {
    const { shown, start } = this;
    const page = shown.slice(start, start + PAGE_SIZE);
    this.items = new Map(page.map((row) => [row, this.item(row)]));
    this.find("ol").replaceChildren(...this.items.values());
    page.forEach((row, i) => this.items.get(row).classList.toggle("same-advice", row.advice === page[i - 1]?.advice));
    const range = `${figure(start + 1)} to ${figure(start + page.length)}`;
    this.find(".pager span").textContent = shown.length ? `${range} of ${count(shown.length, "row")}` : "No row matches";
    this.find(".previous").disabled = start === 0;
    this.find(".next").disabled = start + PAGE_SIZE >= shown.length;
    this.view.write({ ...Object.fromEntries(new FormData(this.form)), start });
    this.drawChoices();
  }

  drawChoices() {
    for (const [row, item] of this.items) {
      const choice = this.choices.of(row);
      item.dataset.choice = this.choices.kind(row);
      for (const button of item.querySelectorAll(".choices button")) button.ariaPressed = choice === ACTIONS[button.value](row);
      const other = item.querySelector(".other");
      if (!other) continue;
      const isOther = choice && choice !== row.label && choice !== row.offered;
      other.value = !isOther ? "" : this.hasClasses ? this.classes.indexOf(choice) : choice;
      other.classList.toggle("chosen", Boolean(isOther));
      item.querySelector(".given").replaceChildren(...(isOther ? ["Relabelled as ", labelText(choice)] : []));
    }
    const undecided = this.undecided();
    this.find(".bulk span").textContent = `For the ${count(undecided.length, "undecided row")} in this list:`;
    for (const button of this.find(".bulk").querySelectorAll("button")) button.disabled = !this.targets(button.value).length;
    this.panel.draw();
  }

  undecided() {
    return this.shown.filter((row) => this.choices.of(row) === undefined);
  }

  /** The rows that a button for many rows acts on. Nothing but clearing overrules a choice. */
  targets(action) {
    if (action === "clear") return this.shown.filter((row) => this.choices.of(row) !== undefined);
    return this.undecided().filter((row) => (action === "relabel" ? row.suggested !== null : ACTIONS[action](row) !== undefined));
  }

  chooseAll(action) {
    this.choices.set(this.targets(action), ACTIONS[action] ?? (() => undefined));
  }

  item(row) {
    const name = element("button", { className: "name" }, ...breakable(row.name));
    const head = element("div", { className: "head" },
      name,
      element("span", { className: "rule" }, row.rule),
      element("span", { className: "note" }, `score ${row.score.toFixed(2)}`),
      ...[row.expected && `expected about ${row.expected}`, row.key, row.source].map((text) => text && element("bdi", { className: "note" }, ...breakable(text))));
    const about = element("div", { className: "about" }, head, element("div", { className: "preview" }, ...this.details.preview(row)));
    if (row.advice) about.append(element("p", { className: "advice" }, row.advice));
    const detail = element("div", { className: "detail" });
    const item = element("li", { className: "row" }, about, this.buttons(row), detail);

    const show = (open) => {
      open ? this.open.add(row) : this.open.delete(row);
      item.classList.toggle("open", open);
      [name.ariaExpanded, detail.hidden] = [open, !open];
      detail.replaceChildren(...(open ? this.details.full(row) : []));
    };
    about.onclick = ({ target }) => {
      if (name.contains(target) || getSelection().isCollapsed) show(!this.open.has(row));
    };
    item.onkeydown = (event) => this.press(event, row);
    show(this.open.has(row));
    return item;
  }

  /** A second click on a choice takes it back. */
  buttons(row) {
    const button = (value, ...text) => {
      const choice = ACTIONS[value](row);
      const onclick = () => this.choices.set([row], () => (this.choices.of(row) === choice ? undefined : choice));
      return choice === undefined ? null : element("button", { value, onclick }, ...text);
    };
    const verb = row.suggested !== null ? "Relabel " : row.alike !== null ? "Perhaps " : "Change to ";
    return element("div", { className: "choices", role: "group", ariaLabel: `Choice for ${row.name}` },
      button("keep", muted("Keep "), labelText(row.label)),
      button("relabel", muted(verb), labelText(row.offered)),
      this.otherLabel(row),
      button("drop", "Drop"),
      element("span", { className: "given note" }));
  }

  /** A list of the remaining classes, or a box for a label that is not a class. */
  otherLabel(row) {
    const properties = { className: "other", ariaLabel: "Another label" };
    const choose = (label) => this.choices.set([row], () => label || undefined);
    if (!this.hasClasses) {
      return element("input", { ...properties, placeholder: "Other", onchange: ({ target }) => choose(target.value.trim()) });
    }
    const options = this.classes.flatMap((name, value) => (name === row.label || name === row.offered ? [] : element("option", { value }, name)));
    const onchange = ({ target }) => choose(this.classes[target.value]);
    return options.length ? element("select", { ...properties, onchange }, element("option", { value: "" }, "Other"), ...options) : null;
  }

  press(event, row) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, [tabindex]")) return;
    const choose = ACTIONS[KEYS[event.key.toLowerCase()]];
    const step = choose ? 1 : { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || (choose && choose(row) === undefined)) return;
    event.preventDefault();
    if (choose) this.choices.set([row], choose);
    this.focusRow(this.shown[this.shown.indexOf(row) + step]);
  }
}
