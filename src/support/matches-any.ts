/** Whether a regular expression matches one of the texts. A user's can backtrack for ever, so run it as a bounded task. */
export const matchesAny = ({ pattern, texts }: { pattern: string; texts: string[] }): boolean =>
  texts.some((text) => new RegExp(pattern).test(text));
