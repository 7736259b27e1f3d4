/* The band under the title, which says what fails and why, whichever step is in view. */
function mcheckFailures(go) {
  let failures = [], race = [], drawn;

  /* A line that wraps is indented under its own start, so that the nesting of an explanation can be read. */
  function line(text) {
    const node = element("p", "", text);
    const indent = `${text.search(/\S|$/) + 4}ch`;
    Object.assign(node.style, { paddingLeft: indent, textIndent: `-${indent}` });
    return node;
  }

  function toggle() {
    part("verdict").classList.toggle("brief");
    draw();
  }

  function draw() {
    const { title, message, details } = drawn;
    part("failure").replaceChildren(element("b", "", title), ...inOrder(message && `: ${message}`));
    part("reasons").replaceChildren(...details.flatMap((text) => text.split("\n")).map(line));
    const jumps = failures.map(({ step, title }) => {
      const words = `${failures.length > 1 ? title : "fails"} at ${step ? `step ${step}` : "the start"}`;
      return button(words, "violated", () => {
        go(step);
        select(failures.find((failure) => failure.title === title));
      });
    });
    const fold = button(part("verdict").matches(".brief") ? "show all" : "show less", "", toggle);
    const isLong = details.length || message.includes("\n") || message.length > 100;
    const pair = race.map(({ step, label }) => button(`${label}: step ${step}`, "race", () => go(step)));
    part("shortcuts").replaceChildren(...pair, ...jumps, ...(isLong ? [fold] : []));
  }

  function select(failure) {
    if (failure === drawn) return;
    drawn = failure;
    part("verdict").hidden = !failure;
    if (failure) draw();
  }

  return {
    show(data) {
      ({ failures, race } = data);
    },
    /* A path through the explorer may have several. The band has the latest so far, or else the first. */
    moveTo: (at) => select(failures.findLast((failure) => failure.step <= at) ?? failures[0]),
  };
}
