// JSON-RPC messages as they leave the server: one line each, with no `jsonrpc` field.
import type { HeddleError } from "./errors.ts";
import { escapeLineSeparators, jsonLine } from "./json-lines.ts";

export type RequestId = string | number;

/** For parameters that are JSON already. */
export const rawNotificationLine = (method: string, paramsJson: string): string =>
  escapeLineSeparators(`{"method":"${method}","params":${paramsJson},"emittedAtMs":${Date.now()}}\n`);

export const notificationLine = (method: string, params: object): string =>
  rawNotificationLine(method, JSON.stringify(params));

export const requestLine = (id: RequestId, method: string, params: object): string => jsonLine({ id, method, params });

/** Every result is an object, so a string is one that is JSON already. */
export const resultLine = (id: RequestId, result: unknown): string =>
  typeof result === "string"
    ? escapeLineSeparators(`{"id":${JSON.stringify(id)},"result":${result}}\n`)
    : jsonLine({ id, result });

/** `data.code` is Heddle's own, finer code. */
export const errorLine = (id: RequestId | null, { rpcCode, message, code }: HeddleError): string =>
  jsonLine({ id, error: { code: rpcCode, message, data: { code } } });
