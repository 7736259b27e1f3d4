/* The pane of pictures: its tabs, zoom, pinned lane names, and the cursor on the current step.
 *
 * A picture is Graphviz's SVG, the one piece of markup that enters the page. Its shapes have the class `stepN`
 * for each step that they show. `lane` marks the name of a lane, `aside` what stands beside the lanes,
 * `margin` what of that is on the right, and `message` an arrow that may come from a much earlier step.
 */
function mcheckDiagram(onPick) {
  const pane = part("diagram");
  const NATURAL = [0.8, 1.1]; // without zoom a picture fits the pane only within these scales, so it can be read
  const MOST_PINNED = 0.45; // of the pane: a wider margin would leave no room for a lane
  const ZOOM = [0.05, 4];
  const MARGIN = 12; // pixels kept clear around the current step
  const zooms = new Map(); // by picture: a scale, or "fit"
  let pictures = {}, name, chosen, at = 0, sheet, width, scale, margin;

  const clamp = (value, [least, most]) => Math.max(least, Math.min(most, value));

  function svgElement(tag, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    return node;
  }

  function around(boxes) {
    const x = Math.min(...boxes.map((box) => box.x));
    const y = Math.min(...boxes.map((box) => box.y));
    const right = Math.max(...boxes.map((box) => box.x + box.width));
    const bottom = Math.max(...boxes.map((box) => box.y + box.height));
    return new DOMRect(x, y, right - x, bottom - y);
  }

  /* Moves the lanes' names to a strip that lies where they were, and sticks to the top of the pane. */
  function pinLanes(svg) {
    const names = [...svg.querySelectorAll(".lane")];
    if (!names.length) return;
    const box = around(names.map((lane) => lane.getBBox()));
    const { e: right, f: down } = names[0].parentNode.transform.baseVal.consolidate().matrix;
    const top = box.y + down - 6;
    const strip = svgElement("svg", { id: "lanes", viewBox: `${-right} ${box.y - 6} ${width} ${box.height + 10}` });
    strip.style.marginTop = `${(100 * top) / width}%`; // a share of the width, so that it follows the zoom
    strip.append(...names);
    sheet.append(strip);
  }

  /* Gathers the margin on a backdrop of its own, which `slideMargin` keeps at the right of the pane. */
  function pinMargin(svg) {
    const notes = [...svg.querySelectorAll(".margin")];
    if (!notes.length) return undefined;
    const graph = notes[0].parentNode;
    const { e: right, f: down } = graph.transform.baseVal.consolidate().matrix;
    const box = around(notes.map((note) => note.getBBox()));
    const x = box.x - 8;
    const layer = (...shapes) => {
      const group = svgElement("g", { class: "pinned" });
      const place = { x, y: -down, width, height: box.bottom + down + 6 };
      group.append(svgElement("rect", { class: "backdrop", ...place }), ...shapes);
      return group;
    };
    graph.append(layer(...notes));
    part("lanes")?.append(layer());
    return width - right - x;
  }

  const pinnedWidth = () => (margin * scale < MOST_PINNED * pane.clientWidth ? margin * scale : 0);

  function slideMargin() {
    if (!width) return;
    const hidden = pinnedWidth() && Math.max(0, sheet.offsetWidth - pane.scrollLeft - pane.clientWidth);
    sheet.style.setProperty("--slide", `${-hidden / scale}px`);
    sheet.classList.toggle("slid", hidden > 0);
  }

  function draw() {
    name = chosen in pictures ? chosen : Object.keys(pictures)[0];
    const tabs = Object.keys(pictures).map((other) =>
      Object.assign(button(other, "", () => choose(other)), { ariaPressed: other === name, title: "V" }),
    );
    part("tabs").replaceChildren(...tabs);
    sheet = element("div", "sheet");
    sheet.innerHTML = pictures[name] ?? "";
    pane.replaceChildren(sheet);
    const svg = sheet.querySelector("svg");
    width = svg?.viewBox.baseVal.width;
    if (!svg) return;
    sheet.style.aspectRatio = `${width} / ${svg.viewBox.baseVal.height}`;
    pinLanes(svg);
    margin = pinMargin(svg);
    // The pane asks for room for the widest picture, so that it keeps its width from one to the next.
    const widths = Object.values(pictures).map((text) => parseFloat(text.match(/width="([\d.]+)/)[1]));
    const scrollbar = pane.offsetWidth - pane.clientWidth;
    part("diagram-pane").style.setProperty("--wanted", `${Math.max(...widths) + scrollbar}px`);
    resize();
  }

  function resize() {
    if (!width) return;
    const zoom = zooms.get(name);
    const fitting = pane.clientWidth / width;
    // A picture that has to be scrolled anyway may as well have its full size.
    const fits = zoom === "fit" || (!zoom && fitting >= NATURAL[0]);
    scale = fits ? Math.min(fitting, NATURAL[1]) : (zoom ?? 1);
    sheet.style.width = `${Math.floor(width * scale)}px`;
    part("fit").ariaPressed = zoom === "fit";
    moveTo(at);
  }

  function setZoom(zoom) {
    zooms.set(name, zoom);
    resize();
  }

  const shapesOf = (step) => [...pane.querySelectorAll(`.step${step}:not(.message)`)];

  function outline(shapes) {
    const { x, y, width, height } = around(shapes.map((shape) => shape.getBBox()));
    const place = { x: x - 5, y: y - 4, width: width + 10, height: height + 8 };
    shapes[0].closest(".graph, svg").append(svgElement("rect", { class: "cursor", rx: 6, ...place }));
  }

  /* How far to scroll to centre a span that is not all in the window. If it cannot fit, its start is shown. */
  function distance(start, end, windowStart, windowEnd) {
    if (start >= windowStart + MARGIN && end <= windowEnd - MARGIN) return 0;
    return Math.min((start + end - windowStart - windowEnd) / 2, start - windowStart - MARGIN);
  }

  function reveal(shapes) {
    const onScreen = (some) => around(some.map((shape) => shape.getBoundingClientRect()));
    const onLanes = shapes.filter((shape) => shape.matches(".node:not(.aside)"));
    const across = onScreen(onLanes.length ? onLanes : shapes);
    const down = onScreen(shapes);
    const { left, top } = pane.getBoundingClientRect();
    const covered = part("lanes")?.getBoundingClientRect().height ?? 0;
    const isPinned = pinnedWidth() && shapes.every((shape) => shape.matches(".margin"));
    const right = left + pane.clientWidth - pinnedWidth();
    if (!isPinned) pane.scrollLeft += distance(across.left, across.right, left, right);
    pane.scrollTop += distance(down.top, down.bottom, top + covered, top + pane.clientHeight);
  }

  function moveTo(step) {
    at = step;
    for (const cursor of pane.querySelectorAll(".cursor")) cursor.remove();
    let shapes = shapesOf(step);
    // Nodes of a graph that start together need not be neighbours, so each has a cursor of its own.
    if (name === "graph") shapes.forEach((shape) => outline([shape]));
    else if (shapes.length) outline(shapes);
    // The middle of a very long trace is not drawn, and the picture says so after the last step that is.
    while (!shapes.length && step > 0) shapes = shapesOf(--step);
    if (shapes[0]?.matches(".lane")) pane.scrollTo(0, 0);
    else if (shapes.length) reveal(shapes);
    slideMargin();
  }

  function choose(other) {
    chosen = other;
    draw();
  }

  const controls = {
    moveTo,
    show(next, step) {
      [pictures, at] = [next, step];
      draw();
    },
    nextPicture() {
      const names = Object.keys(pictures);
      choose(names[(names.indexOf(name) + 1) % names.length]);
    },
    zoomIn: () => setZoom(clamp(scale * 1.25, ZOOM)),
    zoomOut: () => setZoom(clamp(scale / 1.25, ZOOM)),
    toggleFit: () => setZoom(zooms.get(name) === "fit" ? undefined : "fit"),
    scroll: (right, down) => pane.scrollBy((right * pane.clientWidth) / 3, (down * pane.clientHeight) / 3),
  };
  pane.onscroll = slideMargin;
  part("zoom-in").onclick = controls.zoomIn;
  part("zoom-out").onclick = controls.zoomOut;
  part("fit").onclick = controls.toggleFit;
  // A shape that stands for several steps goes to each in turn.
  pane.onclick = (event) => {
    const classes = event.target.closest("g")?.getAttribute("class") ?? "";
    const steps = [...classes.matchAll(/step(\d+)/g)].map((found) => Number(found[1]));
    if (steps.length) onPick(steps[(steps.indexOf(at) + 1) % steps.length]);
  };
  new ResizeObserver(resize).observe(part("diagram-pane"));
  return controls;
}
