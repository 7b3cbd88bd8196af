// The packages that need no config, the libraries behind web and Node APIs, and the rules by which npm installs.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Registry } from "../fixtures/packages/registry.mjs";
import { Project, createProject } from "../harness/relay.mjs";

/** One cache for all the tests, so that the bundler is fetched once. */
const shared = new Project();
const cacheDir = join(shared.root, "cache");
after(() => shared.close());

const STANDARD_JOBS = {
  'import _ from "lodash"; _.sum([1, 2])': "3",
  'import { z } from "zod"; z.number().safeParse("1").success': "false",
  'import YAML from "yaml"; YAML.parse("a: [1]")': '{"a":[1]}',
  'import Papa from "papaparse"; Papa.unparse([["a,b"]])': '"a,b"',
  'import { parse } from "csv-parse/sync"; parse("a\\n1", { columns: true })': '[{"a":"1"}]',
  'import { load } from "cheerio"; load("<p>a<p>b")("p").length': "2",
  'import { XMLParser } from "fast-xml-parser"; new XMLParser().parse("<a>1</a>")': '{"a":1}',
  'import { format } from "date-fns"; format(new Date(2024, 1, 29), "PP")': "Feb 29, 2024",
  'const Decimal = require("decimal.js"); new Decimal("0.1").plus("0.2").toString()': "0.3",
  'import { marked } from "marked"; marked.parseInline("*a*")': "<em>a</em>",
  'import { zipSync, unzipSync } from "fflate"; unzipSync(zipSync({ a: Uint8Array.of(7) })).a[0]': "7",
  [`import ExcelJS from "exceljs";
    const [book, copy] = [new ExcelJS.Workbook(), new ExcelJS.Workbook()];
    book.addWorksheet("s").addRow(["a", 2]);
    (await copy.xlsx.load(await book.xlsx.writeBuffer())).worksheets[0].getCell("B1").value`]: "2",
  [`import { PDFDocument } from "pdf-lib";
    const pdf = await PDFDocument.create();
    pdf.addPage().drawText("a");
    (await PDFDocument.load(await pdf.save())).getPageCount()`]: "1",
  [`import * as echarts from "echarts";
    const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width: 300, height: 200 });
    chart.setOption({ xAxis: { data: ["Q1"] }, yAxis: {}, series: [{ type: "bar", data: [1] }] });
    return /^<svg[^]*>Q1</.test(chart.renderToSVGString())`]: "true",
};

test("each standard package works with no config", async (t) => {
  const agent = await createProject(t, { cacheDir }).connectStdio();
  for (const [code, expected] of Object.entries(STANDARD_JOBS)) assert.equal(await agent.runOrThrow(code), expected);
  assert.match((await agent.run('import "zod@^3"')).text, /asks for zod@\^3, but the standard set gives 4/);
});

test("packages that need zlib, streams and secret keys work", async (t) => {
  const dependencies = { "adm-zip": "*", "iconv-lite": "*", jsonwebtoken: "^9" };
  const agent = await createProject(t, { cacheDir, npm: { dependencies } }).connectStdio();
  const code = `const [Zip, iconv, jwt] = [require("adm-zip"), require("iconv-lite"), require("jsonwebtoken")];
    const zip = new Zip();
    zip.addFile("a", iconv.encode(jwt.sign({ id: 7 }, "key"), "utf16-be"));
    jwt.verify(iconv.decode(new Zip(zip.toBuffer()).readFile("a"), "utf16-be"), "key").id`;
  assert.equal(await agent.runOrThrow(code), "7");
});

test("policy.packages.deny removes a standard package, and no library", async (t) => {
  const agent = await createProject(t, { cacheDir, policy: { packages: { deny: ["*"] } } }).connectStdio();
  assert.match((await agent.run('import "lodash"')).text, /lodash is denied by policy\.packages\.deny/);
  assert.doesNotMatch((await agent.client.listTools()).tools[0].description, /lodash/);
  assert.equal(await agent.runOrThrow("ReadableStream.name"), "ReadableStream");
});

test("only a script that uses a library contacts the registry, and one that may not need it runs without", async (t) => {
  const project = createProject(t, {});
  const registry = await Registry.start(project);
  Object.assign(project.env, { NPM_CONFIG_REGISTRY: registry.url });
  const agent = await project.connectStdio();
  const plain = 'import zlib from "node:zlib"; [zlib.gzipSync("Temporal").length, new TextDecoder("gbk"), ({}).body]';
  await agent.runOrThrow(plain);
  assert.deepEqual(registry.requests, []);
  assert.equal(await agent.runOrThrow(`(await new Response('{"body":1}').json()).body`), "1");
  assert.match((await agent.run("Temporal.Now.instant()")).text, /uses Temporal, which the relay downloads.*no such/);
});

test("versions and credentials follow npm's rules", async (t) => {
  const config = {
    cacheDir,
    policy: { packages: { allow: ["@test/*", "@private/*"] } },
    npm: { lockfile: "lock.json" },
  };
  const project = createProject(t, config, { env: { SET_TOKEN: "token-7" } });
  const registry = await Registry.start(project);
  const publish = (name, version, manifest) =>
    registry.publish(name, version, { "index.js": `module.exports = "${version}"` }, { manifest });
  publish("@test/old", "1.0.0");
  publish("@test/old", "1.1.0", { deprecated: "broken" });
  publish("@test/optional", "2.0.0", { optionalDependencies: { "@test/absent": "1" } });
  publish("@test/locked", "3.0.0");
  publish("@test/locked", "3.1.0");
  publish("@private/a", "4.0.0");
  project.write("lock.json", { packages: { "node_modules/@test/locked": { version: "3.0.0" } } });
  const host = registry.url.replace("http:", "");
  appendFileSync(
    join(project.dir, ".npmrc"),
    `${host}/private:_authToken=\${SET_TOKEN?}\n${host}/:_authToken=\${UNSET?}\n`,
  );
  const authorizations = new Set();
  registry.intercept = ({ url, headers }) => void authorizations.add(`${url.split("/")[1]} ${headers.authorization}`);
  const agent = await project.connectStdio();
  const code =
    '[require("@test/old"), require("@test/optional"), require("@test/locked"), require("@private/a")].join()';
  assert.equal(await agent.runOrThrow(code), "1.0.0,2.0.0,3.0.0,4.0.0");
  assert.equal(await agent.runOrThrow('require("@test/old@1.1.0")'), "1.1.0");
  assert.deepEqual(
    [...authorizations].filter((line) => line.includes("Bearer")),
    ["private Bearer token-7"],
  );
});
