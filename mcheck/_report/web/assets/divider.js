/* The divider to the right of a pane, which the pointer or the arrow keys move. */
function mcheckDivider(divider, pane) {
  const STEP = 40; // pixels for each press of a key

  function moveTo(x) {
    const share = (100 * (x - pane.getBoundingClientRect().left)) / pane.parentNode.clientWidth;
    divider.ariaValueNow = Math.round(Math.max(15, Math.min(85, share)));
    pane.style.setProperty("--share", `${divider.ariaValueNow}%`);
  }

  divider.onpointerdown = (event) => {
    event.preventDefault(); // or dragging would select text
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) moveTo(event.clientX);
  };
  divider.onkeydown = (event) => {
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!way) return;
    event.stopPropagation();
    moveTo(pane.getBoundingClientRect().right + way * STEP);
  };
}
