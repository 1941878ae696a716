// Compiles a JSON Schema and checks an answer against it. Either step can take exponential time, so this runs as a bounded task.
import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { messageOf } from "../protocol/errors.ts";

export interface AnswerCheck {
  schemaJson: string;
  /** Null checks the schema alone. */
  answer: string | null;
  /** Looks for every error, and not only the first. That also explores each branch of a union to its end. */
  allErrors: boolean;
}

/** Neither field is set for a usable schema and an answer that fits. */
export interface CheckResult {
  unusable?: string;
  mismatch?: string;
}

const MAX_REPORTED_ERRORS = 10;
const MAX_CACHED_SCHEMAS = 256;
const MAX_CACHED_CHARS = 4 * 2 ** 20;
// Unknown keywords and formats are annotations, as the specification says.
const OPTIONS = { strict: false, logger: false } as const;

/** A draft's own schema is compiled as this file loads, where no timeout can leave it half done. */
function draftOf(Compiler: typeof Ajv): { Compiler: typeof Ajv; checker: Ajv } {
  const checker = new Compiler(OPTIONS);
  checker.validateSchema({});
  return { Compiler, checker };
}
const DRAFT_07 = draftOf(Ajv);
const DRAFT_2020 = draftOf(Ajv2020);

// A plain Map that is emptied when full, since a timeout could corrupt an LRU list in the middle of an update.
const validators = new Map<string, ValidateFunction>();
let cachedChars = 0;

function compile(schemaJson: string, allErrors: boolean): ValidateFunction {
  const { $schema, ...schema } = JSON.parse(schemaJson);
  const { Compiler, checker } = typeof $schema === "string" && !$schema.includes("2020-12") ? DRAFT_07 : DRAFT_2020;
  if (!checker.validateSchema(schema))
    throw new Error(checker.errorsText(checker.errors?.slice(0, 1), { dataVar: "schema" }));
  // An instance remembers every `$id`, so each schema gets its own. `$async` would make the check a promise.
  const ajv = formats.default(new Compiler({ ...OPTIONS, allErrors, meta: false, validateSchema: false }));
  return ajv.compile({ ...schema, $async: false });
}

function validatorFor({ schemaJson, allErrors }: AnswerCheck): ValidateFunction {
  if (validators.size > MAX_CACHED_SCHEMAS || cachedChars > MAX_CACHED_CHARS) {
    validators.clear();
    cachedChars = 0;
  }
  return validators.getOrInsertComputed(`${allErrors} ${schemaJson}`, () => {
    const validate = compile(schemaJson, allErrors);
    cachedChars += schemaJson.length;
    return validate;
  });
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const culprit: unknown = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  return `answer${instancePath} ${message}${culprit === undefined ? "" : `: ${JSON.stringify(culprit)}`}`;
}

function mismatchOf(validate: ValidateFunction, answer: string): string | undefined {
  try {
    if (validate(JSON.parse(answer))) return undefined;
  } catch (error) {
    return `the answer ${error instanceof SyntaxError ? "is not JSON" : "cannot be checked"} (${messageOf(error)})`;
  }
  const errors = validate.errors ?? [];
  validate.errors = null;
  return errors.slice(0, MAX_REPORTED_ERRORS).map(describe).join("; ");
}

export function checkAnswer(check: AnswerCheck): CheckResult {
  let validate: ValidateFunction;
  try {
    validate = validatorFor(check);
  } catch (error) {
    return { unusable: messageOf(error) };
  }
  return check.answer === null ? {} : { mismatch: mismatchOf(validate, check.answer) };
}
