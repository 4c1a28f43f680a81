// node bullmq.js FILE adds its records to a queue in bulk, posts each to API_URL, and exits.
// A 429 pauses the whole queue for a second, as BullMQ's guide to manual rate limits shows.
// With WRAP set, a record is sent as that field of an object.
const fs = require("node:fs");
const { Queue, Worker } = require("bullmq");

const { API_URL, REDIS_URL, WRAP, LIMITED } = process.env;
const { hostname, port } = new URL(REDIS_URL);
const connection = { host: hostname, port: Number(port) };
const queue = new Queue("records", { connection });
const lines = fs.readFileSync(process.argv[2], "utf8").trim().split("\n");
let left = lines.length;

async function post(job) {
  const response = await fetch(API_URL, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(WRAP ? { [WRAP]: job.data } : job.data),
  });
  await response.arrayBuffer();
  if (response.status !== 429) return;
  await queue.rateLimit(1000);
  throw Worker.RateLimitError();
}

// A worker heeds a pause only if it has a limiter, so it gets one that never binds.
const limiter = LIMITED ? { max: 1e9, duration: 1 } : undefined;
const worker = new Worker("records", post, { connection, concurrency: 16, limiter });
worker.on("completed", () => --left || process.exit(0));
worker.on("failed", (job, error) => {
  console.error(error);
  process.exit(1);
});

(async () => {
  for (let start = 0; start < lines.length; start += 1000) {
    const some = lines.slice(start, start + 1000);
    await queue.addBulk(some.map((line) => ({ name: "record", data: JSON.parse(line) })));
  }
})();
