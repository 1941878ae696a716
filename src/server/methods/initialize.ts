import * as z from "zod";
import { CODEX_VERSION, HEDDLE_VERSION } from "../../protocol/version.ts";
import { method } from "../method.ts";

const platformOs = process.platform === "darwin" ? "macos" : process.platform;

export const initializeMethods = {
  initialize: method({
    params: z.object({
      clientInfo: z.object({
        name: z.string().regex(/^[\t\x20-\x7e]*$/, "must be fit for an HTTP header"),
        version: z.string(),
      }),
      capabilities: z
        .object({
          experimentalApi: z.boolean().nullish(),
          optOutNotificationMethods: z.array(z.string().min(1)).nullish(),
          optOutRequestMethods: z.array(z.string().min(1)).nullish(),
        })
        .nullish(),
    }),
    route: "anyNode",
    // The handshake is synchronous, so a request sent right behind it finds the connection ready.
    handle({ clientInfo: { name }, capabilities }, { home, connection }) {
      const optedOut = new Set(capabilities?.optOutNotificationMethods);
      const declined = new Set(capabilities?.optOutRequestMethods);
      connection.initialize({ name, experimentalApi: capabilities?.experimentalApi === true, optedOut, declined });
      return {
        // Clients take the first version here for Codex's.
        userAgent: `${name}/${CODEX_VERSION} (${platformOs}; ${process.arch}) heddle/${HEDDLE_VERSION}`,
        codexHome: home,
        platformFamily: "unix",
        platformOs,
      };
    },
  }),
};
