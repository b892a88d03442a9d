// A server on the official TypeScript SDK, 1 or 2. Arguments: stdio|http, a port, and the SDK's major version.
const { randomUUID } = require("node:crypto");
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { getRequestListener } = require("@hono/node-server");
const { z } = require("zod");

const [mode, port, major] = process.argv.slice(2);
const isOld = major === "1";
const sdk = require(isOld ? "@modelcontextprotocol/sdk/server/mcp.js" : "@modelcontextprotocol/server");
const log = (event) => appendFileSync("log", `${event}\n`);
const say = (text) => ({ content: [{ type: "text", text }] });
let hasGrown = false;
let handler;

function build() {
  const server = new sdk.McpServer({ name: "peer", version: "1" });
  const addExtra = () => server.registerTool("extra", {}, () => say("new"));
  const schemas = { inputSchema: z.object({ a: z.number(), b: z.number() }), outputSchema: z.object({ sum: z.number() }) };
  server.registerTool("add", schemas, ({ a, b }) => ({ ...say("Added."), structuredContent: { sum: a + b } }));
  server.registerTool("count", {}, async (context) => {
    const { _meta, notify, sendNotification } = context.mcpReq ?? context;
    const params = { progressToken: _meta.progressToken, progress: 1, total: 2, message: "half" };
    await (notify ?? sendNotification)({ method: "notifications/progress", params });
    return say("counted");
  });
  server.registerTool("grow", {}, () => {
    hasGrown = true;
    addExtra();
    handler?.notify.toolsChanged();
    return say("grown");
  });
  server.registerTool("wait", {}, (context) => {
    (context.mcpReq ?? context).signal.addEventListener("abort", () => log("cancelled"));
    log("waiting");
    return new Promise(() => {});
  });
  server.registerTool("crash", {}, () => {
    log("crash");
    process.exit(3);
  });
  if (hasGrown) addExtra();
  const note = (uri, text) => ({ contents: [{ uri: uri.href, text }] });
  server.registerResource("fixed", "note://fixed", {}, (uri) => note(uri, "fixed"));
  const template = new sdk.ResourceTemplate("note://by/{name}", { list: undefined });
  server.registerResource("by", template, {}, (uri, { name }) => note(uri, `by ${name}`));
  return server;
}

function withSessions() {
  const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  return async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await build().connect(transport);
    }
    await transport.handleRequest(request, response);
  };
}

if (mode === "http") {
  handler = isOld ? undefined : sdk.createMcpHandler(build);
  const http = createServer(isOld ? withSessions() : getRequestListener((request) => handler.fetch(request)));
  http.listen(Number(port), "127.0.0.1", () => console.log(String(http.address().port)));
} else if (isOld) {
  const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
  build().connect(new StdioServerTransport());
} else {
  require("@modelcontextprotocol/server/stdio").serveStdio(build);
}
