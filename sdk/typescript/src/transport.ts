import { setTimeout as sleep } from "node:timers/promises";

import type { Error as ErrorBody } from "./types.ts";

export interface ClientOptions {
  /** The server's, such as https://webhooks.example.com. */
  url: string;
  key: string;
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

/** An answer with a status other than 2xx. */
export class RecapitoError extends Error {
  override readonly name = "RecapitoError";
  readonly status: number;
  /** Such as INVALID. It is undefined if something else answered, such as a proxy. */
  readonly code: string | undefined;
  readonly retryAfterMs: number;

  constructor(response: Response, text: string) {
    const body = parseError(text);
    super(body.message ?? `${new URL(response.url).host} answered ${response.status}`);
    this.status = response.status;
    this.code = body.code;
    this.retryAfterMs = 1000 * (Number(response.headers.get("retry-after")) || 0);
  }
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
  query?: Record<string, string | number | boolean | string[] | undefined>;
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

function mayPass(error: unknown): boolean {
  return !(error instanceof RecapitoError) || error.status >= 502 || error.status === 429 || error.status === 408;
}

// A header holds bytes, and the server reads them as UTF-8.
function headerValue(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** Sends calls, and repeats them where that cannot do anything twice. */
export class Transport {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    const url = options.url?.trim().replace(/\/+$/, "");
    const key = options.key?.trim();
    if (!/^https?:\/\/[^/@]+(\/|$)/i.test(url)) throw new TypeError("url must be the server's, such as https://webhooks.example.com");
    if (!key || !/^[!-~]+$/.test(key)) throw new TypeError("key must be an API key, on one line");
    this.#options = { ...options, url, key };
  }

  protected async call<Answer>(call: Call, options: CallOptions = {}): Promise<Answer> {
    const { attempts = 6, timeoutMs = 30_000 } = this.#options;
    const url = this.#url(call);
    const request = { method: call.method, headers: this.#headers(call, options), body: JSON.stringify(call.body), redirect: "manual" } as const;
    const waitMs = call.body && "waitMs" in call.body ? Number(call.body.waitMs) || 0 : 0;
    for (let attempt = 1, pauseMs = firstPauseMs; ; attempt++, pauseMs *= 2) {
      const timeout = AbortSignal.timeout(timeoutMs + waitMs);
      try {
        const response = await fetch(url, { ...request, signal: options.signal ? AbortSignal.any([options.signal, timeout]) : timeout });
        const text = await response.text();
        if (!response.ok) throw new RecapitoError(response, text);
        return (response.status === 204 ? undefined : call.path === "/metrics" ? text : JSON.parse(text)) as Answer;
      } catch (error) {
        if (!call.repeatable || attempt >= attempts || !mayPass(error) || options.signal?.aborted) throw error;
        const askedMs = error instanceof RecapitoError ? error.retryAfterMs : 0;
        await sleep(Math.min(Math.max(askedMs, pauseMs * (1 + Math.random() / 4)), longestPauseMs), undefined, { signal: options.signal });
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
          query["cursor"] = nextCursor ?? undefined;
        } while (query["cursor"]);
      },
    };
  }

  #url(call: Call): URL {
    const url = new URL(this.#options.url + call.path);
    for (const [name, values] of Object.entries(call.query ?? {})) {
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    }
    return url;
  }

  #headers(call: Call, options: CallOptions): Headers {
    const headers = new Headers({ authorization: `Bearer ${this.#options.key}`, "content-type": "application/json" });
    const tenant = options.tenant ?? this.#options.tenant;
    if (tenant !== undefined) headers.set("x-tenant-id", headerValue(tenant));
    const keyedInBody = call.body && "idempotencyKey" in call.body && call.body.idempotencyKey;
    const key = options.idempotencyKey || (call.method === "POST" && call.repeatable && !keyedInBody && crypto.randomUUID());
    if (key) headers.set("idempotency-key", headerValue(key));
    return headers;
  }
}
