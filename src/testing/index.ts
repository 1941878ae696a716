// `heddle/testing`: a scripted model, for testing agents with no key and no network.
export { type ScriptedModel, type ScriptedModelOptions, startModel } from "./scripted-model.ts";
export {
  call,
  pause,
  raw,
  type Script,
  type ScriptItem,
  type ScriptRequest,
  type Step,
  say,
  textsOf,
  trailingOutputs,
} from "./steps.ts";
