/**
 * For a schema that checks a few values a turn. zod would compile it at its first use, which takes as long as a whole
 * request, and saves nothing until thousands of values come in a row.
 */
export const UNCOMPILED = { jitless: true } as const;
