export { Recapito } from "./operations.ts";
export { type CallOptions, type ClientOptions, type Page, RecapitoError, type Rows } from "./transport.ts";
export type * from "./types.ts";
export { VerificationError, verify, type VerifyOptions, type Webhook, type WebhookHeaders } from "./verify.ts";
