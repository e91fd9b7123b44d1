// The Go suite runs these against a real server. RECAPITO_FLAKY_URL loses the first answer to each call, and RECAPITO_SILENT_URL never answers.
import assert from "node:assert/strict";
import { test } from "node:test";

import { type ClientOptions, Recapito, verify } from "recapito";

function connect(variable = "RECAPITO_URL", options: Partial<ClientOptions> = {}): Recapito {
  return new Recapito({ url: `${process.env[variable]}/`, key: `${process.env["RECAPITO_KEY"]}\n`, tenant: `è-${crypto.randomUUID()}`, ...options });
}

await test("a published event is polled, verified and acknowledged, in each profile", async () => {
  for (const [profile, signing] of [["mailingcore", "hmac"], ["fire", "hmac"], ["standard", "hmac"], ["svix", "ed25519"]] as const) {
    const recapito = connect();
    const endpoint = await recapito.createEndpoint({ kind: "poll", id: "a|b", profile, signing });
    await recapito.publishEvent({ type: "order.paid", data: { text: "è 😀" }, idempotencyKey: "own" });
    const [polled] = (await recapito.pollDeliveries(endpoint.id, { waitMs: 20_000 })).data;
    assert.ok(polled);
    const webhook = verify(polled.body, polled.headers, endpoint.secret ?? endpoint.publicKey ?? "");
    assert.equal(webhook.profile, profile);
    assert.match(JSON.stringify(webhook.payload), /è 😀/);
    await recapito.ackDeliveries(endpoint.id, { deliveryIds: [polled.deliveryId] });
    assert.equal((await recapito.getDelivery(polled.deliveryId)).status, "succeeded");
    assert.equal((await recapito.updateEndpoint(endpoint.id, { filter: null })).filter, null);
    assert.equal(await recapito.deleteEndpoint(endpoint.id), undefined);
  }
});

await test("a lost answer doubles nothing", async () => {
  const tenant = crypto.randomUUID();
  const [flaky, direct] = [connect("RECAPITO_FLAKY_URL", { tenant }), connect("RECAPITO_URL", { tenant })];
  const endpoint = await flaky.createEndpoint({ kind: "poll" });
  await flaky.publishEvent({ type: "a", data: 1 });
  await flaky.publishBatch({ events: [{ type: "a", data: 2, tenantId: tenant }] }, { tenant: "*" });
  assert.equal((await Array.fromAsync(flaky.listEvents())).length, 2);
  assert.equal((await Array.fromAsync(direct.listEndpoints())).length, 1);
  await assert.rejects(flaky.toggleEndpoint(endpoint.id), { status: 502 });
  assert.equal((await direct.getEndpoint(endpoint.id)).isActive, false);
});

await test("a list goes through every page", async () => {
  const recapito = connect();
  await recapito.publishBatch({ events: Array.from({ length: 450 }, (_, n) => ({ type: "a", data: n, labels: { half: `${n % 2}`, all: "a&b" } })) });
  const events = await Array.fromAsync(recapito.listEvents({ label: ["half:0", "all:a&b"], type: undefined }));
  assert.deepEqual(events.map((event) => event.data), Array.from({ length: 225 }, (_, n) => 448 - 2 * n));
  const first = await recapito.listEvents({ limit: 2 }).page();
  assert.equal((await recapito.listEvents({ cursor: first.nextCursor ?? "" }).page()).data[0]?.data, 447);
});

await test("a refusal says why", async () => {
  await assert.rejects(connect().publishEvent({ type: "*", data: 1 }), { name: "RecapitoError", status: 400, code: "INVALID", message: /^type: / });
  await assert.rejects(connect().eraseEvent(""), /not an id/);
  assert.throws(() => connect("UNSET"), /url must be/);
  assert.match(await connect().getMetrics(), /recapito_backlog/);
});

await test("an unset variable or a mistyped option widens nothing", async () => {
  const event = { type: "a", data: 1 };
  await assert.rejects(connect().eraseEvents({ type: "a", label: undefined }), { status: 400, message: /^label: is empty/ });
  await assert.rejects(connect().publishEvent(event, { tenant: undefined }), /tenant is empty/);
  await assert.rejects(connect().publishEvent(event, { tenantId: "other" } as object), /tenantId is not an option/);
});

await test("a silent server is given up", async () => {
  await assert.rejects(connect("RECAPITO_SILENT_URL", { timeoutMs: 50, attempts: 2 }).getHealth(), { name: "RecapitoError", status: 0, message: /timeout/ });
  await assert.rejects(connect("RECAPITO_SILENT_URL").getHealth({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
});
