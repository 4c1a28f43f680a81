// An API with no limit that takes one record a call, or many at /batch.
// node batch_api.js PORT. GET /count tells how many records it has taken.
const http = require("node:http");

let count = 0;

function create(record) {
  count += 1;
  return { id: record.id, created: true };
}

http
  .createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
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
  })
  .listen({ port: Number(process.argv[2]), host: "127.0.0.1", backlog: 2048 });
