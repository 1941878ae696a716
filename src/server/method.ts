import type * as z from "zod";
import type { Call, Method } from "../../actors/connection.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import type { ConfigLoader } from "../config/config-loader.ts";

export interface Services {
  manager: Manager;
  configs: ConfigLoader;
  /** The id for the thread or message that the request makes, by which a repeat of the request can find it. */
  reservedId?: string;
}

export type Context = Services & Call;

/** One entry of the method table. The schema types the handler, which returns or throws and never replies itself. */
export const method = <Schema extends z.ZodType, Result>(
  entry: { params: Schema } & Omit<Method<z.output<Schema>, Result, Services>, "params">,
): typeof entry => entry;
