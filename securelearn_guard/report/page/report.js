function flaggedRows({ rows, words, findings, classes, task, path: home }) {
  return rows.index.map((index, i) => {
    const row = { index, id: rows.id[i], finding: rows.finding[i], score: rows.score[i] };
    for (const name in words) row[name] = decode(words[name], i);
    ({ rule: row.rule, advice: row.advice } = findings[row.finding]);
    // The label that one click gives it: of two classes the other, even where none is suggested.
    const other = task === "classification" && classes.length === 2 && row.label ? classes.find((name) => name !== row.label) : undefined;
    // An expected number is shown, but is no measurement to write into the file.
    if (task === "regression") [row.expected, row.alike] = [row.alike, row.suggested];
    row.offered = row.alike === row.label ? undefined : (row.alike ?? other);
    row.disputed ??= [row.label, row.alike];
    const position = row.array ? `${row.array}[${rows.position[i]}]` : `${row.unit} ${rows.position[i]}`;
    row.name = row.path !== home ? `${row.path.split("/").at(-1)} ${position}` : position;
    return row;
  });
}

function start(article, data) {
  const rows = flaggedRows(data);
  const list = rows.length ? new RowList(article.querySelector(".rows"), data, rows) : null;
  if (data.samples?.map) {
    const map = new (data.task === "classification" ? RowMap : TargetPlot)(article.querySelector(".map"), data, rows, (row) => list.showRow(row));
    if (list) (list.onFilter = (shown) => map.filter(shown))(new Set(list.shown));
  }
  article.onclick = ({ target }) => {
    const button = target.closest("button");
    if (button?.matches(".copy")) copy(button);
    if (button?.matches(".show-finding")) list.showOnly({ finding: button.value });
    if (button?.matches(".show-class")) list.showOnly({ label: list.classes.indexOf(data.classes[button.value]) });
    if (button?.matches(".show-source")) list.showOnly({ source: button.value });
    if (button?.matches(".decide")) list.showOnly({});
    if (button?.matches(".more")) {
      for (const part of button.parentElement.querySelectorAll("[hidden]")) part.hidden = false;
      Object.assign(button.parentElement, { tabIndex: -1 }).focus({ preventScroll: true });
      button.remove();
    }
  };
}

for (const parent of document.querySelectorAll("h1, h3, li, bdi, nav a, nav td, .headline, .warning")) {
  for (const node of [...parent.childNodes]) if (node instanceof Text) node.replaceWith(...breakable(node.data));
}
for (const source of document.querySelectorAll("article > script")) {
  start(source.parentElement, JSON.parse(source.textContent));
}
