const parser = new DOMParser();
const page = parser.parseFromString("<title>T</title><table><tr><td>a&amp;b<td>2</table><p>x<p>y", "text/html");
console.log(page.title, page.body.querySelectorAll("p").length, page.querySelectorAll("tbody > tr").length);
console.log([...page.querySelector("table").rows[0].cells].map((cell) => cell.textContent).join());

const xml = '<rss xmlns:dc="urn:dc"><item id="1"><pubDate>d</pubDate><dc:creator><![CDATA[<A>]]></dc:creator></item></rss>';
const feed = parser.parseFromString(xml, "application/xml");
const item = feed.querySelector('rss > item[id="1"]');
console.log(item.querySelector("pubDate").textContent, item.querySelector("creator").textContent);
console.log(feed.getElementsByTagNameNS("urn:dc", "creator").length, item.querySelectorAll(":scope > *").length);
console.log(new XMLSerializer().serializeToString(item.firstElementChild));
parser.parseFromString("<a>\n<b></a>", "text/xml");
// contains: T 2 1
// contains: a&b,2
// contains: d <A>
// contains: 1 2
// contains: <pubDate>d</pubDate>
// fails: The XML is not well-formed, at line 2
