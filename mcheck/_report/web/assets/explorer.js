/* The explorer: view.js with a panel of the steps that can be taken. explorer.py makes the data.
 *
 * A path is the index of an initial state and then of each step taken. It is kept in the address, after the #,
 * so the browser's Back button undoes a click and a reload keeps the place.
 */
function mcheckExplorer({ panel, style }) {
  document.head.append(Object.assign(document.createElement("style"), { textContent: style }));
  document.querySelector("main").insertAdjacentHTML("afterbegin", panel);
  const part = (id) => document.getElementById(id);
  const view = mcheckView(document.body, { onMove: drawPanel });
  let shown;

  function element(tag, className, ...children) {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  }

  function offer(step, path) {
    const link = element("a", step.fault ? "fault" : "", element("b", "", step.title));
    link.append(...step.notes.map((note) => element("span", "faint", note)));
    link.href = `#${path.join(".")}`;
    link.ariaCurrent = path.at(-1) === shown.path[path.length - 1] ? "step" : null;
    return link;
  }

  function drawPanel(at) {
    const { enabled, more, properties, ending } = shown.frames[at];
    const path = shown.path.slice(0, at + 1);
    const offers = enabled.map((step, i) => offer(step, [...path, i]));
    const notes = [more && `${more} more are not listed.`, ending].filter(Boolean);
    part("enabled").replaceChildren(...notes.map((note) => element("p", "mark", note)), ...offers);
    const starts = at || shown.starts.length < 2 ? [] : shown.starts.map((start, i) => offer(start, [i]));
    part("starts").replaceChildren(...(starts.length ? [element("p", "faint", "Or start from:"), ...starts] : []));
    part("properties").replaceChildren(
      ...properties.map(({ name, words, style }) => element("p", "", `${name} `, element("span", style, words))),
    );
  }

  async function load() {
    const wanted = location.hash;
    try {
      const response = await fetch(`path?${wanted.slice(1) || "0"}`);
      if (!response.ok) throw new Error(await response.text());
      const data = await response.json();
      if (wanted !== location.hash) return;
      shown = data;
      part("problem").hidden = true;
      view.show(shown, shown.frames.length - 1);
    } catch (error) {
      const gone = error instanceof TypeError;
      part("problem").textContent = gone ? "mcheck explore has stopped. Run it again, and reload." : error.message;
      part("problem").hidden = false;
    }
  }

  addEventListener("hashchange", load);
  load();
}
