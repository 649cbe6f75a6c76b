// Keeps a command within the 8,191 characters that Windows allows.
const IDS_PER_COMMAND = 250;

/** The tally of the choices, the sheet that holds them, and the command that carries them out. */
class SheetPanel {
  constructor(panel, data, choices) {
    Object.assign(this, { panel, data, choices });
    this.find = (selector) => panel.querySelector(selector);
    this.find(".undo").onclick = () => choices.undo();
    this.find(".download").onclick = () => this.download();
  }

  draw() {
    const { choices, find } = this;
    const [decided, total] = [choices.decided(), choices.rows.length];
    const tally = { kept: 0, relabelled: 0, dropped: 0 };
    for (const row of decided) tally[choices.kind(row)]++;
    const parts = Object.entries(tally).filter(([, rows]) => rows).map(([kind, rows]) => `${figure(rows)} ${kind}`);
    this.panel.hidden = !decided.length && !choices.earlier.length;
    find("[role=status]").replaceChildren(element("strong", {}, `${figure(decided.length)} of ${figure(total)} decided`), " ", muted(parts.join(", ")));
    Object.assign(find("progress"), { value: decided.length, max: total });
    find(".undo").disabled = !choices.earlier.length;
    find(".download").disabled = !decided.length;
    find(".warning").hidden = choices.areKept;
    find(".then").replaceChildren(); // it was about a sheet that these choices have outdated
  }

  download() {
    const { choices, data } = this;
    const rows = choices.decided().sort((a, b) => a.index - b.index);
    const sheet = asSheet(rows, choices, new Map(data.sheetLabels));
    // A browser renames a second download of one name, and the command would then apply the first.
    const name = `${data.path.split("/").filter(Boolean).at(-1).split(".")[0].replace(/\W+/g, "-")}.sheet-${checksum(sheet)}.csv`.replace(/^\W+/, "");
    const href = URL.createObjectURL(new Blob([sheet], { type: "text/csv" }));
    element("a", { href, download: name }).click();

    this.find(".then").replaceChildren(...this.steps(name, rows));
  }

  /** How to carry out the sheet of this name. */
  steps(name, rows) {
    const { commands } = this.data;
    const step = (text, command) => [element("p", {}, text), commandBox(command)];
    if (!commands) {
      return step("Carry out your choices in Python, with the data and options that you checked:", `applied = securelearn_guard.apply(data, "${name}")`);
    }
    const steps = step("Carry out your choices, from the folder where you ran the check:", `${commands.apply} ~/Downloads/${name}`);
    if (rows.length <= IDS_PER_COMMAND && rows.every((row) => this.choices.kind(row) === "kept")) {
      const accept = [commands.accept, ...rows.map((row) => `--id ${row.id}`), '--reason "row verified"'];
      steps.push(...step("Or, since you only kept rows, without the sheet:", accept.join(" ")));
    }
    return steps;
  }
}

/**
 * CSV for `apply`. Without the byte order mark, Excel would read it in the computer's legacy encoding.
 *
 * `labels` has each class as a sheet spells it. Any other text that could start a formula gets an apostrophe.
 */
function asSheet(rows, choices, labels) {
  const asText = (text) => labels.get(text) ?? (/^(?:$|[\p{L}\d]|-[\d.]+$)/u.test(text) ? text : `'${text}`);
  const cell = (text) => `"${asText(text).replaceAll('"', '""')}"`;
  const lines = rows.map((row) => {
    const choice = choices.of(row);
    const [label, drop] = choice === DROP ? ["", "yes"] : [choice, ""];
    return [row.id, row.name, row.label, label, drop].map(cell).join(",");
  });
  return `\ufeff${["id,place,label,verified_label,drop", ...lines].join("\r\n")}\r\n`;
}

/** FNV-1a, in hexadecimal. */
function checksum(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, "0");
}
