import { setTimeout as sleep } from "node:timers/promises";

import type { Error as ErrorBody } from "./types.ts";

export interface ClientOptions {
  /** The server's, such as https://webhooks.example.com. */
  url: string | undefined;
  key: string | undefined;
  /** Whom calls act for. A platform key or the admin key needs it, here or on each call. */
  tenant?: string;
  /** The most tries of one call; by default 6. */
  attempts?: number;
  /** How long each try may take; by default 30,000. A poll's wait is added to it. */
  timeoutMs?: number;
}

export interface CallOptions {
  tenant?: string;
  /** A key of your own makes a POST safe to repeat after your process restarts too. By default it is random. */
  idempotencyKey?: string;
  signal?: AbortSignal;
}

export interface Page<Row> {
  data: Row[];
  nextCursor: string | null;
}

/** Every row of a list. Each page is fetched when it is reached. */
export interface Rows<Row> extends AsyncIterable<Row> {
  /** Fetches only the first page. */
  page(): Promise<Page<Row>>;
}

/** A call that failed. */
export class RecapitoError extends Error {
  override readonly name = "RecapitoError";
  /** It is 0 if no answer came. */
  status = 0;
  /** Such as INVALID. It is undefined unless Recapito itself refused the call. */
  code: string | undefined;
  retryAfterMs = 0;
}

function refusal(response: Response, text: string): RecapitoError {
  const body = parseError(text);
  const location = response.headers.get("location");
  const error = new RecapitoError(body.message ?? `${response.url} answered ${response.status}${location ? `, and pointed to ${location}` : ", but not as Recapito does"}`);
  return Object.assign(error, { status: response.status, code: body.code, retryAfterMs: 1000 * (Number(response.headers.get("retry-after")) || 0) });
}

function parseError(text: string): Partial<ErrorBody> {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {};
  }
}

interface Call {
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | string[] | Date | null | undefined>;
  body?: object;
  repeatable: boolean;
}

const firstPauseMs = 200;
const longestPauseMs = 10_000;

/** Refuses an id that would lead to another path. */
export function segment(id: string): string {
  if (typeof id !== "string" || /^\.{0,2}$/.test(id)) throw new TypeError(`${JSON.stringify(id)} is not an id`);
  return encodeURIComponent(id);
}

/** Has the server refuse a filter that is undefined. JSON would leave it out, and the call would match more. */
export function selection(filters: object): object {
  return Object.fromEntries(Object.entries(filters).map(([name, value]) => [name, value ?? null]));
}

function mayPass({ status }: RecapitoError): boolean {
  return status === 0 || status === 408 || status === 429 || status >= 502;
}

// Without types, a mistyped option could send an event twice, or to another tenant.
function checkNames(options: object, known: string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option; use ${known.join(", ")}`);
}

async function send(url: URL, request: RequestInit): Promise<unknown> {
  let response: Response, text: string;
  try {
    response = await fetch(url, request);
    text = await response.text();
  } catch (cause) {
    throw new RecapitoError(`no answer from ${url.origin}: ${String((cause as Error).cause ?? cause)}`, { cause });
  }
  if (!response.ok) throw refusal(response, text);
  if (response.status === 204) return undefined;
  if (url.pathname.endsWith("/metrics") && response.headers.get("content-type")?.startsWith("text/plain")) return text;
  try {
    return JSON.parse(text);
  } catch {
    throw refusal(response, text);
  }
}

// A header holds bytes, and the server reads them as UTF-8.
function headerValue(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** Sends calls, and repeats them where that cannot do anything twice. */
export class Transport {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    checkNames(options, ["url", "key", "tenant", "attempts", "timeoutMs"]);
    const url = options.url?.trim().replace(/\/+$/, "") ?? "";
    const key = options.key?.trim();
    if (!/^https?:\/\/[^/@]+(\/|$)/i.test(url)) throw new TypeError("url must be the server's, such as https://webhooks.example.com");
    if (!key || !/^[!-~]+$/.test(key)) throw new TypeError("key must be an API key, on one line");
    this.#options = { ...options, url, key };
  }

  protected async call<Answer>(call: Call, options: CallOptions = {}): Promise<Answer> {
    checkNames(options, ["tenant", "idempotencyKey", "signal"]);
    const { attempts = 6, timeoutMs = 30_000 } = this.#options;
    const url = this.#url(call);
    const request = { method: call.method, headers: this.#headers(call, options), body: JSON.stringify(call.body), redirect: "manual" } as const;
    const waitMs = call.body && "waitMs" in call.body ? Number(call.body.waitMs) || 0 : 0;
    for (let attempt = 1, pauseMs = firstPauseMs; ; attempt++, pauseMs *= 2) {
      const timeout = AbortSignal.timeout(Math.ceil(timeoutMs + waitMs));
      try {
        return (await send(url, { ...request, signal: options.signal ? AbortSignal.any([options.signal, timeout]) : timeout })) as Answer;
      } catch (error) {
        options.signal?.throwIfAborted();
        if (!(error instanceof RecapitoError) || !call.repeatable || attempt >= attempts || !mayPass(error)) throw error;
        await sleep(Math.min(Math.max(error.retryAfterMs, pauseMs * (1 + Math.random() / 4)), longestPauseMs), undefined, { signal: options.signal });
      }
    }
  }

  protected list<Row>(call: Call, options?: CallOptions): Rows<Row> {
    const page = (query: Call["query"]): Promise<Page<Row>> => this.call({ ...call, query }, options);
    return {
      page: () => page(call.query),
      async *[Symbol.asyncIterator](): AsyncGenerator<Row> {
        const query = { ...call.query };
        query["limit"] ??= 200;
        do {
          const { data, nextCursor } = await page(query);
          yield* data;
          query["cursor"] = nextCursor;
        } while (query["cursor"]);
      },
    };
  }

  #url(call: Call): URL {
    const url = new URL(`${this.#options.url}${call.path}`);
    for (const [name, values] of Object.entries(call.query ?? {})) {
      for (const value of [values ?? []].flat()) url.searchParams.append(name, value instanceof Date ? value.toISOString() : String(value));
    }
    return url;
  }

  #headers(call: Call, options: CallOptions): Headers {
    const headers = new Headers({ authorization: `Bearer ${this.#options.key}`, "content-type": "application/json" });
    if ("tenant" in options && !options.tenant) throw new TypeError("tenant is empty; name one, or leave the option out");
    const tenant = options.tenant ?? this.#options.tenant;
    if (tenant !== undefined) headers.set("x-tenant-id", headerValue(tenant));
    const keyedInBody = call.body && "idempotencyKey" in call.body && call.body.idempotencyKey;
    const key = options.idempotencyKey || (call.method === "POST" && call.repeatable && !keyedInBody && crypto.randomUUID());
    if (key) headers.set("idempotency-key", headerValue(key));
    return headers;
  }
}
