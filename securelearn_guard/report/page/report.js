function flaggedRows({ rows, words, findings, source, path: home }) {
  return rows.index.map((index, i) => {
    const row = { index, selector: rows.selector[i], finding: rows.finding[i], score: rows.score[i] };
    for (const name in words) row[name] = decode(words[name], i);
    row.rule = findings[row.finding].rule;
    row.source = decode(source, i);
    const { path, array, option } = row.source;
    const position = array ? `${array}[${row.selector}]` : `${option.slice(2)} ${row.selector}`;
    row.name = path !== home ? `${path.split("/").at(-1)} ${position}` : position;
    return row;
  });
}

function start(article, data) {
  const rows = flaggedRows(data);
  const table = rows.length ? new RowTable(article.querySelector(".rows"), data, rows) : null;
  if (data.samples?.map) {
    const map = new RowMap(article.querySelector(".map"), data.samples.map, rows, (row) => table.showRow(row));
    if (table) table.onFilter = (matches) => map.filter(matches);
  }
  article.onclick = ({ target }) => {
    if (target.matches(".copy")) copy(target);
    if (target.matches(".finding button")) table.showFinding(target.value);
    if (target.matches(".more")) {
      const hidden = article.querySelectorAll(".finding[hidden]");
      for (const finding of hidden) finding.hidden = false;
      hidden[0].querySelector("button").focus();
      target.remove();
    }
  };
}

for (const source of document.querySelectorAll("article > script")) {
  start(source.parentElement, JSON.parse(source.textContent));
}
