// Small helpers for the document. Text only ever goes in as text.

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement}
 */
export function find(selector, within = document) {
  const element = within.querySelector(selector);
  if (!element) throw new Error(`The page has no ${selector}`);
  return /** @type {HTMLElement} */ (element);
}

/** @param {string} id */
export function fromTemplate(id) {
  return document.importNode(/** @type {HTMLTemplateElement} */ (find(`#${id}`)).content, true);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Leaves unchanged text alone, so that it stays selected and is not read aloud again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Rebuilds an element's children if what they show has changed.
 * @param {HTMLElement} element
 * @param {unknown} shown
 * @param {() => Node[]} build
 */
export function rebuildOnChange(element, shown, build) {
  const key = JSON.stringify(shown);
  if (lastShown.get(element) !== key) element.replaceChildren(...build());
  lastShown.set(element, key);
}

/** @type {WeakMap<HTMLElement, string>} */
const lastShown = new WeakMap();

/**
 * Gives each item a child, in their order. An item keeps its child for as long as it keeps its key, or a
 * click or the focus would be lost.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => HTMLElement} create
 * @param {(child: HTMLElement, item: Item) => void} fill
 */
export function showList(parent, items, keyOf, create, fill) {
  const current = /** @type {HTMLElement[]} */ ([...parent.children]);
  const spare = new Map(current.map((child) => [child.dataset.key, child]));
  const children = items.map((item) => {
    const key = keyOf(item);
    const child = spare.get(key) ?? create(item);
    spare.delete(key);
    child.dataset.key = key;
    fill(child, item);
    return child;
  });
  if (current.length !== children.length || children.some((child, index) => child !== current[index])) {
    parent.replaceChildren(...children);
  }
}

/**
 * Makes a change, after which the keyboard's focus is where it was, and in view if it was. If that
 * element has gone, the focus goes to a place that is always there.
 * @param {() => void} change
 */
export function keepFocus(change) {
  const focused = document.activeElement;
  const wasSeen = focused?.matches(":focus-visible") && isInView(focused);
  change();
  if (!(focused instanceof HTMLElement) || focused === document.body) return;
  if (document.activeElement !== focused && hasFocus(document.body)) return;
  if (!focused.checkVisibility() || (wasSeen && !isInView(focused))) reveal(focused);
  else focused.focus({ preventScroll: true });
}

/**
 * Focuses an element and scrolls to it, or does so for the nearest thing to it if it is not shown.
 * @param {Element | null | undefined} element
 */
export function reveal(element) {
  const places = [element, ...["#details-close", "#token", "#groups [aria-pressed=true]", "#theme"].map((it) => document.querySelector(it))];
  const place = /** @type {HTMLElement} */ (places.find((each) => each?.checkVisibility()));
  place.focus({ preventScroll: true });
  place.scrollIntoView({ block: "nearest" });
}

/**
 * Whether something that is shown inside the element has the focus.
 * @param {Element} element
 */
export function hasFocus(element) {
  const focused = document.activeElement;
  return focused !== element && element.contains(focused) && focused?.checkVisibility() === true;
}

/** @param {Element} element */
function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
