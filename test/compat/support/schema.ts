// Judges what Heddle sends by the JSON Schema of the pinned Codex.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { inject } from "vitest";

export interface Traffic {
  /** By the client. */
  sent: any[];
  heard: any[];
}

const bundle = JSON.parse(readFileSync(inject("schemaFile" as never), "utf8"));
const { definitions } = bundle;

const integer = (min: number, max: number) => ({ type: "number" as const, validate: (n) => n >= min && n < max });
const ajv = new Ajv({ strict: false, inlineRefs: false, validateSchema: false }).addSchema(bundle, "codex");
for (const bits of [8, 16, 32, 64]) {
  ajv.addFormat(`uint${bits}`, integer(0, 2 ** bits));
  ajv.addFormat(`int${bits}`, integer(-(2 ** (bits - 1)), 2 ** (bits - 1)));
}
ajv.addFormat("uint", integer(0, 2 ** 64)).addFormat("double", true);

/** Each method of a union of messages, with the pointer to the schema of its params. */
const paramsOf = (union: string) =>
  new Map<string, string | undefined>(
    definitions[union].oneOf.map(({ properties }) => [
      properties.method.enum[0],
      /#[\w/]+/.exec(JSON.stringify(properties.params ?? null))?.[0],
    ]),
  );

export const CLIENT_REQUESTS = paramsOf("ClientRequest");
const NOTIFICATIONS = paramsOf("ServerNotification")
  // Codex defines these two and sends them, but leaves them out of the union.
  .set("rawResponse/completed", "#/definitions/v2/RawResponseCompletedNotification")
  .set("rawResponseItem/completed", "#/definitions/v2/RawResponseItemCompletedNotification");
const SERVER_REQUESTS = paramsOf("ServerRequest");

/** The schema does not tie a result to its method. All but these are named after their params. */
const RESULTS = {
  "config/mcpServer/reload": "#/definitions/v2/McpServerRefreshResponse",
  "configRequirements/read": "#/definitions/v2/ConfigRequirementsReadResponse",
};

function faultsAgainst(pointer: string | undefined, value: unknown, what: string): string[] {
  const validate = pointer && ajv.getSchema(`codex${pointer}`);
  if (!validate) return [`${what}: Codex has no such message`];
  return validate(value) ? [] : [`${what}: ${ajv.errorsText(validate.errors?.slice(-4))} in ${JSON.stringify(value)}`];
}

function faultsOfMessage(message, asked: Map<unknown, string>): string[] {
  const { id, method, params, result, error } = message;
  // Heddle's own methods are not Codex's to judge.
  if ((method ?? asked.get(id))?.startsWith("heddle/") && !error) return [];
  if (method) return faultsAgainst((id === undefined ? NOTIFICATIONS : SERVER_REQUESTS).get(method), params, method);
  if (error) return faultsAgainst("#/definitions/JSONRPCError", message, "error");
  const name = asked.get(id) ?? "nothing";
  const pointer = RESULTS[name] ?? CLIENT_REQUESTS.get(name)?.replace(/Params$/, "Response");
  return faultsAgainst(pointer, result, `reply to ${name}`);
}

export const methodsById = ({ sent }: Traffic) =>
  new Map<unknown, string>(sent.flatMap(({ id, method }) => (method && id !== undefined ? [[id, method]] : [])));

/** One line for each reply, notification or request of the server that does not conform. */
export function faultsOf(traffic: Traffic): string[] {
  const asked = methodsById(traffic);
  return traffic.heard.flatMap((message) => faultsOfMessage(message, asked));
}
