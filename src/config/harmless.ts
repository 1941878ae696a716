/** The settings that run nothing, redirect no key, grant nothing and hold no secret. */
export const HARMLESS: ReadonlySet<string> = new Set([
  "model",
  "model_reasoning_effort",
  "model_reasoning_summary",
  "model_verbosity",
  "tool_output_token_limit",
  "model_context_window",
  "model_auto_compact_token_limit",
  "service_tier",
  "instructions",
  "developer_instructions",
  "compact_prompt",
  "project_doc_max_bytes",
  "project_doc_fallback_filenames",
]);
