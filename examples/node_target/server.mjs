// An application in any language can be a side: answer a GET with its version, and a POST with its outputs.
// Run `node server.mjs 8080`, and set `target = "http://127.0.0.1:8080/"` in tiebreak.toml.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const version = createHash("sha256").update(readFileSync(new URL(import.meta.url))).digest("hex").slice(0, 12);

// Your application goes here. `prompt.messages` is the commit rendered from the inputs, ready for a model;
// this one calls none, and answers with the last of them.
function answer(inputs, prompt) {
  return { answer: prompt.messages.at(-1).content };
}

const server = createServer(async (request, response) => {
  let reply = { version };
  if (request.method === "POST") {
    try {
      const { inputs, prompt } = await json(request);
      reply = { outputs: await answer(inputs, prompt), prompt_commit: prompt.commit };
    } catch (error) {
      reply = { error: String(error) };
    }
  }
  response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
});

server.listen(Number(process.argv[2] ?? 8080), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}/`);
});
