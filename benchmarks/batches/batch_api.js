// An API with no limit that takes one record a call, or many at /batch.
// node batch_api.js PORT TLS_PORT CERTIFICATE KEY. GET /count tells how many records it has taken.
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");

const [port, tlsPort, certificate, key] = process.argv.slice(2);
let count = 0;

function create(record) {
  count += 1;
  return { id: record.id, created: true };
}

function answer(request, response) {
  const reply = (value) => {
    response.setHeader("Content-Type", "application/json");
    response.end(JSON.stringify(value));
  };
  if (request.url === "/count") return reply(count);
  let body = "";
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () => {
    const sent = JSON.parse(body);
    reply(request.url === "/batch" ? { results: sent.items.map(create) } : create(sent));
  });
}

const options = { keepAliveTimeout: 60_000 };
const tls = { cert: fs.readFileSync(certificate), key: fs.readFileSync(key) };
const at = (port) => ({ port: Number(port), host: "127.0.0.1", backlog: 2048 });
https
  .createServer({ ...options, ...tls }, answer)
  .listen(at(tlsPort), () => http.createServer(options, answer).listen(at(port)));
