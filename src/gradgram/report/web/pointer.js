// Point at a chart's marks or a passage's tokens with a mouse, a finger or the arrow keys, and show their figures.

const REACH = 70; // pixels by which a pointer may miss a mark, so that a label counts for its bar
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const tip = document.getElementById("tip");
let pointed = null; // { area, index }: Vega replaces its marks as it redraws, so the element is not kept
let mouseAt = { clientX: -1, clientY: -1 };

const least = (items, cost) =>
  items.map((item) => [cost(item), item]).reduce((best, next) => (next[0] < best[0] ? next : best), [Infinity])[1];
const gap = (low, high, otherLow, otherHigh) => Math.max(otherLow - high, low - otherHigh, 0);

// When the keys scroll the page under a resting mouse, a browser reports that as a move.
const mouseMoved = ({ pointerType, clientX, clientY }) =>
  pointerType === "mouse" && Math.hypot(clientX - mouseAt.clientX, clientY - mouseAt.clientY) >= 1;
addEventListener("pointermove", (event) => (mouseAt = event));

function nearest(marks, { clientX: x, clientY: y }) {
  return least(marks, (mark) => {
    const box = mark.getBoundingClientRect();
    const distance = Math.hypot(gap(box.left, box.right, x, x), gap(box.top, box.bottom, y, y));
    return distance <= REACH ? distance : Infinity;
  });
}

function neighbour(marks, from, [right, down]) {
  const here = from.getBoundingClientRect();
  return least(marks, (mark) => {
    const there = mark.getBoundingClientRect();
    const dx = (there.left + there.right - here.left - here.right) / 2;
    const dy = (there.top + there.bottom - here.top - here.bottom) / 2;
    const ahead = right * dx + down * dy;
    const aside = right ? Math.abs(dy) : gap(here.left, here.right, there.left, there.right);
    const leaves = ahead > (right ? 1 : 6); // tokens of one line differ a little in height
    return leaves ? ahead + 100 * aside + Math.abs(dx) / 100 : Infinity;
  });
}

function showTip() {
  document.querySelector(".pointed")?.classList.remove("pointed");
  const mark = pointed?.area.marks()[pointed.index];
  tip.hidden = !mark;
  if (!mark) return;
  mark.classList.add("pointed");
  tip.textContent = pointed.area.figures(mark);
  const box = mark.getBoundingClientRect();
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const tall = box.height > 60; // then the tip goes beside it
  const beside = box.right + 8 < room ? box.right + 8 : box.left - tip.offsetWidth - 8;
  const left = tall ? beside : (box.left + box.right - tip.offsetWidth) / 2;
  const below = box.bottom + tip.offsetHeight + 8 < innerHeight ? box.bottom + 6 : box.top - tip.offsetHeight - 6;
  tip.style.left = `${Math.max(Math.min(left, room), 8)}px`;
  tip.style.top = `${scrollY + (tall ? box.top : below)}px`;
}

// `area.marks()` lists what can be pointed at in `element`, `area.figures` describes one, and `area.choose` acts on it.
function makePointable(element, area) {
  function point(mark) {
    pointed = mark ? { area, index: area.marks().indexOf(mark) } : null;
    showTip();
    return mark;
  }
  function under(event) {
    const marks = area.marks();
    return marks.find((mark) => mark.contains(event.target)) ?? nearest(marks, event);
  }
  element.tabIndex = 0;
  element.setAttribute("role", "group");
  element.setAttribute("aria-describedby", "keys");
  element.addEventListener("pointermove", (event) => mouseMoved(event) && point(under(event)));
  element.addEventListener("pointerleave", (event) => mouseMoved(event) && point(null));
  element.addEventListener("click", (event) => {
    const mark = point(under(event));
    if (mark) area.choose(mark);
  });
  element.addEventListener("focus", () => element.matches(":focus-visible") && point(area.marks()[0]));
  element.addEventListener("blur", () => point(null));
  element.addEventListener("keydown", (event) => {
    const [marks, arrow] = [area.marks(), ARROWS[event.key]];
    const mark = pointed?.area === area ? marks[pointed.index] : undefined;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (arrow) {
      const step = area.inOrder && arrow[0]; // text runs on from the end of a line
      const next = !mark ? marks[0] : step ? marks[pointed.index + step] : neighbour(marks, mark, arrow);
      next?.scrollIntoView({ block: "nearest" });
      point(next ?? mark);
    } else if (mark && (event.key === "Enter" || event.key === " ")) area.choose(mark);
    else if (event.key === "Escape") point(null);
    else return;
    event.preventDefault();
  });
}
