/* The tables of what a step changed and of the whole state. state_table.py makes their data. */

/* A name wraps before a dot or a bracket rather than within a word. */
function breakable(name) {
  const withBreaks = (text) => text.split(/(?=[.[])/).flatMap((piece) => [element("wbr"), piece]).slice(1);
  return folded(name, 48).flatMap((piece) => (typeof piece === "string" ? withBreaks(piece) : piece));
}

/* Each row is [group, name, className, the nodes of its value]. Neighbours in one group share a heading. */
function fillTable(table, rows) {
  const bodies = [];
  let current;
  for (const [group, name, className, value] of rows) {
    if (group !== current) {
      const heading = Object.assign(element("th", "", ...folded(group, 80)), { colSpan: 2, scope: "rowgroup" });
      bodies.push(group ? element("tbody", "group", element("tr", "", heading)) : element("tbody"));
      current = group;
    }
    const label = Object.assign(element("th", "", ...breakable(name)), { scope: "row" });
    const row = element("tr", className, label, element("td", "", ...value));
    row.dataset.path = group + name;
    bodies.at(-1).append(row);
  }
  table.replaceChildren(element("colgroup", "", element("col", "names"), element("col")), ...bodies);
}

/* What stayed is folded sooner than what came or went, so that the change is in sight. */
function markedPiece([mark, text]) {
  if (mark === "same") return element("span", "", ...folded(text, 48));
  return mark === "old" ? element("span", "faint", ...folded(text)) : element(mark, "", ...folded(text));
}

/* Draws the pane again. A reader who has scrolled down to some rows of the state keeps them where they were. */
function keepingPlace(draw) {
  // On a narrow screen it is the whole column that scrolls.
  const own = part("state").parentNode;
  const pane = own.scrollTop ? own : document.querySelector("main");
  const { scrollTop } = pane;
  const { top, height } = pane.getBoundingClientRect();
  const rows = () => [...part("state").querySelectorAll("[data-path]")];
  const places = () => new Map(rows().map((row) => [row.dataset.path, row.getBoundingClientRect().top]));
  const isAtState = scrollTop && part("state").getBoundingClientRect().top < top + height / 2;
  const before = isAtState ? [...places()].filter(([, y]) => y >= top) : [];
  draw();
  pane.scrollTop = scrollTop;
  const after = before.length ? places() : new Map();
  const [path, y] = before.find(([path]) => after.has(path)) ?? [];
  if (path !== undefined) pane.scrollTop += after.get(path) - y;
}

function drawState(frames, at) {
  const layouts = new Map();
  const values = new Map();
  for (const frame of frames.slice(0, at + 1)) {
    for (const [attribute, layout] of frame.layouts) layouts.set(attribute, layout);
    for (const [path, text] of frame.values) values.set(path, text);
  }
  const { changes, error } = frames[at];
  const changed = new Set(changes.map(([group, name]) => group + name));
  part("changes-title").textContent = changes.length ? "Changed by this step" : "Nothing in the table changes";
  part("changes-title").hidden = !at || (!changes.length && Boolean(error || !values.size));
  part("state-title").hidden = !values.size;
  fillTable(
    part("changes"),
    changes.map(([group, name, pieces]) => [group, name, "changed", pieces.map(markedPiece)]),
  );
  fillTable(
    part("state"),
    [...layouts.values()].flat().map(([group, name]) => {
      const path = group + name;
      return [group, name, changed.has(path) ? "changed" : "", folded(values.get(path))];
    }),
  );
}
