import * as z from "zod";
import { defineTool } from "./tool.ts";

export const updatePlan = defineTool({
  name: "update_plan",
  description: "Shows the user your plan for a task of several steps. Send the whole plan each time.",
  input: z.object({
    explanation: z.string().optional(),
    plan: z.array(z.object({ step: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
  }),
  run({ explanation = null, plan }, context) {
    const steps = plan.map(({ step, status }) => ({ step, status: status === "in_progress" ? "inProgress" : status }));
    context.notify("turn/plan/updated", { explanation, plan: steps });
    return "Plan updated";
  },
});
