// Uses the served tools through the TypeScript SDK: version 1 is the package `sdk`, and version 2 is `client`.
const assert = require("node:assert/strict");
const fs = require("node:fs");

const [prefix, name] = process.argv.slice(2);
const { PROJECT, PROGRAM, URL: ENDPOINT, TOKEN } = process.env;
const isOld = name === "sdk";
const load = (path) => require("node:module").createRequire(`${prefix}/`)(`@modelcontextprotocol/${name}${path}`);
const { Client } = load(isOld ? "/client/index.js" : "");
const { StdioClientTransport } = load(isOld ? "/client/stdio.js" : "/stdio");
const { StreamableHTTPClientTransport } = load(isOld ? "/client/streamableHttp.js" : "");

async function exercise(label, transport) {
  const settings = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } };
  const client = new Client({ name: "typescript", version: "1" }, settings);
  const elicitation = isOld ? load("/types.js").ElicitRequestSchema : "elicitation/create";
  client.setRequestHandler(elicitation, () => ({ action: "accept", content: { approve: true } }));
  // Version 1 tells only the transport, and only one that asks.
  if (isOld) transport.setProtocolVersion ??= (agreed) => (transport.protocolVersion = agreed);
  await client.connect(transport);
  const call = (name, args, options) =>
    client.callTool({ name, arguments: args }, ...(isOld ? [undefined, options] : [options]));

  const { tools } = await client.listTools();
  assert.equal(tools.find((tool) => tool.name === "read_file").annotations.readOnlyHint, true);
  await call("write_file", { path: label, content: "low tide\n" });
  assert.match((await call("read_file", { path: label })).content[0].text, /low tide/);
  assert.equal((await call("read_file", { path: "../outside" })).isError, true);

  // The second command gets the lock only once the first is dead.
  const abort = new AbortController();
  const linger = { command: "exec 9>alive; flock 9; echo up; sleep 600" };
  const onprogress = ({ message }) => abort.abort(`saw ${message}`);
  await assert.rejects(call("run_shell", linger, { signal: abort.signal, onprogress }), /saw up/);
  assert.match((await call("run_shell", { command: "flock alive echo free" })).content[0].text, /free/);

  await call("delete_file", { path: label });
  assert.equal(fs.existsSync(`${PROJECT}/${label}`), false);
  console.log(label, isOld ? transport.protocolVersion : client.getNegotiatedProtocolVersion());
  await client.close();
}

async function main() {
  await exercise("stdio", new StdioClientTransport({ command: PROGRAM, args: ["--mcp", "--shell"], cwd: PROJECT }));
  const requestInit = { headers: { Authorization: `Bearer ${TOKEN}` } };
  await exercise("http", new StreamableHTTPClientTransport(new URL(ENDPOINT), { requestInit }));
}

main();
