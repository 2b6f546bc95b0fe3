// mcp_server.cjs TRANSPORT [PORT]: a server on the official TypeScript SDK, for tests/e2e/mcp_sdks.rs.
// It offers what mcp_server.py does. The transport `oauth` is streamable HTTP behind a login.

const { randomUUID } = require("node:crypto");
const { NodeStreamableHTTPServerTransport } = require("@modelcontextprotocol/node");
const { McpServer } = require("@modelcontextprotocol/server");
const auth = require("@modelcontextprotocol/server-legacy/auth");
const { SSEServerTransport } = require("@modelcontextprotocol/server-legacy/sse");
const { StdioServerTransport } = require("@modelcontextprotocol/server/stdio");
const express = require("express");
const { z } = require("zod");

const [kind, port] = process.argv.slice(2);
const said = (text) => ({ content: [{ type: "text", text }] });

function notes() {
  const server = new McpServer({ name: "notes", version: "1" }, { instructions: "Notes are short." });
  const numbers = z.object({ a: z.number().int(), b: z.number().int() });
  server.registerTool("add", { description: "Add two numbers.", inputSchema: numbers }, ({ a, b }) => said(`${a + b}`));
  server.registerTool("order", { description: "Ask the user for an order." }, async ({ mcpReq }) => {
    const properties = { count: { type: "integer" }, wrapped: { type: "boolean" } };
    const requestedSchema = { type: "object", properties, required: ["count", "wrapped"] };
    const question = { message: "What will it be?", requestedSchema };
    const { action, content } = await server.server.elicitInput(question, { relatedRequestId: mcpReq.id });
    return said(action === "accept" ? `ordered count=${content.count}` : action);
  });
  server.registerTool("grow", { description: "Add a tool." }, () => {
    server.registerTool("extra", { description: "A late tool." }, () => said("grown"));
    return said("done");
  });
  server.registerResource("today", "notes://today", { description: "Today's note." }, (uri) => ({
    contents: [{ uri: uri.href, text: "Water the plants." }],
  }));
  const argsSchema = z.object({ file: z.string(), focus: z.string().optional() });
  server.registerPrompt("review", { description: "Review a file.", argsSchema }, ({ file, focus }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Review ${file} for ${focus}.` } }],
  }));
  return server;
}

// Every login is granted. A refresh token works once. /expire ends all access tokens, /revoke-all all tokens,
// and /forget the access tokens and the clients.
function requireLogin(app) {
  const [clients, codes, accessTokens, refreshTokens] = [new Map(), new Map(), new Set(), new Set()];
  const resource = new URL(`http://127.0.0.1:${port}/mcp`);
  function issue() {
    const [access_token, refresh_token] = [randomUUID(), randomUUID()];
    accessTokens.add(access_token);
    refreshTokens.add(refresh_token);
    return { access_token, refresh_token, token_type: "bearer", expires_in: 3600 };
  }
  const provider = {
    clientsStore: {
      getClient: (id) => clients.get(id),
      registerClient(client) {
        clients.set(client.client_id, client);
        return client;
      },
    },
    async authorize(_, { codeChallenge, redirectUri, state }, response) {
      const code = randomUUID();
      codes.set(code, codeChallenge);
      response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`);
    },
    challengeForAuthorizationCode: async (_, code) => codes.get(code),
    exchangeAuthorizationCode: async () => issue(),
    async exchangeRefreshToken(_, token) {
      if (!refreshTokens.delete(token)) throw new auth.InvalidGrantError("used already");
      return issue();
    },
    async verifyAccessToken(token) {
      if (!accessTokens.has(token)) throw new auth.InvalidTokenError("expired");
      return { token, clientId: "any", scopes: [], expiresAt: Date.now() / 1000 + 3600 };
    },
  };
  app.use(auth.mcpAuthRouter({ provider, issuerUrl: new URL(resource.origin), resourceServerUrl: resource }));
  app.get(["/expire", "/revoke-all", "/forget"], (request, response) => {
    accessTokens.clear();
    if (request.path === "/revoke-all") refreshTokens.clear();
    if (request.path === "/forget") clients.clear();
    response.end();
  });
  const resourceMetadataUrl = auth.getOAuthProtectedResourceMetadataUrl(resource);
  app.use("/mcp", auth.requireBearerAuth({ verifier: provider, resourceMetadataUrl }));
}

function listen() {
  const [app, sessions] = [express(), new Map()];
  if (kind === "oauth") requireLogin(app);
  app.all("/mcp", async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await notes().connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  app.get("/sse", async (_, response) => {
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    await notes().connect(transport);
  });
  app.post("/messages", (request, response) => sessions.get(request.query.sessionId).handlePostMessage(request, response));
  app.listen(Number(port), "127.0.0.1");
}

if (kind === "stdio") notes().connect(new StdioServerTransport());
else listen();
