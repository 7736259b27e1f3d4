/* The explorer: view.js with a panel of the steps that can be taken. explorer.py makes the data.
 *
 * A path is the index of an initial state and then of each step taken. It is kept in the address, as in #0.2.1,
 * or #0.2.1@1 with an earlier step in view. So the browser's Back button undoes a click, and a reload keeps
 * the place.
 */
function mcheckExplorer({ panel, style, command }) {
  document.head.append(element("style", "", style));
  document.querySelector("main").insertAdjacentHTML("afterbegin", panel);
  document.querySelector("header").after(part("problem"));
  const view = mcheckView({ onMove: drawPanel, onRest: () => isLoaded() && keepPlace() });
  const MOST_REMEMBERED = 100; // paths, each with its pictures
  const remembered = new Map(); // so that Back and Forward work while the server is stopped
  let shown, inView, asked;

  const address = (path, step) => `#${path.join(".")}${step < path.length - 1 ? `@${step}` : ""}`;
  const keepPlace = () => history.replaceState(null, "", address(shown.path, inView));
  const isLoaded = (hash = location.hash) => wanted(hash).path === shown?.path.join(".");

  function wanted(hash) {
    const [path, step] = hash.slice(1).split("@");
    return { path: path || "0", step: /^\d+$/.test(step) ? Number(step) : Infinity };
  }

  /* A step that is already on the path keeps those after it. */
  function offer(step, path) {
    const link = element("a", step.fault ? "fault" : "", element("b", "", step.title));
    link.append(...step.notes.map((note) => element("span", "faint", note)));
    const taken = path.at(-1) === shown.path[path.length - 1];
    link.href = address(taken ? shown.path : path, path.length - 1);
    link.ariaCurrent = taken ? "step" : null;
    return link;
  }

  function drawPanel(at) {
    inView = at;
    const hadFocus = part("enabled").contains(document.activeElement);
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
    const next = offers.find((link) => link.ariaCurrent) ?? offers[0];
    const list = part("enabled").parentNode;
    list.scrollTop = next?.ariaCurrent ? next.offsetTop - list.clientHeight / 2 : 0;
    if (hadFocus) next?.focus({ preventScroll: true });
  }

  function complain(error) {
    const stopped = [
      "mcheck explore has stopped. Run this in the same folder, and then click the step again or reload:",
      element("code", "", command),
    ];
    part("problem").replaceChildren(...(error instanceof TypeError ? stopped : inOrder(error.message)));
    part("problem").hidden = false;
  }

  async function fetched(path) {
    const response = await fetch(`path?${path}`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  /* Shows what an address names. The history gains it only then, so a click that fails leaves no trace there. */
  async function load(hash) {
    const { path, step } = wanted(hash);
    const request = (asked = {});
    if (isLoaded(hash)) {
      view.jump(step);
    } else {
      const answer = await fetched(path).catch((error) => error);
      if (request !== asked) return;
      part("problem").hidden = true;
      if (answer instanceof Error) complain(answer);
      const data = answer instanceof TypeError ? remembered.get(path) : answer;
      if (!data || data instanceof Error) return;
      remembered.delete(path);
      remembered.set(path, (shown = data));
      if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
      view.show(shown, step);
    }
    if (hash !== location.hash) history.pushState(null, "", hash);
  }

  part("explorer").onclick = (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // By the second half of a double click, another step has come to lie under the pointer.
    if (event.detail < 2) load(link.hash);
  };
  addEventListener("hashchange", () => load(location.hash));
  load(location.hash);
}
