import { isIP } from "node:net";
import path from "node:path";
import posix from "node:path/posix";
import querystring from "node:querystring";
import url from "node:url";

function outcome(work) {
  try {
    return work() ?? null;
  } catch (error) {
    return `${error.name} ${error.code}`;
  }
}

const URLS = [
  ...[
    "https://user:p%40ss@Example.COM:8080/a/../b c?x=1&y=2&x=3#top",
    "http://a.com",
    "http://a.com?q",
    "http://a.com:/#",
  ],
  ...["http://[::1]:81", "http://bücher.de/å", "HTTP://a.com\\b\\c?d\\e", " http://a.com/{x}|'y' ", "http://a.com;b/c"],
  ...["/a/b?c=d", "/a{b}", "/a b#c", "a/b", "?a", "#a", "", "//a.com/b", "//u@a.com/b", "file:///etc/hosts", "http:/a"],
  ...[
    "mailto:me@a.com",
    "postgres://u:p@db:5432/app?ssl=1",
    "redis://cache",
    "data:text/plain,a b",
    "localhost:3000/a",
  ],
  ...["javascript:alert('a')", "s3://my_bucket/key", "urn:isbn:1"],
];
const BASES = ["http://u@a.com/b/c/d?q#f", "https://a.com", "/one/two", "one/two/"];
const REFERENCES = ["g", "./g/", "../g", "../../../../g", "/g", "//b.com", "?y", "#s", "", ".", "..", "ftp://c.com/d"];

export const cases = {
  path: () => [
    ["", ".", "/", "a/b/", "/a/../../b.tar.gz", ".env", "a\\b", "//a//b."].map((text) =>
      ["normalize", "dirname", "basename", "extname", "isAbsolute", "parse"].map((name) => path[name](text)),
    ),
    [path.join("a", "", "../b", "/c"), path.resolve("/a", "b", "../c"), path.relative("/a/b", "/a/c/d")],
    [path.basename("a.txt", ".txt"), path.format({ dir: "a", name: "b", ext: "c" }), path.sep, path.posix === posix],
  ],
  "querystring.parse": () => [
    ["a=1&b=2&a=3&a", "a+b=c%20d%2B", "%zz=%e5&&=x&y==", "__proto__=1", ""].map((text) =>
      Object.entries(querystring.parse(text)),
    ),
    querystring.parse("a:1;b:2", ";", ":"),
    querystring.parse("a&b&c", null, null, { maxKeys: 2 }),
    querystring.parse("a=b+c", null, null, { decodeURIComponent: (text) => `<${text}>` }),
  ],
  "querystring.stringify": () => [
    querystring.stringify({ a: [1, "b c"], "å&": true, c: null, d: {}, e: Number.NaN, f: [], g: 1n, h: "!'*~" }),
    querystring.stringify({ a: 1, b: 2 }, ";", ":"),
    outcome(() => querystring.escape("\ud800")),
  ],
  "url.parse": () => Object.fromEntries(URLS.map((text) => [text, outcome(() => ({ ...url.parse(text) }))])),
  "url.parse with its options": () => [
    url.parse("/?a=1&a=2", true),
    url.parse("/", true),
    url.parse("//a/b", false, true),
  ],
  "url.format": () => [
    url.format({ protocol: "https", hostname: "a.com", port: 1, pathname: "b?#", query: { c: [1, 2] }, hash: "d" }),
    url.format({ protocol: "x", host: "a", auth: "u:p w", search: "b#", query: { c: 1 } }),
    url.format({ protocol: "http:", hostname: "::1" }),
    url.format({ protocol: "file", pathname: "/a" }),
    url.format({ pathname: "/a", query: {} }),
    url.format(new URL("https://u:p@bücher.de/?a#b"), { auth: false, fragment: false, unicode: true }),
    url.format("http://A.com"),
  ],
  "url.resolve": () => BASES.map((base) => REFERENCES.map((reference) => url.resolve(base, reference)).join(" ")),
  "file URLs, domains and options": () => [
    ["/a b/c#d?%\\", "/a/", "/"].map((text) => [
      url.pathToFileURL(text).href,
      url.fileURLToPath(url.pathToFileURL(text)),
    ]),
    ["http://a/b", "file://a/b", "file:///a%2Fb"].map((text) => outcome(() => url.fileURLToPath(text))),
    [url.domainToASCII("bücher.de"), url.domainToUnicode("xn--bcher-kva.de"), url.URL === URL],
    { ...url.urlToHttpOptions(new URL("https://u%40:p@[::1]:81/a?b#c")) },
  ],
  "net.isIP": () =>
    ["1.2.3.4", "1.2.3.256", "01.2.3.4", "1.2.3", "::", "::ffff:1.2.3.4", "fe80::1%eth0", ":::", "[::1]", "a"].map(
      isIP,
    ),
};
