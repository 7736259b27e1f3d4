"use strict";

/* The view of one path. `show(data, index)` takes what page.py's `view_data` makes, and can be called again.
 *
 * `onMove(frameIndex)` is called whenever another frame is shown.
 *
 * Users' text enters the page only as text nodes. The one piece of markup is Graphviz's SVG.
 */
function mcheckView(root, { onMove } = {}) {
  const part = (id) => root.querySelector(`#${id}`);
  const WIDE = 40; // rows; past this, the changed ones are repeated on top
  let data, at, view, chosen;

  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    if (className) node.className = className;
    node.append(...children);
    return node;
  }

  function button(text, className, onclick) {
    return Object.assign(element("button", className, text), { onclick });
  }

  /* attribute -> path -> row */
  function stateAt(index) {
    const state = new Map();
    for (const frame of data.frames.slice(0, index + 1)) {
      for (const [name, path, row] of frame.edits) {
        if (!state.has(name)) state.set(name, new Map());
        if (row) state.get(name).set(path, row);
        else state.get(name).delete(path);
      }
    }
    return state;
  }

  const plain = ([opening, items, closing]) => opening + items.join(", ") + closing;

  /* Marks each item that `others` lacks, counting repeats. */
  function unmatched(items, others) {
    const left = new Map();
    for (const item of others) left.set(item, (left.get(item) ?? 0) + 1);
    return items.map((item) => left.set(item, (left.get(item) ?? 0) - 1).get(item) < 0);
  }

  function changedValue(old, row) {
    if (!row) return [element("del", "", plain(old))];
    if (!old) return [element("ins", "", plain(row))];
    const added = unmatched(row[1], old[1]);
    const gone = unmatched(old[1], row[1]);
    const inPlace = row[0] !== "{" && old[1].length === row[1].length;
    if (!row[0] || row[0] !== old[0] || (inPlace && plain(row).length < 60) || ![...added, ...gone].includes(true)) {
      return [element("span", "faint", `${plain(old)} \u2192 `), element("ins", "", plain(row))];
    }
    const members = [
      ...old[1].filter((_, i) => gone[i]).map((item) => element("del", "", item)),
      ...row[1].map((item, i) => (added[i] ? element("ins", "", item) : item)),
    ];
    return [row[0], ...members.flatMap((member, i) => (i ? [", ", member] : [member])), row[2]];
  }

  function drawState() {
    const before = stateAt(at - 1);
    const edited = new Set(at ? data.frames[at].edits.map(([, path]) => path) : []);
    const groups = [];
    for (const [name, rows] of stateAt(at)) {
      const old = before.get(name) ?? new Map();
      const group = element("tbody");
      for (const path of new Set([...old.keys(), ...rows.keys()])) {
        const changed = edited.has(path);
        const value = changed ? changedValue(old.get(path), rows.get(path)) : [plain(rows.get(path))];
        group.append(element("tr", changed ? "changed" : "", element("th", "", path), element("td", "", ...value)));
      }
      groups.push(group);
    }
    if (groups.reduce((rows, group) => rows + group.children.length, 0) > WIDE) {
      const changed = groups.flatMap((group) => [...group.querySelectorAll(".changed")]);
      groups.unshift(element("tbody", "", ...changed.map((row) => row.cloneNode(true))));
    }
    part("state").replaceChildren(...groups);
  }

  function drawStep(frame, failure) {
    const lines = (texts, className) => texts.map((text) => element("p", className, text));
    const title = (at ? `${at}. ` : "") + frame.title + (frame.fault ? " [fault]" : "");
    const nodes = [element("h3", frame.fault ? "fault" : "", title), ...lines(frame.notes), ...lines(frame.marks, "mark")];
    if (frame.error) nodes.push(element("div", "alarm", frame.error));
    if (failure) {
      const text = [failure.message, ...failure.details].filter(Boolean).join("\n");
      nodes.push(element("div", "alarm", element("b", "", failure.title), text));
    }
    if (frame.others.length) {
      const summary = element("summary", "", `${frame.others.length} not taken`);
      nodes.push(element("details", "faint", summary, ...lines(frame.others)));
    }
    part("step").replaceChildren(...nodes);
  }

  function code(source, className) {
    if (!source) return [];
    const lines = source.lines.map((text, i) => {
      const line = element("div", source.first + i === source.line ? "here" : "", element("span", "", text || " "));
      line.dataset.line = source.first + i;
      return line;
    });
    return [element("div", `code ${className}`, element("h3", "", source.place), ...lines)];
  }

  function drawSource(frame, failure) {
    const broken = failure || !at ? code(data.failure?.source, "broken") : [];
    const blocks = [...code(data.sources[frame.source], ""), ...broken];
    part("source").replaceChildren(...(blocks.length ? blocks : [element("p", "faint", "No source line.")]));
  }

  function drawPicture(name) {
    view = name;
    const tabs = Object.keys(data.pictures).map((other) => {
      const tab = button(other, "", () => choosePicture(other));
      tab.setAttribute("aria-pressed", other === name);
      return tab;
    });
    part("tabs").replaceChildren(...tabs);
    part("diagram").innerHTML = data.pictures[name] ?? "";
    const svg = part("diagram").querySelector("svg");
    if (!svg) return;
    // Fit the pane, but never so small that the text cannot be read.
    const width = svg.viewBox.baseVal.width;
    svg.style.width = `clamp(${width * 0.72}px, 100%, ${width * 1.1}px)`;
  }

  function moveCursor() {
    const pane = part("diagram");
    pane.querySelector(".cursor")?.remove();
    const shapes = pane.querySelectorAll(view === "sequence" ? `.node.step${at}` : `.step${at}`);
    if (!shapes.length) return;
    const boxes = [...shapes].map((shape) => shape.getBBox());
    const x = Math.min(...boxes.map((box) => box.x)) - 6;
    const y = Math.min(...boxes.map((box) => box.y)) - 4;
    const width = Math.max(...boxes.map((box) => box.x + box.width)) + 6 - x;
    const height = Math.max(...boxes.map((box) => box.y + box.height)) + 6 - y;
    const cursor = document.createElementNS(shapes[0].namespaceURI, "rect");
    for (const [key, value] of Object.entries({ class: "cursor", x, y, width, height, rx: 6 })) {
      cursor.setAttribute(key, value);
    }
    shapes[0].parentNode.append(cursor);
    const box = cursor.getBoundingClientRect();
    const frame = pane.getBoundingClientRect();
    if (box.top < frame.top || box.bottom > frame.bottom) {
      pane.scrollTop += (box.top + box.bottom - frame.top - frame.bottom) / 2;
    }
  }

  function go(index) {
    const last = data.frames.length - 1;
    at = Math.max(0, Math.min(last, index));
    const failure = at === last ? data.failure : null;
    Object.assign(part("slider"), { max: last, value: at });
    part("position").textContent = `step ${at} of ${last}`;
    part("previous").disabled = at === 0;
    part("next").disabled = at === last;
    drawStep(data.frames[at], failure);
    drawState();
    drawSource(data.frames[at], failure);
    moveCursor();
    onMove?.(at);
  }

  function show(next, index = 0) {
    data = next;
    part("title").textContent = data.title;
    const { title, message } = data.failure ?? {};
    part("failure").replaceChildren(...(title ? [element("b", "", title), message ? `: ${message}` : ""] : []));
    drawPicture(chosen in data.pictures ? chosen : Object.keys(data.pictures)[0]);
    go(index);
  }

  function choosePicture(name) {
    drawPicture((chosen = name));
    moveCursor();
  }

  function nextPicture() {
    const names = Object.keys(data.pictures);
    choosePicture(names[(names.indexOf(view) + 1) % names.length]);
  }

  function flipTheme() {
    const style = document.documentElement.style;
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
  }

  const forward = () => go(at + 1);
  const back = () => go(at - 1);
  const keys = {
    ArrowRight: forward, ArrowDown: forward, j: forward,
    ArrowLeft: back, ArrowUp: back, k: back,
    Home: () => go(0), End: () => go(Infinity),
    v: nextPicture, t: flipTheme,
  };
  document.addEventListener("keydown", (event) => {
    const act = keys[event.key] ?? keys[event.key.toLowerCase()];
    if (!act || !data || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  });
  part("previous").onclick = back;
  part("next").onclick = forward;
  part("theme").onclick = flipTheme;
  part("slider").oninput = (event) => go(Number(event.target.value));
  part("diagram").onclick = (event) => {
    const step = event.target.closest("g")?.getAttribute("class")?.match(/step(\d+)/);
    if (step) go(Number(step[1]));
  };
  return { show, go };
}
