/* The view of one path. `show(data, index)` takes what page.py's `page_data` makes, and can be called again.
 *
 * `onMove(index)` is called whenever another frame is shown, and `onRest(index)` when the user stays on it.
 */
function mcheckView({ onMove, onRest }) {
  const diagram = mcheckDiagram(go);
  const verdict = mcheckFailures(go);
  let data, at, rested;

  function drawStep(frame, failing) {
    const lines = (texts, className) => texts.map((text) => element("p", className, ...folded(text)));
    const title = (at ? `${at}. ` : "") + frame.title + (frame.fault ? " [fault]" : "");
    const heading = element("h3", frame.fault ? "fault" : "", ...folded(title));
    const notes = frame.notes.map(([text, race]) =>
      race ? element("p", "race", element("b", "", `${race}: `), ...folded(text)) : element("p", "", ...folded(text)),
    );
    const aside = lines(frame.folded ? ["This step does not bear on the failure."] : [], "faint");
    part("step").replaceChildren(heading, ...notes, ...aside, ...lines(frame.marks, "mark"));
    // The band above has the whole of each message, and a second copy of a long one would hide the changes.
    const alarms = failing.map(({ title, message }) =>
      element("div", "alarm", element("b", "", title), frame.error || /\n|.{160}/.test(message) ? "" : message),
    );
    part("alarms").replaceChildren(...alarms, ...(frame.error ? [element("div", "alarm", frame.error)] : []));
    const summary = element("summary", "", `${frame.others.length} not taken`);
    const others = element("details", "faint", summary, ...lines(frame.others));
    part("others").replaceChildren(...(frame.others.length ? [others] : []));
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

  function drawSource(frame, failing) {
    const broken = (at ? failing : data.failures).flatMap((failure) => code(failure.source, "broken"));
    const blocks = [...code(data.sources[frame.source], ""), ...broken];
    part("source").replaceChildren(...(blocks.length ? blocks : [element("p", "faint", "No source line.")]));
    const pane = part("source");
    const line = pane.querySelector(".here");
    pane.scrollTop = line ? line.offsetTop - pane.clientHeight / 2 : 0;
  }

  function go(index) {
    const last = data.frames.length - 1;
    at = Math.max(0, Math.min(last, index));
    const failing = data.failures.filter((failure) => failure.step === at);
    Object.assign(part("slider"), { max: last, value: at });
    part("position").textContent = `step ${at} of ${last}`;
    part("previous").disabled = at === 0;
    part("next").disabled = at === last;
    verdict.moveTo(at);
    keepingPlace(() => {
      drawStep(data.frames[at], failing);
      drawState(data.frames, at);
    });
    drawSource(data.frames[at], failing);
    diagram.moveTo(at);
    onMove?.(at);
  }

  function show(next, index = 0) {
    data = next;
    part("title").replaceChildren(...inOrder(data.title));
    part("file").replaceChildren(...inOrder(data.file));
    verdict.show(data);
    diagram.show(data.pictures, Math.min(index, data.frames.length - 1));
    jump(index);
  }

  /* Goes to a frame that the address already names. */
  function jump(index) {
    go(index);
    rested = at;
  }

  /* Browsers ignore a page that changes its address too often, as it would under a held key or the slider. */
  function rest() {
    if (at !== rested) onRest((rested = at));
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
    v: diagram.nextPicture, t: flipTheme,
    "+": diagram.zoomIn, "=": diagram.zoomIn, "-": diagram.zoomOut, f: diagram.toggleFit,
  };
  const withShift = {
    ArrowRight: () => diagram.scroll(1, 0), ArrowLeft: () => diagram.scroll(-1, 0),
    ArrowDown: () => diagram.scroll(0, 1), ArrowUp: () => diagram.scroll(0, -1),
  };
  document.addEventListener("keydown", (event) => {
    const act = (event.shiftKey && withShift[event.key]) || keys[event.key] || keys[event.key.toLowerCase()];
    if (!act || !data || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  });
  for (const type of ["keyup", "click", "change"]) document.addEventListener(type, rest);
  part("previous").onclick = back;
  part("next").onclick = forward;
  part("theme").onclick = flipTheme;
  part("slider").oninput = (event) => go(Number(event.target.value));
  mcheckDivider(part("divider"), part("diagram-pane"));
  return { show, jump };
}

/* A saved counterexample. The address ends with the step in view, as in #3. */
function mcheckSaved(data) {
  const view = mcheckView({ onRest: (step) => history.replaceState(null, "", `#${step}`) });
  const wanted = () => Number(location.hash.match(/^#(\d+)$/)?.[1] ?? 0);
  addEventListener("hashchange", () => view.jump(wanted()));
  view.show(data, wanted());
}
