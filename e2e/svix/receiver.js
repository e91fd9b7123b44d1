// A receiver as one would write it for Svix. It answers with the body that the package has verified.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "svix";

const webhook = new Webhook(process.env.SECRET);

createServer(async (request, response) => {
  try {
    const body = await text(request);
    webhook.verify(body, request.headers);
    response.end(body);
  } catch (error) {
    response.writeHead(401).end(error.message);
  }
}).listen(process.env.PORT, "127.0.0.1");
