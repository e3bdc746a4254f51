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
 * Puts the children in this order, and leaves the keyboard's focus where it was.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function arrange(parent, children) {
  const current = parent.children;
  if (current.length === children.length && children.every((child, index) => child === current[index])) return;
  const focused = document.activeElement;
  parent.replaceChildren(...children);
  if (focused instanceof HTMLElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}
