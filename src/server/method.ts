import type * as z from "zod";
import type { Call, Method } from "../../actors/connection.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import type { ConfigLoader } from "../config/config-loader.ts";

export interface Services {
  manager: Manager;
  configs: ConfigLoader;
  /** The id for the one thread that this connection is to start or fork. */
  reservedId?: string;
}

export type Context = Services & Call;

/** One entry of the method table. The schema types the handler, which returns or throws and never replies itself. */
export const method = <Schema extends z.ZodType, Result>(
  entry: { params: Schema } & Omit<Method<z.output<Schema>, Result, Services>, "params">,
): typeof entry => entry;
