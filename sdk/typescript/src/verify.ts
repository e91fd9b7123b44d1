import { createHmac, createPublicKey, timingSafeEqual, verify as verifyEd25519 } from "node:crypto";

/** A fetch Headers, or a plain object such as Node's request.headers. */
export type WebhookHeaders = Headers | Record<string, string | string[] | undefined>;

export interface VerifyOptions {
  /** How far the timestamp may be from now; by default 300. */
  toleranceSeconds?: number;
  now?: Date;
}

/** A request that has been verified. */
export interface Webhook {
  profile: "mailingcore" | "fire" | "standard" | "svix";
  /** The same on every attempt: dedupe on it, with tenantId. It is empty for a fire template that has no id. */
  id: string;
  /** Set under mailingcore, where two tenants may give their events the same id. */
  tenantId: string;
  /** The event's type, if the body has it. Under svix, the body is only the data. */
  type: string;
  signedAt: Date;
  /** The body, parsed. */
  payload: unknown;
}

const problems = {
  unsigned: "the request has no signature and timestamp",
  signature: "the signature does not match any secret",
  timestamp: "the timestamp is too far from now",
} as const;

/** The request is not a genuine webhook. Answer it with a 401. */
export class VerificationError extends Error {
  override readonly name = "VerificationError";
  readonly reason: keyof typeof problems;

  constructor(reason: keyof typeof problems) {
    super(problems[reason]);
    this.reason = reason;
  }
}

interface Signed {
  profile: Webhook["profile"];
  /** Only Standard Webhooks signs an id. */
  id: string;
  timestamp: string;
  signatures: string[];
}

// Each ed25519 check reads the whole body, so a forged request gets few.
const maxSignatures = 4;

/**
 * Checks a webhook of any profile, and throws a VerificationError if it is not genuine.
 * The body must be as it arrived, before any parsing. A secret may be an ed25519 public key, whpk_….
 */
export function verify(body: Uint8Array | ArrayBuffer | string, headers: WebhookHeaders, secrets: string | string[] | undefined, options: VerifyOptions = {}): Webhook {
  if (body instanceof ArrayBuffer) body = new Uint8Array(body);
  if (typeof body !== "string" && !(body instanceof Uint8Array)) throw new TypeError("body must be the request's bytes, not what a JSON parser made of them");
  const keys = [secrets ?? []].flat().filter((secret) => secret?.trim());
  if (keys.length === 0) throw new TypeError("secrets must have the endpoint's secret");
  const byName = new Map(Array.from(Symbol.iterator in headers ? headers : Object.entries(headers), ([name, value]) => [name.toLowerCase(), [value].flat()[0]]));
  const header = (name: string): string => byName.get(name) ?? "";

  const bytes = Buffer.from(body);
  const signed = readHeaders(header);
  if (!signed || !/^\d{1,12}$/.test(signed.timestamp)) throw new VerificationError("unsigned");
  if (!keys.some((secret) => matches(signed, secret, bytes))) throw new VerificationError("signature");
  const signedAt = new Date(1000 * Number(signed.timestamp));
  const age = Math.abs((options.now ?? new Date()).getTime() - signedAt.getTime());
  if (!(age <= 1000 * (options.toleranceSeconds ?? 300))) throw new VerificationError("timestamp");
  const payload: unknown = JSON.parse(bytes.toString());
  return { profile: signed.profile, signedAt, payload, ...identify(signed, payload, header("x-mailingcore-delivery-id")) };
}

function readHeaders(header: (name: string) => string): Signed | undefined {
  if (header("x-mailingcore-signature")) {
    const parts = header("x-mailingcore-signature").split(",").map((part) => part.trim());
    return { profile: "mailingcore", id: "", timestamp: parts.findLast((part) => part.startsWith("t="))?.slice(2) ?? "", signatures: parts };
  }
  if (header("x-fire-signature")) {
    return { profile: "fire", id: "", timestamp: header("x-fire-timestamp"), signatures: [header("x-fire-signature"), header("x-fire-signature-next")] };
  }
  const [profile, brand] = header("webhook-signature") ? (["standard", "webhook"] as const) : (["svix", "svix"] as const);
  const [id, signatures] = [header(`${brand}-id`), header(`${brand}-signature`)];
  return id && signatures ? { profile, id, timestamp: header(`${brand}-timestamp`), signatures: signatures.trim().split(/\s+/) } : undefined;
}

function matches({ id, timestamp, signatures }: Signed, secret: string, body: Buffer): boolean {
  const message = Buffer.concat([Buffer.from(id ? `${id}.${timestamp}.` : `${timestamp}.`), body]);
  if (secret.includes("whpk_")) { // never an HMAC secret: anyone could sign with it
    const key = decodeKey(secret, "whpk_");
    if (!id || key.length !== 32) return false;
    const publicKey = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x: key.toString("base64url") } });
    return signatures.slice(0, maxSignatures).some((one) => one.startsWith("v1a,") && verifyEd25519(null, message, publicKey, Buffer.from(one.slice(4), "base64")));
  }
  const key = id ? decodeKey(secret, "whsec_") : Buffer.from(secret.trim());
  const mac = createHmac("sha256", key).update(message);
  const expected = Buffer.from(id ? `v1,${mac.digest("base64")}` : `v1=${mac.digest("hex")}`);
  return key.length > 0 && signatures.map((one) => Buffer.from(one)).some((one) => one.length === expected.length && timingSafeEqual(one, expected));
}

/** Gives no bytes for what is not base64, of which a lenient decoder would make a short key. */
function decodeKey(secret: string, prefix: string): Buffer {
  const text = secret.trim().replace(new RegExp(`^${prefix}`), "");
  const key = Buffer.from(text, "base64");
  return key.toString("base64") === text ? key : Buffer.alloc(0);
}

/** Trusts a body's id only in a whole envelope. In a template's body, "id" may be an order's. */
function identify(signed: Signed, payload: unknown, deliveryId: string): Pick<Webhook, "id" | "tenantId" | "type"> {
  const text = (...path: string[]): string => {
    const value = path.reduce((at: unknown, name) => (at as Record<string, unknown> | null | undefined)?.[name], payload);
    return typeof value === "string" ? value : "";
  };
  const type = signed.profile === "svix" ? "" : text("type") || text("event", "type");
  if (signed.profile === "mailingcore" && ["id", "type", "createdAt", "tenantId"].every((name) => text(name))) {
    return { id: text("id"), tenantId: text("tenantId"), type };
  }
  const executionId = signed.profile === "fire" ? text("_meta", "executionId") : "";
  return { id: signed.id || (executionId ? text("event", "id") || executionId : deliveryId), tenantId: "", type };
}
