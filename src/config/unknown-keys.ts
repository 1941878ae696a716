import { dotted, entryOf, isTable, type Table } from "./tables.ts";

const words = (list: string): Set<string> => new Set(list.trim().split(/\s+/));

/** Keys that are valid for Codex and mean nothing to Heddle, by the top-level table that holds them. */
const CODEX_ONLY: Record<string, Set<string>> = {
  "": words(`
    allow_symlinked_codex_home analytics apps apps_mcp_product_sku audio auto_review
    background_terminal_max_timeout browser_use chatgpt_base_url check_for_update_on_startup
    cli_auth_credentials_store cloud code_mode computer_use daybreak desktop disable_paste_burst
    experimental_realtime_start_instructions experimental_realtime_webrtc_call_base_url
    experimental_realtime_ws_backend_prompt experimental_realtime_ws_base_url experimental_realtime_ws_model
    experimental_realtime_ws_startup_context experimental_thread_store experimental_thread_store_endpoint
    experimental_use_unified_exec_tool feedback file_opener forced_chatgpt_workspace_id forced_login_method
    ghost_snapshot goals hide_agent_reasoning history include_apps_instructions
    include_collaboration_mode_instructions include_environment_context include_environment_context_time
    include_permissions_instructions js_repl_node_module_dirs js_repl_node_path log_dir marketplaces
    mcp_enterprise_managed_auth mcp_oauth_callback_port mcp_oauth_callback_url mcp_oauth_credentials_store
    mcp_optional_startup_grace_ms memories model_auto_compact_token_limit_scope model_catalog_json
    model_post_turn_compact_threshold_percent notice notify orchestrator oss_provider otel
    personality plan_mode_reasoning_effort plugins realtime responses responses_api_metadata review_model
    rollout_trace show_raw_agent_reasoning sqlite_home suppress_unstable_features_warning
    tool_suggest tools tui web_search windows`),
  model_providers: words(`
    capabilities credential_file env_key_instructions gateway_oauth location model_catalog_url project_id
    supports_standalone_web_search supports_websockets usage_url websocket_connect_timeout_ms`),
  mcp_servers: words(`
    auth default_tools_approval_mode environment_id http_headers_helper http_headers_helper_env_vars name oauth
    oauth_resource omit_tools_from scopes startup_readiness supports_parallel_tool_calls tool_input_schema_max_bytes
    tools`),
  permissions: words("credentials"),
  shell_environment_policy: words("experimental_use_profile"),
  skills: words("bundled include_instructions max_context_tokens"),
};

export const isCodexOnly = (key: string, table = ""): boolean => entryOf(CODEX_ONLY, table)?.has(key) ?? false;

/** The keys of a layer that the schema dropped from `known` and that Codex does not know either. */
export function unknownKeys(layer: Table, known: Table, path: readonly string[] = []): string[] {
  return Object.entries(layer).flatMap(([key, value]) => {
    const kept = entryOf(known, key);
    if (kept === undefined) return isCodexOnly(key, path[0]) ? [] : [dotted([...path, key])];
    return isTable(value) && isTable(kept) ? unknownKeys(value, kept, [...path, key]) : [];
  });
}
