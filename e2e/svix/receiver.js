// A receiver as one would write it for Svix. It answers with what the package's verify returned.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "svix";

const webhook = new Webhook(process.env.SECRET);

createServer(async (request, response) => {
  try {
    response.end(JSON.stringify(webhook.verify(await text(request), request.headers)));
  } catch (error) {
    response.writeHead(401).end(error.message);
  }
}).listen(process.env.PORT, "127.0.0.1");
