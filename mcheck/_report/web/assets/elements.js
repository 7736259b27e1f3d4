/* Makes the page's elements. Users' text enters the page only through these, as text nodes. */

const part = (id) => document.getElementById(id);

/* Text with each right-to-left phrase set apart, so that it cannot turn round the code between two of them. */
function inOrder(text) {
  const apart = (phrase) => Object.assign(document.createElement("bdi"), { textContent: phrase });
  return text.split(RIGHT_TO_LEFT).map((piece, i) => (i % 2 ? apart(piece) : piece));
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flatMap((child) => (typeof child === "string" ? inOrder(child) : child)));
  return node;
}

function button(text, className, onclick) {
  return Object.assign(element("button", className, text), { onclick });
}

/* The text, or if it is much longer than `most`, its two ends around a button that opens the rest. */
function folded(text, most = 160) {
  const letters = [...text];
  if (letters.length <= most + 24) return [text];
  // Each end stops at a space, if it has one.
  const half = Math.floor(most / 2);
  const head = letters.slice(0, half).join("").replace(/(?<= )\S{1,12}$/u, "");
  const tail = letters.slice(-half).join("").replace(/^\S{1,12}(?= )/u, "");
  const middle = text.slice(head.length, text.length - tail.length);
  const open = button(`\u2026 ${[...middle].length.toLocaleString("en")} more \u2026`, "fold", () => {
    open.replaceWith(...inOrder(middle));
  });
  return [head, open, tail];
}
