// Additions to the theme: toggles, the navigation drawer, search highlights and overflow handling.
// search.js and booktools/pdf.py use some of these globals.
const WORD_PATTERN = /[\p{L}\p{N}]+(?:['’]\p{L}+)?/gu;
const SCROLLABLE_SELECTOR =
  "main :is(div.math mjx-container, span.math, .text_html, .pst-scrollable-table-container, pre)";
const SCROLL_CUE_HTML = '<span class="scroll-cue">Scroll sideways for the rest →</span>';

// Tests for whether a formula may break before `node`, in order of preference.
const BREAK_PREDICATES = [
  // After a \quad.
  ({ previousElementSibling: previous }) =>
    previous?.matches("mjx-mstyle:has(> mjx-mspace:only-child)") && previous.offsetWidth > 10,
  // Before a relation other than the first.
  (node) => node.matches("mjx-mo[space='4'] ~ mjx-mo[space='4']"),
  // Before a binary operator such as + or −.
  (node) => node.matches("mjx-mo[space='3']"),
];

// sphinx-togglebutton handles a click on a title, but not on the title's child elements.
document.addEventListener(
  "click",
  (event) => {
    const title = event.target.closest(".toggle > .admonition-title");
    if (title && title !== event.target) {
      event.preventDefault();
      event.stopPropagation();
      title.click();
    }
  },
  { capture: true },
);

// A fragment link does not reload the page, so the drawer that contains it would stay open.
document.addEventListener("click", ({ target }) =>
  target.closest("a[href]")?.closest("dialog")?.close(),
);

/** Wrap each occurrence of the lower-case `words` under `root` in a span.highlighted. */
function highlightWords(root, words) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const textNodes = [];
  while (walker.nextNode()) textNodes.push(walker.currentNode);
  for (const textNode of textNodes) {
    if (textNode.parentElement.closest(".math, svg, pre, style")) continue;
    // Wrapping splits the node, so go backwards to keep the earlier offsets valid.
    for (const { 0: word, index } of [...textNode.data.matchAll(WORD_PATTERN)].reverse()) {
      if (!words.has(word.toLowerCase())) continue;
      const range = new Range();
      range.setStart(textNode, index);
      range.setEnd(textNode, index + word.length);
      range.surroundContents(
        Object.assign(document.createElement("span"), { className: "highlighted" }),
      );
    }
  }
}

/** Highlight the words in the URL's `mark` parameter, and scroll to the first in its section. */
function showSearchMatches() {
  const words = new URLSearchParams(location.search).get("mark");
  const section = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!words || !section) return;
  highlightWords(document.querySelector("article"), new Set(words.split(" ")));
  section.scrollIntoView({ behavior: "instant" });
  const firstMatch = section.querySelector(".highlighted:not(.solution *)");
  if (firstMatch?.getBoundingClientRect().bottom > innerHeight) {
    firstMatch.scrollIntoView({ block: "center", behavior: "instant" });
  }
}

function isOverflowing(box) {
  // scrollWidth includes a formula's hidden copy for screen readers, which is often wider.
  const formula = box.closest(".math") && box.querySelector("mjx-math");
  return box.clientWidth > 0 && (formula?.offsetWidth ?? box.scrollWidth) > box.clientWidth + 2;
}

function findOverflowingBoxes() {
  return [...document.querySelectorAll(SCROLLABLE_SELECTOR)].filter(isOverflowing);
}

/**
 * Group the children of `parent` into nested mjx-run elements, between which a line can break.
 * `level` is an index into BREAK_PREDICATES. MathJax 3 does not break lines itself.
 */
function allowLineBreaks(parent, level = 0) {
  const canBreakBefore = BREAK_PREDICATES[level];
  if (!canBreakBefore) return;
  const groups = [];
  for (const node of parent.children) {
    if (!groups.length || canBreakBefore(node)) groups.push([]);
    groups.at(-1).push(node);
  }
  for (const nodes of groups) {
    const run = parent.appendChild(document.createElement("mjx-run"));
    run.append(...nodes);
    allowLineBreaks(run, level + 1);
  }
  parent.classList.add("breakable");
}

/** Break wide formulas. Label what still overflows, because clipped content can look complete. */
function fitToWidth() {
  for (const box of findOverflowingBoxes()) {
    for (const formula of box.querySelectorAll("mjx-math:not(.breakable)"))
      allowLineBreaks(formula);
  }
  const boxesNeedingCue = new Set(
    findOverflowingBoxes().map((box) => box.closest(".math, .highlight") ?? box),
  );
  for (const cue of document.querySelectorAll(".scroll-cue")) {
    if (!boxesNeedingCue.delete(cue.nextElementSibling)) cue.remove();
  }
  for (const box of boxesNeedingCue) box.insertAdjacentHTML("beforebegin", SCROLL_CUE_HTML);
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitToWidth();
  showSearchMatches();
  addEventListener("resize", fitToWidth);
  // Collapsed code has zero width, so measure again when it opens.
  document.addEventListener("toggle", fitToWidth, { capture: true });
});
