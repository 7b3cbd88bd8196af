// DOMParser and XMLSerializer. `parse5` gives HTML a browser's tree, and `linkedom` its API. `@xmldom/xmldom` parses
// XML with namespaces, and `css-select` gives it selectors.
import { defineGlobals } from "../../host.js";
import { getLibrary, onLibraryLoad } from "../../libraries.js";
import { defineClassTag } from "../inspect.js";

const XML_TYPES = ["text/xml", "application/xml", "application/xhtml+xml", "image/svg+xml"];
const ELEMENT_NODE = 1;

/** @param {string} name */
const getPackage = (name) => getLibrary(name, "DOMParser");

/** How `css-select` reads the nodes of `@xmldom/xmldom`. As in a browser, a type selector ignores the prefix. */
const XML_ADAPTER = {
  isTag: (/** @type {any} */ node) => node.nodeType === ELEMENT_NODE,
  getName: (/** @type {any} */ element) => element.localName,
  getAttributeValue: (/** @type {any} */ element, /** @type {string} */ name) =>
    element.getAttribute(name) ?? undefined,
  hasAttrib: (/** @type {any} */ element, /** @type {string} */ name) => element.hasAttribute(name),
  getChildren: (/** @type {any} */ node) => Array.from(node.childNodes ?? []),
  getParent: (/** @type {any} */ node) => node.parentNode,
  getSiblings: (/** @type {any} */ node) => Array.from(node.parentNode?.childNodes ?? [node]),
  getText: (/** @type {any} */ node) => node.textContent ?? "",
  removeSubsets: (/** @type {unknown[]} */ nodes) => nodes,
};

/** Adds the parts of a browser's API that `@xmldom/xmldom` lacks. @param {any} xmldom */
function extendXmlNodes({ Document, Element, Node, NodeList }) {
  /** @type {(method: string, selector: string, root: unknown) => any} */
  const select = (method, selector, root) =>
    getPackage("css-select")[method](selector, XML_ADAPTER.getChildren(root), {
      adapter: XML_ADAPTER,
      xmlMode: true,
      context: root,
      relativeSelector: false,
    });
  /** @type {(start: any, direction: string) => unknown} */
  function findElement(start, direction) {
    while (start && !XML_ADAPTER.isTag(start)) start = start[direction];
    return start ?? null;
  }
  /** @type {Record<string, any> & ThisType<any>} */
  const members = {
    querySelector(/** @type {string} */ selector) {
      return select("selectOne", selector, this);
    },
    querySelectorAll(/** @type {string} */ selector) {
      return select("selectAll", selector, this);
    },
    matches(/** @type {string} */ selector) {
      return getPackage("css-select").is(this, selector, { adapter: XML_ADAPTER, xmlMode: true });
    },
    closest(/** @type {string} */ selector) {
      return this.matches(selector) ? this : (this.parentElement?.closest(selector) ?? null);
    },
    get firstElementChild() {
      return findElement(this.firstChild, "nextSibling");
    },
    get lastElementChild() {
      return findElement(this.lastChild, "previousSibling");
    },
    get nextElementSibling() {
      return findElement(this.nextSibling, "nextSibling");
    },
    get previousElementSibling() {
      return findElement(this.previousSibling, "previousSibling");
    },
    get childElementCount() {
      return this.children.length;
    },
    get outerHTML() {
      return this.toString();
    },
    get innerHTML() {
      return XML_ADAPTER.getChildren(this).join("");
    },
  };
  for (const Class of [Document, Element])
    Object.defineProperties(Class.prototype, Object.getOwnPropertyDescriptors(members));
  NodeList.prototype.forEach ??= Array.prototype.forEach;
  Node.prototype.remove ??= /** @this {any} */ function () {
    this.parentNode?.removeChild(this);
  };
}

/** Adds the collections of tables, which `linkedom` lacks. @param {any} linkedom */
function extendHtmlElements({ HTMLElement }) {
  /** @type {(element: any, tags: string[]) => any[]} */
  const findChildren = (element, tags) => [...element.children].filter((child) => tags.includes(child.localName));
  /** @type {Record<string, [tags: string[], get: (element: any) => unknown]>} */
  const getters = {
    cells: [["tr"], (row) => findChildren(row, ["td", "th"])],
    tBodies: [["table"], (table) => findChildren(table, ["tbody"])],
    tHead: [["table"], (table) => findChildren(table, ["thead"])[0] ?? null],
    tFoot: [["table"], (table) => findChildren(table, ["tfoot"])[0] ?? null],
    colSpan: [["td", "th"], (cell) => Number(cell.getAttribute("colspan")) || 1],
    rowSpan: [["td", "th"], (cell) => Number(cell.getAttribute("rowspan")) || 1],
    rows: [
      ["table", "thead", "tbody", "tfoot"],
      (parent) =>
        [parent, ...["thead", "tbody", "tfoot"].flatMap((tag) => findChildren(parent, [tag]))].flatMap((section) =>
          findChildren(section, ["tr"]),
        ),
    ],
  };
  for (const [name, [tags, getValue]] of Object.entries(getters)) {
    Object.defineProperty(HTMLElement.prototype, name, {
      configurable: true,
      get() {
        return tags.includes(this.localName) ? getValue(this) : undefined;
      },
    });
  }
}

/** @param {string} text @param {string} type */
function parseXml(text, type) {
  const { DOMParser: XmlParser, onWarningStopParsing } = getPackage("@xmldom/xmldom");
  try {
    return new XmlParser({ onError: onWarningStopParsing }).parseFromString(text.replace(/^\ufeff/, ""), type);
  } catch (error) {
    // A browser returns a `parsererror` document, in which a script that does not check finds nothing.
    const { message, locator } = /** @type {Error & { locator?: { lineNumber: number } }} */ (error);
    const reason = /^Reporting \w+ "(.*)" caused/s.exec(message)?.[1] ?? message;
    throw new SyntaxError(
      `The XML is not well-formed${locator?.lineNumber ? `, at line ${locator.lineNumber}` : ""}: ${reason}`,
    );
  }
}

class DOMParser {
  /** @param {unknown} text @param {string} type */
  parseFromString(text, type) {
    if (XML_TYPES.includes(type)) return parseXml(`${text}`, type);
    if (type !== "text/html") throw new TypeError(`The type must be text/html or one of ${XML_TYPES.join(", ")}`);
    const { parse, serialize } = getPackage("parse5");
    const html = serialize(parse(`${text}`, { scriptingEnabled: false }), { scriptingEnabled: false });
    return new (getPackage("linkedom").DOMParser)().parseFromString(html, type);
  }
}

class XMLSerializer {
  /** @param {unknown} node */
  serializeToString(node) {
    return String(node);
  }
}

defineClassTag(DOMParser);
defineClassTag(XMLSerializer);
onLibraryLoad("@xmldom/xmldom", extendXmlNodes);
onLibraryLoad("linkedom", (linkedom) => {
  extendHtmlElements(linkedom);
  defineGlobals({ DOMParser, XMLSerializer });
});
