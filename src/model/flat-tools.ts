// Tools for the APIs that know only plain functions: no namespaces, and no tools that take bare text.
import type { CallItem, JsonSchema, ToolSpec } from "../protocol/model-items.ts";
import { isObject, parseCallArguments } from "./json.ts";
import { legalName, MAX_NAME_LENGTH, uniqueNames } from "./names.ts";
import { toolSchemaOf } from "./schemas/tool-schema.ts";
import { byIdentity, newId } from "./wire.ts";

export interface FlatFunction {
  name: string;
  description: string;
  parameters: JsonSchema;
}

interface Origin {
  name: string;
  namespace?: string;
  custom?: boolean;
  /** The parameters that are offered under another name, by their own. */
  renamed?: Map<string, string>;
}

const TEXT_INPUT = {
  type: "object",
  properties: { input: { type: "string", description: "The tool's whole input, as plain text." } },
  required: ["input"],
  additionalProperties: false,
};

const keyOf = ({ name, namespace = "" }: Origin): string => `${namespace}\0${name}`;

/** The end of a long name is what tells it from its neighbours. */
const wantedName = ({ name, namespace }: Origin): string =>
  legalName(namespace ? `${namespace}__${name}` : name).slice(-MAX_NAME_LENGTH);

/** Anthropic refuses any other name for a parameter, such as `$filter` or `ids[]`. */
const LEGAL_PARAMETER = /^[\w.-]{1,64}$/;

const rekeyed = (object: object, names: Map<string, string> | undefined): Record<string, unknown> =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [names?.get(name) ?? name, value]));

function withLegalParameters(schema: JsonSchema): { parameters: JsonSchema; renamed?: Map<string, string> } {
  const { properties, required } = schema as { properties: object; required?: string[] };
  const names = Object.keys(properties);
  const illegal = names.filter((name) => !LEGAL_PARAMETER.test(name));
  if (illegal.length === 0) return { parameters: schema };
  const unique = uniqueNames(MAX_NAME_LENGTH, names);
  const renamed = new Map(illegal.map((name) => [name, unique(legalName(name))]));
  const legal = {
    properties: rekeyed(properties, renamed),
    required: required?.map((name) => renamed.get(name) ?? name),
  };
  return { parameters: { ...schema, ...legal }, renamed };
}

export class FlatTools {
  readonly functions: FlatFunction[] = [];
  readonly #origins = new Map<string, Origin>();
  readonly #names = new Map<string, string>();

  constructor(specs: readonly ToolSpec[]) {
    const unique = uniqueNames(MAX_NAME_LENGTH);
    const add = (origin: Origin, description: string, schema: JsonSchema): void => {
      const name = unique(wantedName(origin));
      const { parameters, renamed } = withLegalParameters(toolSchemaOf(schema));
      this.functions.push({ name, description, parameters });
      this.#origins.set(name, { ...origin, renamed });
      this.#names.set(keyOf(origin), name);
    };
    // Tools outside a namespace go first and so keep their names, which instructions may mention.
    for (const spec of specs) {
      if (spec.type === "function") add({ name: spec.name }, spec.description, spec.parameters);
      else if (spec.type === "custom") add({ name: spec.name, custom: true }, spec.description, TEXT_INPUT);
    }
    for (const { name: namespace, description: about, tools } of specs.filter((spec) => spec.type === "namespace")) {
      for (const [index, { name, description, parameters }] of tools.entries()) {
        add(
          { name, namespace },
          index === 0 && about ? `${description}\n\n${namespace}: ${about}` : description,
          parameters,
        );
      }
    }
  }

  /** A past call as the model should see it. Servers refuse a history whose arguments are not a JSON object. */
  flatten(call: CallItem): { name: string; input: Record<string, unknown> } {
    const name = this.#names.get(keyOf(call)) ?? (wantedName(call) || "_");
    if (call.type === "custom_tool_call") return { name, input: { input: call.input } };
    const input = parseCallArguments(call.arguments || "{}");
    if (!isObject(input)) return { name, input: { invalid_arguments: call.arguments } };
    const renamed = this.#origins.get(name)?.renamed;
    return { name, input: renamed ? rekeyed(input, renamed) : input };
  }

  /** The model's call under the tool's real name. An unknown name is kept, so that the model can be told. */
  restore(flatName: string, callId: string, json: string): CallItem & { id: string } {
    const { name, namespace, custom, renamed } = this.#origins.get(flatName) ?? { name: flatName };
    const call = { id: newId("fc"), call_id: callId, name, ...(namespace && { namespace }) };
    const args = custom || renamed ? parseCallArguments(json) : undefined;
    if (renamed && isObject(args)) {
      const own = new Map(renamed.entries().map(([real, offered]) => [offered, real]));
      return { type: "function_call", ...call, arguments: JSON.stringify(rekeyed(args, own)) };
    }
    if (!custom) return { type: "function_call", ...call, arguments: json || "{}" };
    return {
      type: "custom_tool_call",
      ...call,
      input: isObject(args) && typeof args.input === "string" ? args.input : json,
    };
  }
}

export const flatToolsOf = byIdentity((specs: readonly ToolSpec[]) => new FlatTools(specs));
