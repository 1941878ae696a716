// What clients ask about the server's set-up. Each answer's code is loaded when it is first asked for.
import * as z from "zod";
import { pageFields } from "../../protocol/paging.ts";
import { method } from "../method.ts";

const Folders = z.object({ cwds: z.array(z.string()).nullish() });
const cwd = z.string().nullish();

export const configMethods = {
  "config/read": method({
    params: z.object({ cwd, includeLayers: z.boolean().nullish() }),
    route: "anyNode",
    handle: async (params, { configs }) => (await import("../../config/queries/config.ts")).readConfig(configs, params),
  }),
  "configRequirements/read": method({
    params: z.object({}).nullish(),
    route: "anyNode",
    handle: async () => (await import("../../config/queries/config.ts")).readConfigRequirements(),
  }),
  "account/read": method({
    params: z.object({}),
    route: "anyNode",
    handle: async (_, { configs }) => (await import("../../config/queries/account.ts")).readAccount(configs),
  }),
  "model/list": method({
    params: z.object({ ...pageFields, modelProvider: z.string().nullish() }),
    route: "anyNode",
    handle: async (params, { configs }) => (await import("../../config/queries/models.ts")).listModels(configs, params),
  }),
  "permissionProfile/list": method({
    params: z.object({ ...pageFields, cwd }),
    route: "anyNode",
    handle: async (params, { configs }) =>
      (await import("../../config/queries/permission-profiles.ts")).listPermissionProfiles(configs, params),
  }),
  "skills/list": method({
    params: Folders,
    route: "anyNode",
    handle: async (params, { configs }) => (await import("../../config/queries/skills.ts")).listSkills(configs, params),
  }),
  "hooks/list": method({
    params: Folders,
    route: "anyNode",
    handle: async (params, { configs }) => (await import("../../config/queries/hooks.ts")).listHooks(configs, params),
  }),
};
