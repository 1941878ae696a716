// The part of `compileOutputSchema` that needs ajv, which is slow to load.
import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { LRUCache } from "lru-cache";
import { invalidParams, messageOf } from "../protocol/errors.ts";
import type { JsonSchema } from "../protocol/model-items.ts";

export type AnswerCheck = (answer: string) => string | null;

const MAX_SCHEMA_CHARS = 2 ** 20;
const MAX_REPORTED_ERRORS = 10;
// Unknown keywords and formats are annotations, as the specification says.
const OPTIONS = { strict: false, allErrors: true, logger: false } as const;

const checks = new LRUCache<string, AnswerCheck>({
  max: 256,
  maxSize: 4 * MAX_SCHEMA_CHARS,
  sizeCalculation: (_, json) => json.length,
});
/** Kept because compiling a draft's own schema is the slow part. */
const schemaCheckers = new Map<typeof Ajv, Ajv>();

function validatorFor({ $schema, ...schema }: JsonSchema): ValidateFunction {
  const isOld = typeof $schema === "string" && !$schema.includes("2020-12");
  const Draft = isOld ? Ajv : Ajv2020;
  const checker = schemaCheckers.get(Draft) ?? new Draft(OPTIONS);
  schemaCheckers.set(Draft, checker);
  if (!checker.validateSchema(schema))
    throw new Error(checker.errorsText(checker.errors?.slice(0, 1), { dataVar: "schema" }));
  // An instance remembers every `$id`, so each schema gets its own. `$async` would make the check a promise.
  const ajv = formats.default(new Draft({ ...OPTIONS, meta: false, validateSchema: false }));
  return ajv.compile({ ...schema, $async: false });
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const culprit: unknown = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  return `answer${instancePath} ${message}${culprit === undefined ? "" : `: ${JSON.stringify(culprit)}`}`;
}

const checkWith =
  (validate: ValidateFunction): AnswerCheck =>
  (answer) => {
    try {
      if (validate(JSON.parse(answer))) return null;
    } catch (error) {
      return `the answer ${error instanceof SyntaxError ? "is not JSON" : "cannot be checked"} (${messageOf(error)})`;
    }
    return (validate.errors ?? []).slice(0, MAX_REPORTED_ERRORS).map(describe).join("; ");
  };

export function compile(schema: JsonSchema): AnswerCheck {
  try {
    const json = JSON.stringify(schema);
    if (!json.startsWith("{")) throw new Error("it must be an object");
    if (json.length > MAX_SCHEMA_CHARS) throw new Error(`it has more than ${MAX_SCHEMA_CHARS} characters`);
    const check = checks.get(json) ?? checkWith(validatorFor(schema));
    checks.set(json, check);
    return check;
  } catch (error) {
    throw invalidParams(
      `outputSchema is not a usable JSON Schema (2020-12, or draft-07 by $schema): ${messageOf(error)}`,
    );
  }
}
