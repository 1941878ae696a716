import { v5 } from "uuid";

/** Part of the stored format. */
const JOB_NAMESPACE = "7c1f6f0e-5b0b-4d53-9a57-3f0c6f8a1e42";

/** A job's thread id follows from its name, so two processes that open it at once cannot make two jobs. */
export const jobIdOf = (name: string): string => v5(name.toWellFormed(), JOB_NAMESPACE);
