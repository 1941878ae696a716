// The package's public API.
export type { Extension } from "../actors/manager/extensions.ts";
export type { ForkOptions } from "../actors/manager/loading.ts";
export type { ThreadOptions } from "../actors/manager/spawn-request.ts";
export { type ErrorCode, HeddleError } from "./protocol/errors.ts";
export type { ThreadItem, Turn } from "./protocol/items.ts";
export type { SettingsRequest, ThreadSettings } from "./protocol/settings.ts";
export type { ThreadHandle } from "./server/thread-handle.ts";
export { ThreadManager, type ThreadManagerOptions } from "./server/thread-manager.ts";
export type { ForkCut } from "./store/store.ts";
