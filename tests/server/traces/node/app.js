// Traces a call through the JavaScript SDK, reads it back, and prints what it found.
import { Client } from "langsmith";
import { traceable } from "langsmith/traceable";

const client = new Client({ apiUrl: process.env.LANGSMITH_ENDPOINT, apiKey: process.env.LANGSMITH_API_KEY });
const shared = { client, project_name: "js", tracingEnabled: true };

const model = traceable(async () => ({ text: "cut \ud83d", usage_metadata: { input_tokens: 10, output_tokens: 2 } }), {
  ...shared,
  name: "model",
  run_type: "llm",
});
const answer = traceable(async () => (await model()).text, {
  ...shared,
  name: "answer",
  metadata: { thread_id: "chat" },
  extractAttachments: (question) => [{ note: ["text/plain", new TextEncoder().encode("hi")] }, { question }],
});
await answer("why");
await client.awaitPendingTraceBatches();

const { value: root } = await client.listRuns({ projectName: "js", isRoot: true }).next();
const nested = await client.readRun(root.id, { loadChildRuns: true });
const threads = await client.listThreads({ projectName: "js" });
const stats = await client.getRunStats({ projectNames: ["js"] });
console.log(
  JSON.stringify({
    id: root.id,
    children: nested.child_runs.map((run) => run.name),
    threads: threads.map((thread) => thread.thread_id),
    tokens: stats.total_tokens,
  }),
);
