const DROP = false;

/**
 * What a person chose for each row: its right label, which for a row that is kept is its own, or `DROP`.
 *
 * The browser keeps choices by the row's id. That names a row by its content, so a later report on the same
 * data set has them too, and a row that was edited since has none.
 */
class Choices {
  constructor(data, rows, onChange) {
    this.stored = new Stored("localStorage", `choices:${data.path}`);
    this.byId = this.stored.read();
    this.rows = rows;
    this.onChange = onChange;
    this.earlier = [];
    this.areKept = true;
    addEventListener("storage", ({ key }) => {
      if (key !== this.stored.key) return;
      this.byId = this.stored.read();
      onChange();
    });
    addEventListener("beforeunload", (event) => this.areKept || !this.decided().length || event.preventDefault());
  }

  /** Undefined if the row is undecided. */
  of(row) {
    return this.byId[row.id];
  }

  kind(row) {
    const choice = this.of(row);
    return choice === undefined ? "undecided" : choice === DROP ? "dropped" : choice === row.label ? "kept" : "relabelled";
  }

  decided() {
    return this.rows.filter((row) => this.of(row) !== undefined);
  }

  /** Give each row the choice that `choose` makes for it, as one step that can be undone. */
  set(rows, choose) {
    this.earlier.push(rows.map((row) => [row, this.of(row)]));
    this.save(rows.map((row) => [row, choose(row)]));
  }

  undo() {
    this.save(this.earlier.pop());
  }

  save(pairs) {
    for (const [{ id }, choice] of pairs) choice === undefined ? delete this.byId[id] : (this.byId[id] = choice);
    this.areKept = this.stored.write(this.byId);
    this.onChange();
  }
}
