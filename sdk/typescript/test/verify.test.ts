import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { verify } from "recapito";

interface Vector {
  name: string;
  secrets: string[];
  headers: Record<string, string>;
  body: string;
  error?: string;
  webhook?: { profile: string; id: string; tenantId: string; type: string };
}

const { now, vectors } = JSON.parse(readFileSync(process.env["VECTORS"] ?? "", "utf8")) as { now: number; vectors: Vector[] };

for (const { name, secrets, headers, body, error, webhook } of vectors) {
  await test(name, () => {
    for (const given of [headers, new Headers(headers)]) {
      const check = (): object => {
        const { profile, id, tenantId, type } = verify(given === headers ? Buffer.from(body) : new TextEncoder().encode(body).buffer, given, secrets, { now: new Date(1000 * now) });
        return { profile, id, tenantId, type };
      };
      if (error) assert.throws(check, { name: "VerificationError", reason: error });
      else assert.deepEqual(check(), webhook);
    }
  });
}

await test("a parsed body or an unset secret is named as the cause", () => {
  assert.throws(() => verify({} as string, {}, "secret"), /bytes/);
  assert.throws(() => verify("{}", {}, process.env["UNSET"]), /secrets/);
});
